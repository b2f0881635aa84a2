import asyncio
import os
import re
import signal
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import anthropic
import httpx
import openai
import pytest
from commandline import finish, start, write
from monitoring import NO_APOLOGY, counted_so_far, http_post, monitoring, running, stored_bytes, wait_for, write_suite
from scripted_server import Answer

import evaltap
from evaltap.core.variant import Replacement, Variant
from evaltap.monitor.proxy_process import Outbox
from evaltap.optimize.delivery import variant_yaml
from evaltap.tap.proxy_server import token_for
from evaltap.tap.proxy_standing import Ended

KEY = "Tenant-7-shapeless-Key"
TOKEN = "a-token-of-enough-length"


def chat(text, system="Be kind.", **more):
    return {
        "model": "m",
        "messages": [{"role": "system", "content": system}, {"role": "user", "content": text}],
        **more,
    }


def post(base, body, **options):
    return http_post(f"{base}/chat/completions", json=body, **options)


def test_the_command_applies_the_optimised_variant_streams_and_stores_nothing(server):
    Path("variant.yaml").write_text(variant_yaml(Variant(replace=[Replacement("kind", "간결")])), encoding="utf-8")
    first_seen = threading.Event()
    server.script = lambda _: Answer("one two three", between_chunks=lambda: first_seen.wait(60) or 1 / 0)
    process = start("proxy", f"{server.url}/v1", "--variants", "variant.yaml", "--port", "0")
    try:
        client = openai.OpenAI(base_url=re.search(r"http\S+", process.stderr.readline())[0], api_key=KEY)
        pieces = []
        for chunk in client.chat.completions.create(**chat("hi"), stream=True):
            first_seen.set()
            pieces += [choice.delta.content or "" for choice in chunk.choices]
    finally:
        process.send_signal(signal.SIGTERM)
        done = finish(process)
    assert "".join(pieces) == "one two three"
    assert (server.requests[0].system, server.requests[0].headers["authorization"]) == ("Be 간결.", f"Bearer {KEY}")
    assert (done.code, done.stdout.strip()) == (0, "`optimized` changed 1 of 1 model call."), done
    assert [path.name for path in Path().iterdir()] == ["variant.yaml"]


def test_a_canary_gets_its_share_and_a_conversation_stays_on_one_side(server):
    write({"v.yaml": {"variants": {"new": {"system": "Be new."}, "dud": {"replace": [{"old": "zzz", "new": ""}]}}}})
    options = {"variants": "v.yaml", "variant": "dud", "canary": "new", "canary_share": 0.5, "port": 0}
    with (
        running(evaltap.serve_proxy, f"{server.url}/v1", **options) as live,
        httpx.Client(timeout=None, verify=False) as client,
    ):
        for _ in range(80):
            body = chat("the same question")
            client.post(f"{live.ready}/chat/completions", json=body)
            body["messages"] += [{"role": "assistant", "content": "a"}, {"role": "user", "content": "and?"}]
            client.post(f"{live.ready}/chat/completions", json=body)
    systems = [request.system for request in server.requests]
    assert systems[::2] == systems[1::2] and 15 < systems[::2].count("Be new.") < 65
    rest, canary = live.result
    assert (rest.changed, canary.changed) == (0, systems.count("Be new."))
    assert '`dud`: The variant replaces "zzz"' in live.notices[0]


@pytest.fixture
def halved(server):
    """A proxy that sends half of the traffic to another model."""
    write({"v.yaml": {"variants": {"new": {"model": "new"}}}})
    options = {"variants": "v.yaml", "canary": "new", "canary_share": 0.5, "port": 0}
    with running(evaltap.serve_proxy, f"{server.url}/v1", **options) as live:
        yield live.ready


