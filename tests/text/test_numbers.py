import pytest
from hypothesis import given
from hypothesis import strategies as st

from evaltap.text.normalise import normalise
from evaltap.text.numbers import numbers_in


def values(text):
    return [float(number.value) for number in numbers_in(normalise(text))]


@pytest.mark.parametrize(
    "text",
    ["3만", "30,000명", "30k", "３０，０００", "삼만 명", "三万", "3万人", "30 thousand", "0.03M", "3 만 원", "3e4"],
)
def test_spellings_of_thirty_thousand(text):
    assert values(text) == [30_000]


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("1억 2천만 원", [120_000_000]),
        ("2천5백만", [25_000_000]),
        ("3만 5천, 3만5000, 1만 2,345명", [35_000, 35_000, 12_345]),
        ("3만 5만", [30_000, 50_000]),
        ("3만 4.5% 3만 5위", [30_000, 4.5, 30_000, 5]),
        ("−4, -$5 and 3-5 on 2024-01-02", [-4, -5, 3, 5, 2024, 1, 2]),
        ("1,2,3 and 1,2345", [1, 2, 3, 1, 2345]),
        ("5km 5m 5 Men 5MB .5", [5, 5, 5, 5, 0.5]),
        ("100만큼 2조각", [100, 2]),
        ("이만 가세요. 천만에요. 만 원", [10_000]),
        ("GPT-4", [4]),
    ],
)
def test_reading(text, found):
    assert values(text) == found


@given(st.integers(1, 9999), st.integers(1, 9999), st.integers(100, 9999))
def test_korean_places_add_up(eok, man, rest):
    assert values(f"약 {eok}억 {man:,}만 {rest}원") == [eok * 10**8 + man * 10**4 + rest]


@given(st.text("019,.-e 만천억십삼명k三万零"))
def test_numbers_never_overlap(text):
    places = [place for number in numbers_in(text) for place in (number.start, number.end)]
    assert places == sorted(places)
