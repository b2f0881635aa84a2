import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evaltap import expand_cases
from evaltap.expand.hangul import agree, slips


@pytest.mark.parametrize(
    ("word", "written", "right"),
    [
        ("사과", "을 주세요", "를 주세요"),
        ("수박", "를 주세요", "을 주세요"),
        ("민수", "이 왔다", "가 왔다"),
        ("부산", "는", "은"),
        ("부산", "와의 거리", "과의 거리"),
        ("부산", "로", "으로"),
        ("서울", "으로는", "로는"),
        ("서울", "예요.", "이에요."),
        ("사과", "'이라고", "'라고"),
        (unicodedata.normalize("NFD", "수박"), "가", "이"),
        ("사과", unicodedata.normalize("NFD", "을 주세요"), unicodedata.normalize("NFD", "를 주세요")),
        ("2", "을", "를"),
        ("10", "를", "을"),
        ("7", "으로", "로"),
        ("Google", "가", "이"),
        ("iPhone", "를", "을"),
        ("Nike", "을", "를"),
        # These only begin like particles.
        ("3", "가지", "가지"),
        ("사과", "이다", "이다"),
        ("사과", " 이 가게", " 이 가게"),
    ],
)
def test_a_particle_agrees_with_the_word_before_it(word, written, right):
    assert agree(word, written) == right


@given(st.characters(min_codepoint=0xAC00, max_codepoint=0xD7A3))
def test_a_slip_changes_or_drops_exactly_one_jamo(syllable):
    before = unicodedata.normalize("NFD", syllable).ljust(3)
    for slip in slips(syllable):
        after = unicodedata.normalize("NFD", slip).ljust(3)
        assert sum(old != new for old, new in zip(before, after, strict=True)) == 1


def test_text_in_separate_jamo_gets_the_same_variations():
    def questions(form):
        question = unicodedata.normalize(form, "서울에서 출발하는 기차를 예약하지 않았는데 환불이 되나요?")
        cases = expand_cases([{"id": "a", "q": question, "expected": unicodedata.normalize(form, "환불")}], per_seed=9)
        return [case.inputs["q"] for case in cases]

    assert len(questions("NFD")) == 9
    assert questions("NFD") == [unicodedata.normalize("NFD", question) for question in questions("NFC")]
