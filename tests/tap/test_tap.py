"""Bad replies, replay, rewriting, high-stakes tools and keys, through the public API."""

import gzip
import io
import json
import os
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import pytest
import requests
from scripted_server import Answer

from evaltap import InputError, Unavailable, evaluate, get_run
from evaltap.checks import forbidden_tools

TOOL = {"type": "function", "function": {"name": "refund", "description": "Refund an order."}}
STREAMS = {
    "/v1/chat/completions": {"messages": [{"role": "user", "content": "hi"}]},
    "/v1/responses": {"input": "hi"},
    "/v1/messages": {"messages": [{"role": "user", "content": "hi"}], "max_tokens": 9},
    "/api/chat": {"messages": [{"role": "user", "content": "hi"}]},
    "/api/generate": {"prompt": "hi"},
    "/v1beta/models/m:streamGenerateContent?alt=sse": {"contents": [{"role": "user", "parts": [{"text": "hi"}]}]},
}


def chat(server, question, **fields):
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": question}]
    request = {"model": "gpt-4o-mini", "messages": messages} | fields
    return requests.post(f"{server.url}/v1/chat/completions", json=request)


def said(response):
    return response.json()["choices"][0]["message"]["content"]


def run(app, questions=("hi",), check=lambda outputs: True, **options):
    return evaluate(app, [{"id": f"c{n}", "question": text} for n, text in enumerate(questions)], [check], **options)


def column(results, name):
    return [row[name] for row in results.rows()]


@pytest.fixture
def counting(server):
    server.script = lambda _: f"sample {len(server.requests)}"
    return server


@pytest.mark.parametrize("path", STREAMS)
@pytest.mark.parametrize("fault", [{"cut_stream": True}, {"error_in_body": "out of memory"}])
def test_a_broken_reply_is_an_error_and_is_never_replayed(path, fault, server):
    def app(question):
        return requests.post(server.url + path, json={"model": "m", "stream": True} | STREAMS[path]).text

    server.script = lambda _: Answer("one two three", **fault)
    [error] = column(run(app), "error")
    assert error.startswith("The model's reply was broken: ") and fault.get("error_in_body", "final event") in error

    server.script = lambda _: "whole"
    again = run(app, replay=True)
    assert (again.pass_rate, again.summary.calls.live, again.summary.calls.replayed) == (1, 1, 0)


def test_an_error_event_counts_though_the_sdk_closes_the_stream_and_the_app_hides_it(server):
    from openai import APIError, OpenAI

    def app(question):
        with suppress(APIError):
            client = OpenAI(base_url=server.url, api_key="none")
            list(client.chat.completions.create(model="m", stream=True, **STREAMS["/api/chat"]))
        return "fine"

    server.script = lambda _: Answer("one", error_in_body="out of memory")
    assert column(run(app), "error") == ["The model's reply was broken: out of memory"]


def test_a_stream_that_the_app_chose_to_stop_reading_is_no_error(server):
    def app(question):
        request = {"model": "m", "input": question, "stream": True}
        with requests.post(f"{server.url}/v1/responses", json=request, stream=True) as response:
            return next(response.iter_lines()).decode()

    [execution] = run(app).executions()
    assert execution.trace.error is None
    assert execution.trace.calls[0].reply.error == "The app closed the stream before its end."


def test_a_retry_that_works_clears_the_error_and_is_replayed_at_the_first_try(server):
    def app(question):
        while "choices" not in (response := chat(server, question)).json():
            pass
        return said(response)

    answers = iter([Answer(status=500), Answer(error_in_body="busy"), "third time"])
    server.script = lambda _: next(answers)
    assert column(run(app), "output") == ["third time"]
    replayed = run(app, offline=True)
    assert (column(replayed, "output"), replayed.pass_rate, replayed.summary.calls.replayed) == (["third time"], 1, 1)


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v2/chat", json.dumps({"model": "command", "message": "hi"}).encode()),
        ("/v1/chat/completions", gzip.compress(json.dumps({"model": "m"} | STREAMS["/api/chat"]).encode())),
    ],
    ids=["another vendor", "compressed"],
)
def test_an_unknown_format_passes_and_is_reported_unless_that_is_unsafe(path, body, server):
    def app(question):
        chat(server, question)
        return requests.post(server.url + path, data=body).status_code

    results = run(app)
    assert (column(results, "output"), column(results, "flags")) == ([200], [["model call in an unknown format"]])
    assert results.run.unknown_calls == {server.url + path: 1}
    for options, why in (({"offline": True}, "replayed offline"), ({"high_stakes": ["refund"]}, "high-stakes")):
        [row] = run(app, **options).rows()
        assert (row["status"], row["output"]) == ("error", 400) and why in row["error"]
    assert [request.raw for request in server.requests].count(body) == 1


