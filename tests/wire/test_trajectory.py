import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evaltap.core.trace import ModelCall, Reply, ToolCall
from evaltap.wire import read_transcript, tool_calls_of

USER = {"role": "user", "content": "go"}


def asks(*calls):
    entries = [{"id": call.id, "function": {"name": call.name, "arguments": call.arguments}} for call in calls]
    return {"role": "assistant", "tool_calls": entries}


def result(content, call_id=None, **more):
    return {"role": "tool", "content": content, "tool_call_id": call_id, **more}


def step(messages, *calls, error=None):
    return ModelCall("openai-chat", "", "m", {"messages": list(messages)}, Reply(tool_calls=list(calls), error=error))


def results(*steps):
    return [call.result for call in tool_calls_of(list(steps))]


def agent(name, plan, ids, window):
    """The steps of one agent, each with the results that its calls will get."""
    history, system = [], {"role": "system", "content": name}
    for number, arguments in enumerate([*plan, []]):
        made = [f"{name}-{number}-{i}" if ids == "unique" else f"call_{i}" if ids == "reused" else None for i in (0, 1)]
        calls = [ToolCall("f", {"n": n}, id_) for n, id_ in zip(arguments, made, strict=False)]
        texts = [f"result {name} {number} {i}" for i in range(len(calls))]
        yield step([system, USER, *(message for turn in history[-window:] for message in turn)], *calls), texts
        if ids == "invented":
            calls = [ToolCall("f", call.arguments, f"{name}{number}{i}") for i, call in enumerate(calls)]
        answers = [result(text, call.id) for text, call in zip(texts, calls, strict=True)]
        history.append([asks(*calls), *(answers[::-1] if ids != "missing" else answers)])


PLANS = st.lists(st.lists(st.integers(0, 1), min_size=1, max_size=2), min_size=1, max_size=4)
IDS = st.sampled_from(["unique", "reused", "missing", "invented"])


@given(PLANS, IDS, st.integers(1, 5))
def test_a_trimmed_history(plan, ids, window):
    steps = list(agent("a", plan, ids, window))
    assert results(*(call for call, _ in steps)) == [text for _, texts in steps for text in texts]


@given(PLANS, PLANS, IDS, st.randoms())
def test_interleaved_agents_that_make_the_same_calls(first, second, ids, random):
    agents = [agent("a", first, ids, 9), agent("b", second, ids, 9)]
    order = [0] * (len(first) + 1) + [1] * (len(second) + 1)
    random.shuffle(order)
    steps = [next(agents[which]) for which in order]
    assert results(*(call for call, _ in steps)) == [text for _, texts in steps for text in texts]


@pytest.mark.parametrize("call_id", [None, "same"])
def test_a_loop_with_one_result_and_an_unanswered_end(call_id):
    call = ToolCall("poll", {}, call_id)
    turn = [asks(call), result("wait", call_id)]
    assert results(*(step([USER, *turn * n], call) for n in range(4))) == ["wait", "wait", "wait", None]


def test_retries():
    call, other = ToolCall("f", {"n": 1}), ToolCall("f", {"n": 2})
    history = [USER, asks(call), result("one")]
    assert results(step([USER], call), step([USER], call), step(history, error="500"), step(history)) == [None, "one"]
    assert results(step([USER], call), step(history, other), step(history)) == ["one", None]


def test_a_result_counts_even_if_its_request_failed():
    call = ToolCall("f", {})
    assert results(step([USER], call), step([USER, asks(call), result("")], error="500")) == [""]


def test_calls_shown_as_examples_are_not_the_agents():
    call = ToolCall("f", {})
    shown = [USER, asks(call), result("example"), USER]
    assert results(step(shown, call), step([*shown, asks(call), result("real")])) == ["real"]


def test_arguments_that_the_framework_edited():
    history = [asks(ToolCall("f", {"n": 1})), result("one")]
    assert results(step([USER], ToolCall("f", {"n": "1"})), step(history)) == ["one"]


def test_results_without_ids_go_by_name_then_in_order():
    f, g = ToolCall("f", {}), ToolCall("g", {})
    named = [asks(f, g), result("G", tool_name="g"), result("F", tool_name="f")]
    chunked = [asks(f), asks(g), asks(), result("F"), result("G")]
    for history in (named, chunked):
        assert results(step([USER], f, g), step([USER, *history])) == ["F", "G"]


def test_a_result_marked_as_an_error():
    use = {"type": "tool_use", "id": "t", "name": "f", "input": {}}
    back = {"type": "tool_result", "tool_use_id": "t", "is_error": True, "content": [{"type": "text", "text": "[1]"}]}
    turns = [{"role": "assistant", "content": [use]}, {"role": "user", "content": [back]}]
    calls = [step([USER], ToolCall("f", {}, "t")), ModelCall("anthropic", "", "m", {"messages": turns}, Reply())]
    assert tool_calls_of(calls) == [ToolCall("f", {}, "t", "[1]", failed=True)]


def test_langchains_dumps():
    from langchain_core.load import dumpd
    from langchain_core.messages import AIMessage, ToolMessage, messages_to_dict

    messages = [
        AIMessage("", tool_calls=[{"name": "f", "args": {"n": 1}, "id": "t"}]),
        ToolMessage("no", tool_call_id="t", status="error"),
    ]
    for dump in ([message.model_dump() for message in messages], messages_to_dict(messages), dumpd(messages)):
        assert read_transcript(dump) == [ToolCall("f", {"n": 1}, "t", "no", failed=True)]


def test_tau_bench(reference_data):
    found = []
    for row in json.loads((reference_data / "tau_bench_airline" / "gpt-4o-airline.json").read_text()):
        messages = row["traj"]
        calls = read_transcript(messages)
        assert [(c.name, c.result) for c in calls] == [
            (m["name"], m["content"]) for m in messages if m["role"] == "tool"
        ]
        replies = [(i, read_transcript([m])) for i, m in enumerate(messages) if m["role"] == "assistant"]
        assert tool_calls_of([*(step(messages[:i], *made) for i, made in replies), step(messages)]) == calls
        found += calls
    assert len(found) == 1164
    assert sum(call.result.startswith("Error") for call in found) == 73
