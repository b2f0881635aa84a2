"""Every HTTP library behaves under the hook as it does without it."""

import asyncio
import gc
import gzip
import json
import os
import subprocess
import sys
import textwrap
import threading
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import partial

import aiohttp
import httpx
import httpx2
import pytest
import requests
from scripted_server import Answer, ScriptedServer

from evaltap import Unavailable, evaluate

HEADERS = {"Content-Type": "application/json"}


# Each client posts a body, tells `seen` of each piece of the reply, and returns the status and the content type.


def with_httpx(library, url, body, seen):
    with library.Client(verify=False, follow_redirects=True) as client:
        with client.stream("POST", url, content=body, headers=HEADERS) as response:
            for chunk in response.iter_bytes():
                seen(chunk)
        assert response.elapsed.total_seconds() >= 0
        return response.status_code, response.headers["content-type"]


async def with_async_httpx(library, url, body, seen):
    async with library.AsyncClient(verify=False, follow_redirects=True) as client:
        async with client.stream("POST", url, content=body, headers=HEADERS) as response:
            async for chunk in response.aiter_bytes():
                seen(chunk)
        return response.status_code, response.headers["content-type"]


def with_requests(url, body, seen):
    with requests.post(url, data=body, headers=HEADERS, stream=True) as response:
        for chunk in response.iter_content(None):
            seen(chunk)
        return response.status_code, response.headers["content-type"]


async def with_aiohttp(url, body, seen):
    async with aiohttp.ClientSession() as session, session.post(url, data=body, headers=HEADERS) as response:
        async for line in response.content:
            seen(line)
        return response.status, response.headers["content-type"]


def with_urllib(url, body, seen):
    try:
        response = urllib.request.urlopen(urllib.request.Request(url, body, HEADERS))
    except urllib.error.HTTPError as error:
        response = error
    with response:
        if response.headers["content-encoding"]:
            seen(gzip.decompress(response.read()))
        for line in response:
            seen(line)
        return response.status, response.headers["content-type"]


@contextmanager
def _dspy_transport(name, url, body):
    from dspy._vendor.lm15 import transports

    yield getattr(transports, name)(), transports.TransportRequest("POST", url, list(HEADERS.items()), body)


def with_dspy(url, body, seen):
    with _dspy_transport("StdlibTransport", url, body) as (transport, request), transport.stream(request) as response:
        for chunk in response:
            seen(chunk)
    transport.close()
    return response.status, response.header("content-type")


async def with_async_dspy(url, body, seen):
    with _dspy_transport("StdlibAsyncTransport", url, body) as (transport, request):
        async with transport.stream(request) as response:
            async for chunk in response:
                seen(chunk)
    await transport.aclose()
    return response.status, response.header("content-type")


CLIENTS = {
    "httpx": partial(with_httpx, httpx),
    "httpx2": partial(with_httpx, httpx2),
    "async httpx": partial(with_async_httpx, httpx),
    "async httpx2": partial(with_async_httpx, httpx2),
    "requests": with_requests,
    "aiohttp": with_aiohttp,
    "urllib": with_urllib,
    "dspy": with_dspy,
    "async dspy": with_async_dspy,
}
every_client = pytest.mark.parametrize("client", CLIENTS)


def chat(text="안녕", stream=False):
    return {"model": "m", "messages": [{"role": "user", "content": text}], "stream": stream}


def post(client, url, request, on_chunk=lambda: None):
    chunks = []
    head = CLIENTS[client](url, json.dumps(request).encode(), lambda chunk: (chunks.append(chunk), on_chunk()))
    status, content_type = asyncio.run(head) if asyncio.iscoroutine(head) else head
    return {"status": status, "type": content_type, "body": b"".join(chunks).decode()}


def ask(server, text="안녕"):
    return requests.post(f"{server.url}/api/chat", json=chat(text)).json()["message"]["content"]


def run(app, cases=1, **options):
    return evaluate(app, [{"id": f"c{n}", "n": n} for n in range(cases)], [lambda outputs: True], **options)


def trace_of(app, **options):
    [execution] = run(app, **options).executions()
    return execution.trace


@every_client
@pytest.mark.parametrize("stream", [False, True])
def test_the_app_gets_the_same_bytes_live_held_and_replayed(client, stream, server):
    def app(n):
        return post(client, f"{server.url}/api/chat", chat(stream=stream))

    expected = app(0)
    for options in ({}, {"high_stakes": ["refund"]}, {"offline": True}):
        trace = trace_of(app, **options)
        assert (trace.output, trace.error, [call.reply.text for call in trace.calls]) == (expected, None, ["안녕"])
    assert [request.raw for request in server.requests] == [server.requests[0].raw] * 3


