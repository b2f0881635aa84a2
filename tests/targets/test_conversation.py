import json
from pathlib import Path

import pytest
from commandline import write
from scripted_server import Answer

from evaltap import InputError, run_suite

APP = """
import requests

sessions = {}


def stateless(messages):
    if messages[-1]["content"] == "crash":
        raise RuntimeError("no such order")
    return requests.post(URL, json={"model": "app", "messages": messages}).json()["choices"][0]["message"]["content"]


async def stateful(message, conversation_id):
    sessions.setdefault(conversation_id, []).append(message)
    return " / ".join(sessions[conversation_id])


def nosy(inputs):
    return " ".join(sorted(inputs))
"""


@pytest.fixture
def converse(server):
    def converse(app, cases, conversation=(), options=(), **fields):
        Path("chat_app.py").write_text(f"URL = '{server.url}/v1/chat/completions'\n{APP}")
        target = {"python": f"chat_app.py:{app}"} if isinstance(app, str) else app
        suite = {"target": target, "cases": cases, "conversation": dict(conversation), "checks": [{"regex": "."}]}
        Path("suite.yaml").write_text(json.dumps(suite | fields))
        return run_suite("suite.yaml", **dict(options))

    return converse


@pytest.fixture
def user(server):
    """A model that plays the user, and says these things in turn. The app's model echoes."""

    def user(*lines, **settings):
        def script(request):
            return lines[len(request.body["messages"]) // 2 - 1] if request.model == "user" else f"Re: {request.user}"

        server.script = script
        return {"user": {"name": "openai/user", "url": f"{server.url}/v1"}} | settings

    return user


def turns(results):
    return [[(turn.user, turn.output) for turn in each.trace.turns] for each in results.executions()]


@pytest.mark.parametrize("script", [["안녕", "환불해 줘"], "안녕\n\n환불해 줘", '["안녕", "환불해 줘"]'])
def test_scripted_turns_carry_the_history_and_the_last_answer_is_graded(script, converse, server):
    results = converse("stateless", [{"turns": script, "expected": "환불해 줘"}], checks=["equals"])
    assert (results.pass_rate, turns(results)) == (1, [[("안녕", "안녕"), ("환불해 줘", "환불해 줘")]])
    assert [message["role"] for message in server.requests[1].body["messages"]] == ["user", "assistant", "user"]
    assert results.summary.calls.live == 2


def test_each_case_and_repeat_is_a_conversation_of_its_own(converse):
    results = converse("stateful", [{"turns": ["a", "b"]}, {"turns": ["c", "d"]}], repeats=2, concurrency=4)
    assert [row["output"] for row in results.rows()] == ["a / b", "a / b", "c / d", "c / d"]


def test_a_prompt_converses(converse, server):
    model = {"name": "openai/app", "url": f"{server.url}/v1"}
    converse({"prompt": {"system": "Be brief.", "user": "{{ message }}"}, "model": model}, [{"turns": ["a", "b"]}])
    assert [message["content"] for message in server.requests[1].body["messages"]] == ["Be brief.", "a", "a", "b"]


def test_the_app_sees_neither_the_script_nor_the_goal(converse, user):
    results = converse("nosy", [{"turns": ["hi"], "goal": "a refund", "shop": "x"}], user("", "[DONE]"))
    assert turns(results) == [[("hi", "conversation_id message messages shop")]]


def test_a_turn_that_crashes_makes_the_case_an_error(converse, server):
    [row] = converse("stateless", [{"turns": ["hi", "crash", "bye"]}]).rows()
    assert (row["status"], row["error"], len(server.requests)) == ("error", "RuntimeError: no such order", 1)


def test_a_simulated_user_talks_until_done_is_not_rewritten_and_is_replayed(converse, user, server):
    arguments = ("stateless", [{"goal": "환불 받기"}], user("환불해 주세요", "<think>hm</think>주문 7번", "[DONE]"))
    variants = {"kind": {"system": "Be kind."}}
    live = converse(*arguments, {"variant": "kind"}, variants=variants)
    assert turns(live) == [[("환불해 주세요", "Re: 환불해 주세요"), ("주문 7번", "Re: 주문 7번")]]
    assert [(each.system == "Be kind.", "환불 받기" in each.system) for each in server.requests] == [
        *[(False, True), (True, False)] * 2,
        (False, True),
    ]
    [execution] = live.executions()
    assert [call.role for call in execution.trace.calls] == ["user", "app", "user", "app", "user"]

    replayed = converse(*arguments, {"variant": "kind", "offline": True}, variants=variants)
    assert (turns(replayed), len(server.requests)) == (turns(live), 5)


def test_a_user_who_is_never_satisfied_is_stopped_and_flagged(converse, user):
    [row] = converse("stateless", [{"goal": "the moon"}], user("a", "b", "c", max_turns=2)).rows()
    assert (len(row["turns"]), row["flags"]) == (2, ["conversation reached max_turns"])


@pytest.mark.parametrize(
    ("lines", "error"),
    [
        (["[DONE]"], "before it began"),
        (["hi", ""], "said nothing"),
        (["hi", "<think>never ends"], "said nothing"),
        (["hi", Answer("too long", status=400)], "too long"),
    ],
)
def test_a_simulated_user_that_fails_is_no_pass(lines, error, converse, user):
    [row] = converse("stateless", [{"goal": "a refund"}], user(*lines)).rows()
    assert row["status"] == "error" and error in row["error"]


def test_the_simulated_users_calls_do_not_show_that_the_tap_sees_the_app(converse, user):
    results = converse("stateful", [{"goal": "a refund"}], user("hi", "[DONE]"), checks=[{"forbidden_tools": "refund"}])
    assert results.exit_code != 0
    assert "The tap saw no model call" in results.run.problems[0]


@pytest.mark.parametrize(
    ("case", "problem"),
    [
        ({"question": "hi"}, "neither `turns` nor `goal`"),
        ({"goal": "a refund"}, "needs a model to play the user"),
        ({"turns": [{"role": "user"}]}, "must be a list of texts"),
        ({"turns": ["hi", "", "bye"]}, "is empty"),
    ],
)
def test_a_case_that_cannot_be_played_is_refused_before_the_run(case, problem, converse):
    with pytest.raises(InputError, match=problem):
        converse("stateless", [case])


def test_a_turn_that_raises_keeps_the_turns_before_it():
    suite = {"target": {"python": "app.py:chat"}, "cases": [{"turns": ["1", "0"]}], "checks": [{"contains": "1"}]}
    write({"app.py": "def chat(message):\n    return 1 // int(message)\n", "suite.yaml": suite | {"conversation": {}}})
    [row] = run_suite("suite.yaml").rows()
    assert (row["status"], row["turns"]) == ("error", [{"user": "1", "output": 1}])
