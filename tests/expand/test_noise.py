import re
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evaltap.expand import expand_cases


def texts(row, **options):
    return [case.inputs["text"] for case in expand_cases([row], **{"per_seed": 40, **options})]


@pytest.mark.parametrize(
    ("text", "rest", "kept"),
    [
        ("please summarise the refunds policy", {"expected": "No refund."}, "refunds"),
        ("please explain nonrefundable tickets", {"expected": {"topic": ["refund"]}}, "nonrefundable"),
        ("please mention walnut tables", {"checks": [{"regex": r"\bwalnut\b"}]}, "walnut"),
        ("please suggest horror films", {"genre": "horror"}, "horror"),
        ("please order twelve boxes of 12kg", {}, "twelve"),
        ("please order boxes of 12kg", {}, "12kg"),
        ("please never include spoilers", {}, "never"),
        ('please repeat "purple monkey" aloud', {}, '"purple monkey"'),
        ("please write to someone@example.org today", {}, "someone@example.org"),
        ("please compare plan B with US iPhone prices", {}, "US iPhone"),
        ("내일 서울에서 만나고 싶어요", {"expected": "서울입니다"}, "서울에서"),
        ("내일까지 제주감귤을 보내 주세요", {"expected": "귤"}, "제주감귤을"),
        ("내일 부산에서 만나고 싶어요", {"expected": unicodedata.normalize("NFD", "부산")}, "부산에서"),
        ("맵지 않은 음식을 추천해 주세요", {}, "않은"),
        ("가격이 삼만원인 선물을 추천해 주세요", {}, "삼만원인"),
    ],
)
def test_what_an_expectation_may_rely_on_is_never_touched(text, rest, kept):
    varied = texts({"text": text, **rest}, kinds=["case", "typo"])
    assert len(varied) > 2
    assert all(kept in each for each in varied)


def test_protect_adds_terms():
    assert all("vegan" in each for each in texts({"text": "suggest vegan dinners"}, protect=["vegan"]))
    assert not all("vegan" in each for each in texts({"text": "suggest vegan dinners"}))


@pytest.mark.parametrize("rest", [{"expected": "Echo: say this again"}, {"checks": [{"contains": "{{ text }}"}]}])
def test_an_input_that_is_expected_whole_stays_whole(rest):
    assert texts({"text": "say this again", **rest}) == ["say this again"]


def test_a_name_is_not_mistyped():
    varied = texts({"text": "Which ferry sails to Corrow"}, kinds=["typo"])
    assert len(varied) > 2
    assert all(each.endswith("Corrow") for each in varied)


def test_a_korean_typo_is_one_jamo():
    assert set(texts({"text": "보냈다"}, kinds=["typo"])) == {"보냈다", "보넸다", "보냇다", "보냈더"}


def test_distractors_are_in_the_language_of_the_text():
    korean = texts({"text": "오늘 날씨 어때요?"}, kinds=["distractor"])
    assert len(korean) > 2
    assert not any(re.search("[a-z]", each) for each in korean)
    assert texts({"text": "今日の天気は？"}) == ["今日の天気は？"]


def test_a_distractor_never_brings_in_a_word_that_a_check_looks_for():
    row = {"text": "What should I fix?", "checks": [{"regex": "printer|scanner"}]}
    assert not any("printer" in each for each in texts(row, kinds=["distractor"]))
    assert any("printer" in each for each in texts({"text": row["text"]}, kinds=["distractor"]))


WORDS = st.text("abcdeÉß가닭왜있7", min_size=1, max_size=8)


@given(st.lists(WORDS, min_size=1, max_size=8), WORDS, st.integers())
def test_the_expected_term_and_the_numbers_survive_any_noise(words, term, seed):
    text = " ".join([*words, term, *words])
    cases = expand_cases([{"text": text, "expected": term}], seed=seed)
    assert len({case.id for case in cases}) == len({case.inputs["text"] for case in cases}) == len(cases)
    for case in cases:
        assert f" {term} " in case.inputs["text"]
        assert re.findall(r"\d+", case.inputs["text"]) == re.findall(r"\d+", text)