@every_client
def test_an_http_error_reaches_the_app_and_is_not_kept(client, server):
    server.script = lambda _: Answer("slow down", status=429)

    def app(n):
        return post(client, f"{server.url}/api/chat", chat())

    trace = trace_of(app)
    assert trace.output == app(0)
    assert [(call.status, "slow down" in call.reply.error) for call in trace.calls] == [(429, True)]
    assert trace_of(app, replay=True).calls[0].replayed is False


@every_client
def test_a_stream_passes_live(client, server):
    arrived, waits = threading.Event(), []
    server.script = lambda _: Answer("one two three", between_chunks=lambda: waits.append(arrived.wait(5)))
    trace = trace_of(lambda n: post(client, f"{server.url}/api/chat", chat(stream=True), arrived.set))
    assert waits == [True] * 3
    assert trace.calls[0].reply.text == "one two three"


@every_client
def test_a_compressed_reply_is_read_and_replayed(client, server):
    reply = json.dumps({"message": {"role": "assistant", "content": "압축"}, "done": True})
    server.script = lambda _: Answer(raw=gzip.compress(reply.encode()), headers={"Content-Encoding": "gzip"})
    for options in ({}, {"high_stakes": ["refund"]}, {"offline": True}):
        trace = trace_of(lambda n: post(client, f"{server.url}/api/chat", chat()), **options)
        assert (trace.output["body"], trace.calls[0].reply.text) == (reply, "압축")


@every_client
def test_a_rewritten_request_has_its_own_length_and_url(client, server):
    request = {"contents": [{"role": "user", "parts": [{"text": "hi"}]}]}
    url = f"{server.url}/v1beta/models/small:generateContent?alt=json"
    trace = trace_of(lambda n: post(client, url, request), variant={"model": "large", "append_user": "짧게 답해."})
    [sent] = server.requests
    assert (sent.path, sent.user) == ("/v1beta/models/large:generateContent?alt=json", "hi\n\n짧게 답해.")
    assert (sent.headers["content-type"], trace.calls[0].model) == ("application/json", "large")


@every_client
def test_a_high_stakes_stream_shows_the_app_nothing(client, server):
    server.script = lambda _: Answer("Refunding now", tool_calls=[("refund", {"won": 30000})])
    trace = trace_of(lambda n: post(client, f"{server.url}/api/chat", chat(stream=True)), high_stakes=["refund"])
    assert trace.output["status"] == 400
    assert "Refunding" not in trace.output["body"] and "30000" not in trace.output["body"]
    assert trace.error == "Stopped for review: the model called the high-stakes tool `refund`."


@every_client
def test_a_server_that_is_down_stops_the_run(client):
    with ScriptedServer() as server:
        pass
    with pytest.raises(Unavailable, match=f"Cannot reach {server.url}: connection refused. "):
        run(lambda n: post(client, f"{server.url}/api/chat", chat()), cases=20)


@every_client
@pytest.mark.parametrize("high_stakes", [[], ["refund"]])
def test_a_connection_that_breaks_is_an_error_even_if_the_app_hides_it(client, high_stakes, server):
    def hang_up():
        raise ConnectionResetError

    def app(n):
        with suppress(Exception):
            post(client, f"{server.url}/api/chat", chat(stream=True))
        return "fine"

    server.script = lambda _: Answer("one two three", between_chunks=hang_up)
    assert trace_of(app, high_stakes=high_stakes).error.startswith("The model's reply was broken")


@pytest.mark.parametrize("client", ["httpx", "async httpx2", "requests", "aiohttp"])
def test_a_redirected_call_is_one_call_rewritten_once(client, server):
    moved = Answer(status=307, headers={"Location": "/new/api/chat"})
    server.script = lambda request: request.user if request.path.startswith("/new") else moved
    trace = trace_of(lambda n: post(client, f"{server.url}/api/chat", chat("hi")), variant={"append_user": "Brief."})
    assert [(call.status, call.reply.text) for call in trace.calls] == [(200, "hi\n\nBrief.")]


def test_an_auth_flow_is_one_call_and_its_key_is_masked(server):
    class Challenge(httpx.Auth):
        def auth_flow(self, request):
            yield request
            request.headers["Authorization"] = "Bearer flow-0123456789"
            yield request

    server.script = lambda request: request.headers["authorization"] or Answer(status=401)
    trace = trace_of(lambda n: httpx.post(f"{server.url}/api/chat", json=chat(), auth=Challenge()).text)
    assert [call.status for call in trace.calls] == [200]
    assert "Bearer [redacted:" in trace.output