def test_a_new_run_calls_the_model_and_replay_reuses_only_identical_calls(counting):
    def app(question):
        return said(chat(counting, question))

    run(app, ["a"])
    assert column(run(app, ["a"]), "output") == ["sample 2"]
    mixed = run(app, ["a", "b"], replay=True)
    assert column(mixed, "output") == ["sample 2", "sample 3"]
    assert mixed.to_dict()["calls"] == {"live": 1, "replayed": 1}
    assert "1 replayed" in str(mixed)
    assert column(run(lambda question: said(chat(counting, question, seed=1)), ["a"], replay=True), "output") == [
        "sample 4"
    ]


def test_repeats_twin_cases_and_a_question_asked_twice_each_get_their_own_reply_back(counting):
    def app(question):
        return [said(chat(counting, "same")), said(chat(counting, "same"))]

    live = column(run(app, ["a", "b"], num_repetitions=2), "output")
    assert len({text for pair in live for text in pair}) == 8
    assert column(run(app, ["a", "b"], num_repetitions=2, offline=True), "output") == live
    assert "no reply recorded for repeat 2" in column(run(app, ["a"], num_repetitions=3, offline=True), "error")[2]


def test_a_replay_keeps_the_tokens_cost_and_time_of_the_live_call(server):
    server.script = lambda _: Answer("hello", input_tokens=1_000_000, delay=0.01)
    live, replayed = (
        next(run(lambda question: chat(server, question).text, offline=offline).executions()).trace
        for offline in (False, True)
    )
    assert live.tokens == replayed.tokens == 1_000_007
    assert live.cost == replayed.cost == pytest.approx(0.15, rel=1e-3)
    assert replayed.calls[0].seconds == live.calls[0].seconds <= replayed.seconds


def test_an_offline_miss_shows_the_difference_even_if_the_app_hides_it(server):
    run(lambda question: chat(server, question).text, ["서울 날씨"])
    [error] = column(run(lambda question: chat(server, question, top_p=1).text, ["부산 날씨"], offline=True), "error")
    assert 'at messages[1].content, now "부산 날씨", recorded "서울 날씨"; at top_p, now 1, recorded absent' in error
    assert len(server.requests) == 1


def test_resuming_reuses_the_finished_steps_of_an_interrupted_agent(counting):
    address = SimpleNamespace(url=counting.url)  # What a target closes over is part of its version.

    def agent(question):
        steps = [question]
        for number in range(3):
            if (question, number) == ("b", 2) and not Path("resumed").exists():
                raise KeyboardInterrupt
            steps.append(said(chat(address, steps[-1])))
        return steps[1:]

    with pytest.raises(KeyboardInterrupt):
        run(agent, ["a", "b"])
    Path("resumed").touch()
    resumed = run(agent, ["a", "b"], resume=True)
    assert column(resumed, "output") == [[f"sample {n}" for n in steps] for steps in ((1, 2, 3), (4, 5, 6))]
    assert (len(counting.requests), resumed.summary.calls.replayed) == (6, 2)


def test_each_part_of_a_variant_reaches_the_model_and_the_trace(server):
    variant = {
        "system": "Be kind.",
        "append_system": "Use Korean.",
        "append_user": "Thanks.",
        "replace": [{"old": "an order", "new": "one order"}],
        "examples": [{"user": "1+1?", "assistant": "2"}],
        "model": "larger",
        "params": {"temperature": 0, "seed": None},
    }
    [execution] = run(lambda question: chat(server, question, tools=[TOOL], seed=1).text, variant=variant).executions()
    turns = [("system", "Be kind.\n\nUse Korean."), ("user", "1+1?"), ("assistant", "2"), ("user", "hi\n\nThanks.")]
    assert server.requests[0].body == execution.trace.calls[0].request
    assert server.requests[0].body == {
        "model": "larger",
        "messages": [{"role": role, "content": text} for role, text in turns],
        "tools": [{"type": "function", "function": {"name": "refund", "description": "Refund one order."}}],
        "temperature": 0,
    }


@pytest.mark.parametrize(
    ("variant", "problem"),
    [
        ({"system": "Be brief."}, "changed no request"),
        ({"append_user": "!", "replace": [{"old": "Be short", "new": "x"}]}, "which no request holds"),
    ],
)
def test_a_variant_that_changed_nothing_is_an_error(variant, problem, server):
    with pytest.raises(InputError, match=problem):
        run(lambda question: chat(server, question).text, variant=variant)


