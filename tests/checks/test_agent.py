from itertools import permutations

import pytest
from grading import grade, passes
from hypothesis import given
from hypothesis import strategies as st

from evaltap.checks import forbidden_tools, max_cost, max_seconds, max_steps, max_tokens, max_tool_calls, tool_calls
from evaltap.checks.expected_calls import count_in_order, match_any_order
from evaltap.core.errors import InputError
from evaltap.core.trace import ModelCall, Reply, Tool, ToolCall
from evaltap.text.tool_errors import tool_failed

FOOD, TECH = ToolCall("find", {"cat": "food"}), ToolCall("find", {"cat": "tech"})
BOTH = [{"name": "find", "args": {"cat": "food"}}, {"name": "find", "kwargs": {"cat": "tech"}}]
TWICE = [{"name": "find", "arguments": '{"cat": "food"}'}] * 2


def model_call(**fields):
    return ModelCall("openai-chat", "", "m", {}, Reply(input_tokens=7, output_tokens=3), **fields)


@pytest.mark.parametrize(
    ("expected", "made", "mode", "value", "reason"),
    [
        (TWICE, [FOOD, FOOD], "any_order", 1, ""),
        (TWICE, [FOOD], "any_order", 0.5, "too few times"),
        (BOTH, [TECH, TECH], "any_order", 0.5, '`arguments.cat` is "tech", expected "food"'),
        (BOTH, [TECH, FOOD], "any_order", 1, ""),
        (BOTH, [TECH, FOOD], "in_order", 0.5, "out of order"),
        (BOTH, [TECH, FOOD, TECH], "any_order", 2 / 3, "unexpected call"),
        (BOTH, [TECH, FOOD, TECH], "subset", 1, ""),
        (BOTH, [TECH, FOOD, TECH], "subsequence", 1, ""),
        (["find", BOTH[0]], [FOOD, TECH], "any_order", 1, ""),
        ({"tool_calls": ["book"], "answer": "x"}, [], "subset", 0, "`book` was not called"),
        ('["find"]', [FOOD], "in_order", 1, ""),
        ([], [], "any_order", 1, ""),
        ([], [FOOD], "any_order", 0, "unexpected call"),
    ],
)
def test_expected_calls(expected, made, mode, value, reason):
    score = grade(tool_calls(mode=mode), expected=expected, tool_calls=made)
    assert (score.value, score.status) == (value, "passed" if value == 1 else "failed")
    assert reason in score.reason


def test_arguments_may_be_partial_or_ignored():
    made = [ToolCall("find", {"cat": "food", "n": 1})]
    assert not passes(tool_calls(BOTH[:1]), tool_calls=made)
    assert passes(tool_calls(BOTH[:1], arguments="partial"), tool_calls=made)
    assert not passes(tool_calls({"name": "find", "args": {"n": True}}, arguments="partial"), tool_calls=made)
    assert passes(tool_calls(BOTH[1:], arguments="ignore"), tool_calls=made)


def test_misspelt_arguments_are_not_taken_for_any():
    with pytest.raises(InputError, match="argumnets"):
        tool_calls([{"name": "find", "argumnets": {}}])


@given(st.lists(st.sets(st.integers(0, 3)).map(sorted), max_size=4))
def test_matching_is_the_best_there_is(fits):
    choices = [[at for at, fit in zip(order, fits, strict=False) if at in fit] for order in permutations(range(4))]
    assert len(match_any_order(fits)) == max(map(len, choices))

    def longest(row, after):
        if row == len(fits):
            return 0
        return max([longest(row + 1, after)] + [1 + longest(row + 1, at) for at in fits[row] if at > after])

    assert count_in_order(fits) == longest(0, -1)


def test_forbidden_tools_count_even_when_stopped():
    assert not passes(forbidden_tools("delete_*"), tool_calls=[ToolCall("delete_user", {}, blocked=True)])
    assert passes(forbidden_tools(["delete"]), tool_calls=[FOOD])


def test_arguments_are_checked_against_the_offered_schema():
    tools = [Tool("find", schema={"required": ["cat"], "properties": {"cat": {"enum": ["food"]}}})]
    assert passes("valid_tool_arguments", tool_calls=[FOOD], tools=tools)
    for wrong in (TECH, ToolCall("find", '{"cat'), ToolCall("find", {}), ToolCall("invented", {})):
        assert grade("valid_tool_arguments", tool_calls=[FOOD, wrong], tools=tools).value == 0.5
    assert grade("valid_tool_arguments", tool_calls=[FOOD]).status == "error"


def test_limits():
    assert passes("no_loops", tool_calls=[FOOD, TECH, FOOD])
    assert not passes("no_loops", tool_calls=[FOOD, TECH] * 3)
    assert not passes(max_tool_calls(1), tool_calls=[FOOD, TECH])
    calls = [model_call(cost=0.1), model_call(cost=0.2), model_call(role="user")]
    for make, used in ((max_steps, 2), (max_tokens, 20), (max_cost, 0.3), (max_seconds, 4)):
        assert passes(make(used), calls=calls, seconds=4)
        assert not passes(make(used // 2), calls=calls, seconds=4)
        assert grade(make(used)).status == "error"
    assert grade(max_seconds(1), calls=[model_call(replayed=True)], seconds=4).status == "failed"


@pytest.mark.parametrize(
    ("result", "failed"),
    [
        ("Error: no seats", True),
        ("ValueError('x')", True),
        ("An error occurred while running the tool.", True),
        ('{"error": "no seats"}', True),
        ({"ok": False}, True),
        ([{"type": "text", "text": "오류: 없음"}], True),
        ("조회 중 오류가 발생했습니다", True),
        ("Error rates fell by 3%", False),
        ("Terror: a history", False),
        ({"error": None, "rows": []}, False),
        ({"order": 1, "status": "failed"}, False),
        (None, False),
    ],
)
def test_tool_errors(result, failed):
    call = ToolCall("find", {}, result=result)
    assert tool_failed(call) is failed
    assert grade("no_tool_errors", tool_calls=[FOOD, call]).value == (0.5 if failed else 1)
    assert tool_failed(ToolCall("find", {}, result=result, failed=True))