def test_conversations_that_begin_alike_and_overlap_each_stay_on_their_side(server, halved):
    server.script = lambda _: f"reply {len(server.requests)}"
    with httpx.Client(base_url=halved, timeout=None, verify=False) as client:
        replies = [client.post("/chat/completions", json=chat("hi")).json()["choices"][0]["message"] for _ in range(30)]
        for reply in replies:
            body = chat("hi")
            body["messages"] += [reply, {"role": "user", "content": "and?"}]
            client.post("/chat/completions", json=body)
    models = [request.model for request in server.requests]
    assert models[:30] == models[30:] and set(models) == {"m", "new"}


@pytest.mark.parametrize("way", ["previous", "previous, in mid-stream", "conversation"])
def test_a_conversation_that_the_server_holds_stays_on_one_side(server, halved, way):
    went_on = threading.Event()
    server.script = lambda _: Answer("a", between_chunks=went_on.wait)
    with httpx.Client(base_url=halved, timeout=None, verify=False) as client:

        def ask(**more):
            return client.post("/responses", json={"model": "m", "input": "hi", **more}).json()["id"]

        for number in range(30):
            if way == "conversation":
                ask(conversation=f"conv_{number}")
                ask(conversation={"id": f"conv_{number}"})
                ask(conversation=f"conv_{number}")
            elif way == "previous":
                ask(previous_response_id=ask(previous_response_id=ask()))
            else:
                with client.stream("POST", "/responses", json={"model": "m", "input": "hi", "stream": True}) as stream:
                    events = stream.iter_lines()
                    first = next(found[0] for line in events if (found := re.search(r"resp_\d+", line)))
                    ask(previous_response_id=ask(previous_response_id=first))
    went_on.set()
    models = [request.model for request in server.requests]
    assert models[::3] == models[1::3] == models[2::3] and set(models) == {"m", "new"}


def test_a_reply_too_large_to_watch_still_reaches_the_app_whole(server, halved, monkeypatch):
    monkeypatch.setattr("evaltap.tap.proxy_relay.MAX_BODY_BYTES", 1000)
    server.script = lambda _: Answer(raw="x" * 3_000_000)
    assert len(post(halved, chat("hi")).content) == 3_000_000


def test_other_addresses_need_a_token_which_is_then_asked_for_and_not_passed_on(server, monkeypatch):
    with pytest.raises(evaltap.InputError, match="needs a token"):
        token_for("0.0.0.0")
    with running(evaltap.serve_proxy, server.url, port=0) as live:
        assert post(live.ready, chat("hi"), headers={"host": "shop.example"}).status_code == 403
        for origin in ("https://shop.example", "null"):
            assert post(live.ready, chat("hi"), headers={"origin": origin}).status_code == 403
    monkeypatch.setenv("EVALTAP_TOKEN", TOKEN)
    monkeypatch.setattr("evaltap.tap.proxy_server.MAX_BODY_BYTES", 1000)
    with running(evaltap.serve_proxy, f"{server.url}/v1", port=0) as live:
        bare, base = live.ready.replace("/$EVALTAP_TOKEN", ""), live.ready.replace("$EVALTAP_TOKEN", TOKEN)
        replies = [post(bare, chat("hi")), post(base, chat("x" * 2000)), post(base, chat("hi"))]
        replies.append(post(bare, chat("hi"), headers={"x-evaltap-token": TOKEN}))
    assert [reply.status_code for reply in replies] == [401, 413, 200, 200]
    assert [each.path for each in server.requests] == ["/v1/chat/completions"] * 2
    assert "x-evaltap-token" not in server.requests[1].headers