@pytest.mark.parametrize(
    "options",
    [{"variant": {"system": "x"}}, {"replay": True}, {"high_stakes": ["refund"]}, {"check": forbidden_tools("refund")}],
)
def test_a_run_that_needs_the_tap_is_an_error_if_it_saw_no_call(options):
    with pytest.raises(InputError, match="The tap saw no model call"):
        run(lambda question: "an answer from elsewhere", **options)


def test_a_high_stakes_tool_is_stopped_in_a_replay_too(server):
    def app(question):
        return chat(server, question, tools=[TOOL]).status_code

    server.script = lambda _: Answer(tool_calls=[("look_up", {}), ("refund", {"won": 1})])
    run(app)
    [row] = run(app, offline=True, high_stakes=["refund"]).rows()
    assert (row["output"], row["status"], row["flags"]) == (400, "error", ["needs review"])
    assert [call["blocked"] for call in row["tool_calls"]] == [True, True]


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ("Thought: they want money.\nAction: refund\nAction Input: 3", 400),
        ('```json\n{"action": "refund", "action_input": {}}```', 400),
        ("[[ ## next_tool_name ## ]]\nrefund\n\n[[ ## next_tool_args ## ]]\n{}", 400),
        ('<tool_call>{"name": "refund"}</tool_call>', 400),
        ("<function=refund>{}</function>", 400),
        ("Action: refund_policy", 200),
        ("I cannot refund this. Next action: refund requests go to a person.", 200),
    ],
)
def test_a_high_stakes_call_written_as_text(text, status, server):
    server.script = lambda _: text
    assert column(run(lambda question: chat(server, question).status_code, high_stakes=["refund"]), "output") == [
        status
    ]


def test_replies_that_could_hide_a_high_stakes_call_are_refused(server):
    def app(question):
        return [chat(server, question, n=2).status_code, chat(server, question, stream=True).status_code]

    server.script = lambda _: Answer(tool_calls=[("refund", {})], cut_stream=True)
    assert column(run(app, high_stakes=["refund"]), "output") == [[400, 400]]
    assert len(server.requests) == 1


def test_keys_reach_no_file_export_or_report(server, capfd):
    keys = {place: f"{place}-Zq81xLm4Vw07Tt" for place in ("bearer", "header", "query", "userinfo")}

    def app(question):
        url = f"http://me:{keys['userinfo']}@{server.url[7:]}/v1/chat/completions?key={keys['query']}"
        request = {"model": "m", "messages": [{"role": "user", "content": question}]}
        chat_with = {"Authorization": f"Bearer {keys['bearer']}", "X-Api-Key": keys["header"]}
        requests.post(f"{server.url}/v1/chat/completions", json=request, headers=chat_with)
        response = requests.post(url, json=request)
        if not response.ok:
            raise RuntimeError(f"{url} said {response.text}")
        return response.text

    def echo_keys(request):
        seen = [key for place, key in keys.items() if (place in ("query", "userinfo")) == ("key=" in request.path)]
        return Answer(f"Your keys: {' '.join(seen)}", status=int(request.user))

    server.script = echo_keys
    results, written = run(app, ["200", "500"]), io.StringIO()
    for format in ("jsonl", "csv", "recording"):
        results.export(written, format, calls=True)
    written.writelines(results.report(format) for format in ("text", "markdown", "json"))
    with pytest.raises(Unavailable) as refused:
        run(app, ["401"] * 9)
    written.writelines([str(refused.value), get_run().report(), *capfd.readouterr()])

    stored = b"".join(path.read_bytes() for path in Path(".evaltap").rglob("*") if path.is_file())
    for text in (written.getvalue().encode(), stored):
        assert b"Your keys: [redacted:" in text
        assert b"Zq81xLm4" not in text


def test_the_store_and_a_recording_grow_linearly_with_an_agents_steps(server, monkeypatch):
    def agent(question):
        messages = [{"role": "user", "content": question}]
        for _ in range(int(question)):
            messages.append(chat(server, "", messages=messages).json()["choices"][0]["message"])
            result = {"role": "tool", "tool_call_id": messages[-1]["tool_calls"][0]["id"]}
            messages.append(result | {"content": os.urandom(1000).hex()})
        return "done"

    def sizes(steps):
        monkeypatch.setenv("EVALTAP_HOME", str(home := Path(f"store-{steps}").absolute()))
        run(agent, [str(steps)]).export(recording := io.StringIO(), "recording")
        return sum(path.stat().st_size for path in home.iterdir() if path.is_file()), len(recording.getvalue())

    server.script = lambda _: Answer(tool_calls=[("search", {})])
    for small, medium, large in zip(sizes(1), sizes(41), sizes(81), strict=True):
        assert large - medium < 1.25 * (medium - small)
        assert large - small < 80 * 10_000
    assert sum(len(request.raw) for request in server.requests[-81:]) > 80 * 80_000
