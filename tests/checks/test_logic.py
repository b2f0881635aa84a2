import pytest
from grading import grade, passes

from evaltap.checks import all_, any_, contains, equals, json, max_cost, no_loops, not_, number, regex, tool_calls
from evaltap.core.errors import InputError


async def is_short(answer):
    return len(answer) < 5


def test_verdicts_combine():
    assert passes(not_(contains("x")), "a")
    assert passes(any_(contains("x"), contains("a")), "a")
    assert not passes(any_(contains("x"), json), "a")
    assert grade(all_(contains("x"), contains("a")), "a").reason == 'the answer does not contain "x"'
    assert '"[3]"' in grade(not_(regex(r"\[\d\]")), "See [3]").reason


@pytest.mark.parametrize(
    ("inner", "output", "status"),
    [
        (max_cost(1), "a", "error"),
        (lambda answer: None, "a", "error"),
        (lambda answer: "a label", "a", "error"),
        (tool_calls([], mode="subset"), "a", "skipped"),
        (contains("x"), "<think>never closed", "failed"),
        (contains("x"), None, "failed"),
        (contains("x", path="b"), '{"a": 1}', "failed"),
        (contains("x", path="b"), "not JSON", "failed"),
        (regex("x", path="[*]"), ["x", "y"], "failed"),
        (number(1), "1 or 2", "failed"),
    ],
)
def test_not_never_makes_a_pass_of_no_verdict(inner, output, status):
    for wrapped in (inner, any_(inner), all_(inner), not_(inner)):
        assert grade(not_(wrapped), output).status == status


def test_any_passes_on_another_path_but_not_over_an_error():
    assert passes(any_(equals(1, path="b"), equals(1, path="a")), '{"a": 1}')
    assert grade(any_(contains("a"), max_cost(1)), "a").status == "error"


def test_members_may_await():
    check = all_(contains("a"), is_short, not_(any_(is_short, contains("z")), name="long"))
    assert not passes(check, "a")
    assert passes(all_(is_short, contains("a"), is_short), "a")
    assert passes(not_(is_short), "a long answer")


def test_what_members_need_is_carried_up():
    check = not_(any_(is_short, no_loops(), equals()))
    assert (check.runs_user_code, check.needs_calls) == (True, True)
    assert not not_(contains("a")).runs_user_code
    with pytest.raises(InputError, match="no `expected`"):
        grade(check)


def test_a_member_on_a_scale_needs_a_threshold_even_beside_a_pass():
    assert grade(any_(contains("a"), lambda answer: 4), "a").status == "error"