def test_an_agents_calls_are_one_trace_even_when_agents_interleave(server):
    def script(request):
        if request.tool_results:
            return f"done with {request.tool_results[0]}"
        return Answer(tool_calls=[("refund" if request.user == "q0" else "search", {"for": request.user})])

    server.script = script
    write({"mine.py": "def own(inputs, answer, trace): return inputs['question'] in answer and len(trace.calls) == 2"})
    write_suite([{"forbidden_tools": ["refund"]}, {"python": "mine.py:own"}])
    with monitoring(upstream=f"{server.url}/v1") as live:
        bodies = [chat(f"q{n}") for n in range(5)]
        for body in bodies:
            message = post(live.ready["proxy"], body).json()["choices"][0]["message"]
            result = {"role": "tool", "tool_call_id": message["tool_calls"][0]["id"]}
            body["messages"] += [message, result | {"content": body["messages"][1]["content"]}]
        for body in reversed(bodies[:4]):
            post(live.ready["proxy"], body)
    status = live.result
    assert (status.traces, status.checks["own"].passed, status.checks["forbidden_tools"].failed) == (4, 4, 1)
    assert status.skipped == {"traces unfinished when the monitor stopped": 1}
    assert evaltap.cases_from_traffic("suite.yaml")[0].inputs == {"question": "q0"}


def test_a_header_joins_calls_a_retry_is_no_error_and_an_echoed_key_is_not_stored(server):
    answers = {
        "not a trace": ["x"],
        "plan": ["sorry"],
        "write": ["Fine."],
        "busy": ["Fine.", Answer(status=429, headers={"retry-after-ms": "1"})],
    }
    server.script = lambda request: answers.get(request.user, [Answer(f"Bad key {KEY}", status=401)]).pop()
    write_suite()
    with monitoring(upstream=f"{server.url}/v1") as live:
        client = openai.OpenAI(base_url=live.ready["proxy"], api_key=KEY)
        for text in ("plan", "write"):
            client.chat.completions.create(**chat(text), extra_headers={"x-evaltap-trace": "one"})
        assert list(client.chat.completions.create(**chat("busy"), stream=True))
        with pytest.raises(openai.AuthenticationError, match=KEY):
            client.chat.completions.create(**chat("other"))
        client.embeddings.create(model="e", input="not a trace")
    traffic = live.result.traffic
    assert (traffic.traces, traffic.passed, traffic.errors) == (3, 2, 1)
    assert b"Bad key [redacted:" in stored_bytes() and b"shapeless" not in stored_bytes()


def test_a_prompts_inputs_are_read_back_and_the_canary_is_kept_apart(server):
    server.script = lambda request: "sorry" if request.system == "Be new." else "Here."
    prompt = {"prompt": {"user": "Facts: {{ facts }}\nQ: {{ question }}\nA:"}, "model": {"name": "ollama/m"}}
    cases, variants = [{"facts": "a", "question": "b"}], {"new": {"system": "Be new."}}
    write_suite([NO_APOLOGY, {"not_contains": "{{ facts }}"}], cases, target=prompt, variants=variants)
    with (
        monitoring(upstream=f"{server.url}/v1", canary="new", canary_share=0.5) as live,
        httpx.Client(timeout=None, verify=False) as client,
    ):
        for n in range(60):
            body, headers = chat("Facts: 비\nQ: 날씨?\nA:"), {"x-evaltap-trace": str(n)}
            client.post(f"{live.ready['proxy']}/chat/completions", json=body, headers=headers)
    status = live.result
    assert (status.traffic.pass_rate, status.canary.traffic.pass_rate, status.left_out) == (1, 0, {})
    [case] = evaltap.cases_from_traffic("suite.yaml")
    assert (case.inputs, case.metadata["origin"]["canary"]) == ({"facts": "비", "question": "날씨?"}, "new")


def test_the_app_is_served_while_a_check_hangs_and_what_was_dropped_is_counted(server, monkeypatch):
    monkeypatch.setattr("evaltap.monitor.watcher._MAX_WAITING", 3)
    monkeypatch.setattr("evaltap.monitor.service._PARTING_SECONDS", 0.1)
    write({"mine.py": "import time\ndef slow(answer): time.sleep(600)"})
    write_suite([{"python": "mine.py:slow"}], timeout=600)
    with monitoring(upstream=f"{server.url}/v1") as live, ThreadPoolExecutor(4) as threads:
        replies = threads.map(lambda n: post(live.ready["proxy"], chat(str(n))), range(10))
        assert [reply.status_code for reply in replies] == [200] * 10
    assert (live.result.traces, live.result.scored, live.result.exit_code) == (10, 0, 3)
    assert list(live.result.skipped.values()) == [7, 3]
    assert "Scoring is slower than the traffic" in live.notices[0]