def test_a_reply_that_the_apps_event_hook_reads_or_raises_on(server):
    client = httpx.Client(event_hooks={"response": [httpx.Response.read, httpx.Response.raise_for_status]})
    assert trace_of(lambda n: client.post(f"{server.url}/api/chat", json=chat()).text).calls[0].reply.text == "안녕"
    server.script = lambda _: Answer(status=500)
    assert "HTTPStatusError" in trace_of(lambda n: client.post(f"{server.url}/api/chat", json=chat()).text).error


def test_the_model_calls_of_a_service_in_this_process_are_the_ones_seen(server):
    def service(environment, start_response):
        start_response("200 OK", [])
        return [ask(server, "inner").encode()]

    client = httpx.Client(transport=httpx.WSGITransport(service), base_url="http://app")
    trace = trace_of(lambda n: client.post("/v1/chat/completions", json=chat("outer")).text)
    assert [call.reply.text for call in trace.calls] == ["inner"]


def test_request_bodies_that_are_iterators(server):
    url, body = f"{server.url}/api/chat", json.dumps(chat()).encode()

    def app(n):
        httpx.post(url, content=iter([body[:9], body[9:]]))
        requests.post(url, data=iter([body[:9], body[9:]]))
        urllib.request.urlopen(url, iter([body[:9], body[9:]])).read()
        return "done"

    assert [call.reply.text for call in trace_of(app).calls] == ["안녕"] * 3
    assert [call.reply.text for call in trace_of(app, variant={"append_user": "!"}).calls] == ["안녕\n\n!"] * 3


def test_aiohttp_sessions_keep_their_settings(server):
    @asynccontextmanager
    async def posting():
        async with aiohttp.ClientSession(server.url, headers={"X-Team": "a"}, raise_for_status=True) as session:
            yield partial(session.post, params={"key": "query-0123456789"})

    async def app(n):
        async with posting() as send:
            request = {"contents": [{"role": "user", "parts": [{"text": "hi"}]}]}
            return await (await send("/models/a:generateContent", json=request)).json()

    server.script = lambda request: f"{request.path} {request.headers['x-team']}"
    for options in ({}, {"offline": True}):
        [call] = trace_of(app, variant={"model": "b"}, **options).calls
        assert call.reply.text.startswith("/models/b:generateContent?key=[redacted:") and call.reply.text[-1] == "a"
    server.script = lambda _: Answer("overloaded", status=503)
    trace = trace_of(app)
    assert "ClientResponseError" in trace.error and "overloaded" in trace.calls[0].reply.error


def test_a_stream_that_the_app_leaves_open_at_its_final_event_is_kept(server):
    left_open = []

    def app(n):
        left_open.append(requests.post(f"{server.url}/v1/chat/completions", json=chat(stream=True), stream=True))
        left_open.append(lines := left_open[-1].iter_lines())
        return len(list(iter(partial(next, lines), b"data: [DONE]")))

    live, replayed = trace_of(app), trace_of(app, offline=True)
    assert (live.flags, replayed.error, replayed.output) == ([], None, live.output)


@every_client
def test_other_traffic_is_left_alone_even_offline(client, server):
    def app(n):
        ask(server)
        return [post(client, server.url + path, {"text": "hi"})["status"] for path in ("/search", "/rooms/1/chat")]

    run(app)
    results = run(app, offline=True)
    [execution] = results.executions()
    assert (execution.trace.output, len(execution.trace.calls), results.run.unknown_calls) == ([200, 200], 1, {})


def test_a_form_sent_to_a_route_like_a_models_is_left_alone(server):
    def app(n):
        return ask(server), requests.post(f"{server.url}/v3/mail/messages", data={"to": "a@example.com"}).status_code

    trace = trace_of(app, high_stakes=["refund"])
    assert (trace.output, trace.flags) == (["안녕", 200], [])


def test_the_calls_of_checks_are_not_the_apps(server):
    def judge(answer):
        with ThreadPoolExecutor(1) as pool:
            return ask(server, "direct") + pool.submit(ask, server, "pooled").result() == "directpooled"

    results = evaluate(lambda n: ask(server), [{"n": 1}], [judge], variant={"append_user": "!"})
    assert (results.pass_rate, results.summary.calls.live, results.run.stray_calls) == (1, 1, {})


def test_a_shared_pool_thread_serves_each_case_in_turn(server):
    with ThreadPoolExecutor(1) as pool:
        results = run(lambda n: pool.submit(ask, server, str(n)).result(), cases=8, max_concurrency=8)
    assert [[call.reply.text for call in e.trace.calls] for e in results.executions()] == [[str(n)] for n in range(8)]


