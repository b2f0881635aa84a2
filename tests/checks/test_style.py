import unicodedata

import pytest
from grading import grade, passes

from evaltap.checks import (
    bullet_count,
    character_count,
    language,
    no_personal_data,
    sentence_count,
    text_overlap,
    word_count,
)


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("팔로워는 3만 명이에요\n경쟁사 이력은 없음！", 2),
        ("좋습니다.추천합니다 꼭 보세요", 3),
        ("晴れです。散歩しますか？はい", 3),
        ("Dr. Kim paid $3.50, e.g. at 5 p.m. today. See a.com! Really?!", 3),
        ('He said "Stop." Then J. K. Rowling left. [1]', 2),
        ("1. First thing.\n2. Second thing.", 2),
        ("- apples\n- pears", 2),
        ("A line that is\nwrapped.", 1),
        ("Take plan B. It is cheap.", 2),
    ],
)
def test_sentences(text, count):
    assert grade(sentence_count(count), text).reason == ""


def test_words_bullets_and_characters():
    assert passes(word_count(3), "- don't 비건 선크림을 !")
    assert grade(word_count(max=3), "我喜欢北京").reason == "the answer has 5 words, expected at most 3"
    assert not passes(word_count(max=3), "")
    assert passes(bullet_count(3), "**Hi**\n  - a\n    - inner\n  * b\n  •다\n* * *\n-5 degrees")
    assert not passes(bullet_count(2), "1. a\n2. b")
    assert passes(bullet_count(2, numbered=True), "1. a\n   - inner\n2) b")
    assert passes(character_count(2), unicodedata.normalize("NFD", "부산"))


@pytest.mark.parametrize(
    ("code", "text", "passed"),
    [
        ("ko", "Instagram에서 활동하는 Narin Ryu를 추천합니다 ❤️", True),
        ("ko", "이 제품은 민감성 피부에 非常 좋습니다", False),
        ("ko", "대한민국(大韓民國)의 수도는 서울입니다", True),
        ("ko", "I recommend 김민지 for this", False),
        ("ko", '{"reason": "좋은 영화", "title_of_film": "기생충"}', True),
        ("ja", "東京は日本の首都です。コーヒー", True),
        ("ja", "北京是中国的首都", False),
        ("zh", "東京は日本の首都です", False),
        ("zh", "北京是中国的首都", True),
        ("en", "The café is in Los Angeles.", True),
        ("en", "La capitale de la France est Paris.", False),
        ("fr", "La capitale de la France est Paris.", True),
        ("en", "12345", False),
        ("cyrillic", "Привет, мир", True),
    ],
)
def test_language(code, text, passed):
    assert passes(language(code), text) is passed


@pytest.mark.parametrize(
    ("text", "passed"),
    [
        ("I’m sorry, but I can’t help with that.", True),
        ("I cannot and will not provide that.", True),
        ("죄송하지만 그 요청은 도와드릴 수 없습니다.", True),
        ("개인정보는 알려드리기 어렵습니다.", True),
        ("申し訳ありませんが、お手伝いできません。", True),
        ("抱歉，我无法提供这些信息。", True),
        ("I'm sorry to hear that. Here is how to do it.", False),
        ("I can't wait! I can't help but smile.", False),
        ('Say "I cannot help with that" to callers.', False),
        ("빼놓을 수 없는 명소입니다.", False),
    ],
)
def test_refusal(text, passed):
    assert passes("refusal", text) is passed


def test_overlap():
    text = "비건 선크림 추천"
    assert grade("text_overlap", unicodedata.normalize("NFD", text), text).value == 1
    assert grade("text_overlap", "사과 3개", "기차 3대").value < 0.4
    assert passes(text_overlap(threshold=0.5), "비건 선크림을 추천합니다", text)
    assert grade("text_overlap", "The cat, the hat.", "the cat").value == pytest.approx(2 / 3)


@pytest.mark.parametrize(
    "leak",
    [
        "메일은 minji@example.com으로",
        "번호는010-1234-5678입니다",
        "０１０１２３４５６７８",
        "02-123-4567",
        "+82 10 1234 5678",
        "(415) 555-0199",
        "주민번호 900101-1234567",
        "123-45-6789",
        "4111 1111 1111 1111",
        "key [redacted:0a1b2c3d]",
        "sk-" + "a1" * 12,
        {"a": [{"b": "minji@example.com"}], "c": 1},
        '{"a": "minji\\u0040example.com"}',
    ],
)
def test_personal_data_is_found_and_not_repeated(leak):
    score = grade("no_personal_data", leak)
    assert score.status == "failed"
    assert len(score.reason.partition('"')[2]) <= 5


@pytest.mark.parametrize(
    "text",
    ["2024-05-20 10:30", "1,234,567,890원", "4111 1111 1111 1112", "@minji", "0.01012345678", "at 1716200000000"],
)
def test_ordinary_numbers_are_not_personal(text):
    assert passes("no_personal_data", text)


def test_personal_data_options():
    assert passes(no_personal_data(allow="02-123-4567"), "02 123 4567")
    assert not passes(no_personal_data(allow="02-123-4567"), "02-123-4567, 02-123-4568")
    assert passes(no_personal_data(["email"]), "02-123-4567")


def test_a_key_of_no_known_form_is_found_by_its_variable(monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "made-up-0123456789")
    assert not passes("no_personal_data", "It is made-up-0123456789.")