def test_the_app_is_served_while_the_store_fails_and_storing_goes_on_after(server):
    write_suite()
    with monitoring(upstream=f"{server.url}/v1") as live:
        with pytest.raises(evaltap.InputError, match="being monitored by another process"):
            evaltap.monitor_suite("suite.yaml")
        database = sqlite3.connect(".evaltap/traffic.db", timeout=60, isolation_level=None)
        database.execute("CREATE TRIGGER full BEFORE INSERT ON traces BEGIN SELECT RAISE(ABORT, 'disk is full'); END")
        assert post(live.ready["proxy"], chat("lost")).status_code == 200
        wait_for(lambda: any("disk is full" in notice for notice in live.notices))
        database.execute("DROP TRIGGER full")
        database.close()
        post(live.ready["proxy"], chat("kept"))
        wait_for(lambda: counted_so_far() == 2)
    assert (live.result.traffic.traces, list(live.result.skipped.values()), live.result.exit_code) == (1, [1], 3)


def test_the_proxys_queue_is_bounded_and_counts_what_it_drops():
    outbox, call = Outbox(max_bytes=5_000), Ended("openai-chat", "", b"x" * 1_000, 0)
    for _ in range(2):
        for _ in range(10):
            outbox.put(call)
        report = outbox.report()
        assert (len(report.events), report.dropped, outbox.report()) == (3, 7, None)


def test_other_formats_are_grouped_and_a_tools_arguments_may_be_the_answer(server):
    server.script = lambda request: Answer(
        tool_calls=[("reply", {"city": "부산"}) if request.tool_results else ("map", {})]
    )
    checks = [{"equals": "부산", "path": "city"}, {"tool_calls": ["map", "reply"]}]
    write_suite(checks, monitor={"answer_tool": "reply"})
    with monitoring(upstream=server.url) as live:
        responses = openai.OpenAI(base_url=f"{live.ready['proxy']}/v1", api_key=KEY).responses
        first = responses.create(model="m", input="Where?")
        result = {"type": "function_call_output", "call_id": first.output[-1].call_id, "output": "south"}
        responses.create(model="m", previous_response_id=first.id, input=[result])

        messages = anthropic.Anthropic(base_url=live.ready["proxy"], api_key=KEY).messages
        turns = [{"role": "user", "content": "Where?"}]
        asked = messages.create(model="m", max_tokens=9, messages=turns).content
        result = {"type": "tool_result", "tool_use_id": asked[-1].id, "content": "south"}
        turns += [{"role": "assistant", "content": asked}, {"role": "user", "content": [result]}]
        messages.create(model="m", max_tokens=9, messages=turns)
    assert (live.result.traces, live.result.checks["tool_calls"].passed, live.result.traffic.passed) == (2, 2, 2)


def test_a_proxy_that_dies_comes_back_on_its_port(server, monkeypatch):
    started, start_process = [], asyncio.create_subprocess_exec

    async def note(*arguments, **options):
        started.append(await start_process(*arguments, **options))
        return started[-1]

    def is_served():
        try:
            return post(live.ready["proxy"], chat("hi")).status_code == 200
        except httpx.TransportError:
            return False

    monkeypatch.setattr(asyncio, "create_subprocess_exec", note)
    write_suite()
    with monitoring(upstream=f"{server.url}/v1") as live:
        os.kill(started[-1].pid, signal.SIGKILL)
        wait_for(lambda: live.notices and is_served())
    assert (live.result.traces, live.result.skipped) == (1, {"restarts of the proxy": 1})