def in_a_thread(function):
    outcome = []
    thread = threading.Thread(target=lambda: outcome.append(function()))
    thread.start()
    thread.join()
    return outcome[0]


def test_a_call_from_a_thread_that_the_app_started_belongs_to_no_case(server):
    def app(n):
        return ask(server), in_a_thread(lambda: post("httpx", f"{server.url}/api/chat", chat("stray"))["status"])

    for options, status in (({}, 200), ({"offline": True}, 400)):
        results = run(app, **options)
        [execution] = results.executions()
        assert execution.trace.output == ["안녕", status]
        assert [call.reply.text for call in execution.trace.calls] == ["안녕"]
        assert results.run.stray_calls == {f"{server.url}/api/chat": 1}


def test_a_timed_out_case_makes_no_more_calls_even_after_the_run(server):
    run_is_over, futures = threading.Event(), []

    def late():
        run_is_over.wait()
        return post("httpx", f"{server.url}/api/chat", chat())

    def app(n):
        futures.append(pool.submit(late))
        run_is_over.wait()

    with ThreadPoolExecutor(1) as pool:
        assert trace_of(app, timeout=0.05).error.startswith("Timed out")
        run_is_over.set()
        assert "may make no more model calls" in futures[0].result()["body"]
    assert server.requests == []
    assert ask(server) == "안녕"


def test_an_app_that_swallows_its_time_limit_makes_no_more_calls(server):
    def app(n):
        with suppress(BaseException):
            threading.Event().wait()
        return ask(server)

    assert trace_of(app, timeout=0.05).error.startswith("Timed out")
    assert server.requests == []


def test_everything_is_put_back(server):
    def state():
        methods = (httpx.Client.send, httpx2.AsyncClient.send, requests.Session.send, aiohttp.ClientSession._request)
        return *methods, urllib.request.OpenerDirector.open, ThreadPoolExecutor.submit, list(sys.meta_path)

    def interrupted(n):
        during.extend(state())
        raise KeyboardInterrupt

    gc.collect()  # The scopes of cases that timed out in other tests.
    run(lambda n: "")
    before, during = state(), []
    assert not hasattr(httpx.Client.send, "__wrapped__")
    with pytest.raises(KeyboardInterrupt):
        run(interrupted)
    assert all(old != new for old, new in zip(before, during, strict=True))
    assert state() == before


def test_a_run_inside_a_case_keeps_its_calls_and_its_variant(server):
    def app(n):
        inner = trace_of(lambda n: ask(server, "inner"), variant={"append_user": "2"})
        return [call.reply.text for call in inner.calls], ask(server, "outer")

    trace = trace_of(app, variant={"append_user": "1"})
    assert trace.output == [["inner\n\n2"], "outer\n\n1"]
    assert len(trace.calls) == 1


def test_two_runs_at_once_stay_apart(server):
    both = threading.Barrier(2, timeout=10)

    def app(n):
        both.wait()
        said = ask(server, "own"), in_a_thread(lambda: ask(server, "stray"))
        both.wait()
        return said

    with ThreadPoolExecutor(2) as pool:
        traces = list(pool.map(lambda name: trace_of(app, variant={"append_user": name}), "AB"))
    assert [trace.output for trace in traces] == [["own\n\nA", "stray"], ["own\n\nB", "stray"]]
    assert [len(trace.calls) for trace in traces] == [1, 1]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded")
def test_a_forked_child_is_left_alone(server):
    def app(n):
        if (child := os.fork()) == 0:
            try:
                ask(server, "child")
            finally:
                os._exit(0)
        os.waitpid(child, 0)
        return ask(server, "parent")

    assert len(trace_of(app, variant={"append_user": "!"}).calls) == 1
    assert [request.user for request in server.requests] == ["child", "parent\n\n!"]


def test_only_the_apps_libraries_are_imported_and_a_late_import_is_caught(server):
    program = f"""
        import sys
        from evaltap import evaluate

        def app(n):
            import requests
            return requests.post("{server.url}/api/chat", json={chat("hi")}).text

        results = evaluate(app, [{{"n": 1}}], [lambda outputs: True], offline=len(sys.argv) > 1)
        loaded = {{"httpx", "httpx2", "aiohttp", "dspy", "litellm", "langchain_core"}} & set(sys.modules)
        print(results.summary.calls.replayed, loaded, type(sys.modules["requests.sessions"].__loader__).__name__)
    """
    for arguments in ([], ["offline"]):
        done = subprocess.run([sys.executable, "-c", textwrap.dedent(program), *arguments], capture_output=True)
    assert done.stdout.split() == [b"1", b"set()", b"SourceFileLoader"], done.stderr
