import re
import unicodedata

import pytest
from grading import grade, passes
from hypothesis import given
from hypothesis import strategies as st

from evaltap.checks import (
    contains,
    ends_with,
    equals,
    matching,
    not_contains,
    number,
    number_between,
    one_of,
    regex,
    starts_with,
)
from evaltap.core.errors import InputError

NFD_BUSAN = unicodedata.normalize("NFD", "부산")


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        (8, "8"),
        ("8\n", 8),
        (8.0, "8"),
        (True, "TRUE"),
        (NFD_BUSAN, "부산"),
        ("ＡＢ１", "AB1"),
        ("I don’t know", "I don't know"),
        ('{"b": 2, "a": 1}', '{"a":1,"b":2}'),
        ({"city": "Busan"}, {"city": "Busan"}),
        ("Busan", {"city": "Busan"}),
        ({"response": "Busan"}, {"answer": "Busan"}),
        ('{"answer": "Busan"}', {"answer": "Busan"}),
        ("<think>대구?</think>부산", "부산"),
        (0, 0),
    ],
)
def test_equal(output, expected):
    assert passes("equals", output, expected)


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        (True, 1),
        (True, "1"),
        ([True], [1]),
        ("007", "7"),
        (7, "007"),
        ("1.1", "1.10"),
        ("10²", "102"),
        ("busan", "Busan"),
        ({"a": "1", "b": 2}, {"a": 1, "b": 2}),
        ({"approved": True}, {"rejected": True}),
        ('{"approved": true}', {"rejected": True}),
        (9007199254740993, "9007199254740992"),
        ("<think>부산인가?</think>대구", "부산"),
        ("<think>부산", "부산"),
    ],
)
def test_not_equal(output, expected):
    assert not passes("equals", output, expected)


@given(st.recursive(st.integers() | st.booleans() | st.text("a가 1"), lambda inner: st.lists(inner)))
def test_a_value_equals_itself_and_not_a_list_of_itself(value):
    assert passes(equals(value), value)
    assert not passes(equals([value]), value)


@pytest.mark.parametrize(
    ("check", "output", "passed"),
    [
        (contains("부산"), f"{NFD_BUSAN}입니다", True),
        (contains("東京"), "首都は東京です", True),
        (contains(["a", "B"], ignore_case=True), "A b", True),
        (contains(["a", "c"]), "a b", False),
        (contains(8), "총 128명", False),
        (contains(8), "8.5 or -8 or 8,000", False),
        (contains(200), "1,200", False),
        (contains(8), "18, 7-8.", True),
        (contains(1200), "1,200명", True),
        (contains("30 days"), "130 days", False),
        (contains("김민", whole_word=True), "김민지는", False),
        (contains("김민", whole_word=True), "김민에게는", True),
        (contains("Busan", whole_word=True), "Busan은", True),
        (contains("cat", whole_word=True), "category", False),
        (not_contains("secret"), "SEC\u200bRET", False),
        (not_contains("부산"), '{"city": "\\ubd80\\uc0b0"}', False),
        (not_contains("sk-1"), "sk-12", False),
        (not_contains(["a", "b"]), "c", True),
        (not_contains("a"), " ", False),
        (starts_with(["Yes", "No"]), " No.", True),
        (starts_with("1"), "12", False),
        (ends_with("."), "끝．\n", True),
        (ends_with("8"), "128", False),
        (one_of(["긍정", "부정"]), "긍정\n", True),
        (one_of(["긍정", "부정"]), "긍정 부정", False),
        (one_of([1, 2]), True, False),
        (regex(r"^\p{Hangul}+$"), NFD_BUSAN, True),
        (regex(r"\d", full=True), "12", False),
        (regex(re.compile("a", re.IGNORECASE)), "A", True),
        (number(8), "총 128명", False),
        (number(-4), "4", False),
        (number(1200), "1,200명", True),
        (number("3만"), "about 30k", True),
        (number(8), "7 or 8", False),
        (number(8, pick="last"), "3 + 5 = 8", True),
        (number(0.3, tolerance=0.1), "0.4", True),
        (number(100, relative_tolerance=0.01), "102", False),
        (number(1), True, False),
        (number_between(min=1, max=5), "5점", True),
        (number_between(min=1, max=5), "6점", False),
    ],
)
def test_verdicts(check, output, passed):
    assert passes(check, output) is passed


def test_a_text_check_on_data_needs_a_path():
    output = {"city": "Busan", "note": "x"}
    assert grade(contains("city"), output).status == "error"
    assert grade(not_contains("x"), [output]).status == "error"
    assert passes(contains("Busan", path="city"), output)


@pytest.mark.parametrize("make", [contains, not_contains, starts_with, ends_with])
@pytest.mark.parametrize("empty", ["", [], ["a", ""], "\u200b", "  "])
def test_an_empty_needle_is_refused(make, empty):
    with pytest.raises(InputError, match="empty"):
        make(empty)
    with pytest.raises(InputError, match="empty"):
        grade(make(), expected=empty)


@pytest.mark.parametrize("make", [contains, starts_with, ends_with])
def test_a_blank_cell_is_no_needle(make):
    with pytest.raises(InputError, match="empty"):
        grade(make(), "a b", expected=" ")


def test_a_pattern_that_backtracks_is_an_error(monkeypatch):
    monkeypatch.setattr(matching, "_REGEX_SECONDS", 0.01)
    assert grade(regex(r"^(a|aa)+$"), "a" * 80 + "b").status == "error"
