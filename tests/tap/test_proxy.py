"""The proxy, between a real client and a real server."""

import asyncio
import gzip
import json
import threading
from contextlib import asynccontextmanager
from types import SimpleNamespace

import aiohttp
import pytest
from running_apps import free_port
from scripted_server import Answer
from yarl import URL

from evaltap.core.clock import Clock
from evaltap.core.errors import InputError
from evaltap.store import Store
from evaltap.tap import Scope, Tap
from evaltap.tap.http import Http
from evaltap.tap.proxy import Proxy
from evaltap.tap.proxy_upstreams import app_environment, find_upstreams
from evaltap.tap.replay import Replay

CHAT = {"model": "m", "messages": [{"role": "user", "content": "안녕 hello there"}]}
STREAM = CHAT | {"stream": True}
WHOLE = json.dumps({"choices": [{"message": {"role": "assistant", "content": "가" * 500}, "finish_reason": "stop"}]})
EVENT = b'data: {"choices": [{"index": 0, "delta": {"content": "half"}}]}\n\n'
STREAM_HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
HALF_A_STREAM = STREAM_HEAD + b"%x\r\n%s\r\n" % (len(EVENT), EVENT)


@pytest.fixture
def anyio_backend():
    return "asyncio"


pytestmark = pytest.mark.anyio


@asynccontextmanager
async def tapped(origin, mode="live", high_stakes=(), sandboxed=False):
    with Store() as store:
        tap, http = Tap(store, Replay(store.replies, "run", mode), None, high_stakes), Http()
        names = {"OPENAI_BASE_URL": f"{origin}/v1", "OLLAMA_HOST": origin}
        names |= {"ANTHROPIC_BASE_URL": origin, "GOOGLE_GEMINI_BASE_URL": origin}
        proxy = Proxy(tap, http, find_upstreams(names, {}), sandboxed=sandboxed)
        await proxy.start()
        scope = Scope("case", 0, Clock(60))
        lane = proxy.open_lane(lambda _: scope)
        variables = proxy.environment(lane)
        base = variables["OPENAI_BASE_URL"]
        try:
            async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=10)) as client:
                yield SimpleNamespace(**locals(), chat=f"{base}/chat/completions")
        finally:
            await proxy.close()
            await http.close()


@asynccontextmanager
async def raw_server(reply, *, then_close):
    """Sends these bytes, and tells when the request has come and when its sender has hung up."""
    asked, left = asyncio.Event(), asyncio.Event()

    async def serve(reader, writer):
        await reader.readuntil(b"}]")
        asked.set()
        writer.write(reply)
        if not then_close:
            await reader.read()
            left.set()
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as listener:
        yield f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}", asked, left


@pytest.mark.parametrize("status", [200, 400, 429, 503])
async def test_both_sides_see_the_same_bytes_status_and_headers(server, status):
    server.script = lambda _: Answer(raw=WHOLE, status=status, headers={"retry-after": "7", "x-request-id": "r1"})
    sent = json.dumps(CHAT, indent=3).encode()
    async with tapped(server.url) as t:
        reply = await t.client.post(URL(f"{t.chat}?a=b%2Fc", encoded=True), data=sent, headers={"x-own": "1"})
        assert (reply.status, await reply.text()) == (status, WHOLE)
    assert (reply.headers["retry-after"], reply.headers["x-request-id"]) == ("7", "r1")
    [request] = server.requests
    assert (request.raw, request.path, request.headers["x-own"]) == (sent, "/v1/chat/completions?a=b%2Fc", "1")
    assert request.headers["host"] == server.url.removeprefix("http://")
    assert [call.status for call in t.scope.calls] == [status]


async def test_a_stream_reaches_the_app_before_it_ends(server):
    first_arrived, waits = threading.Event(), []
    server.script = lambda request: Answer(request.user, between_chunks=lambda: waits.append(first_arrived.wait(5)))
    async with tapped(server.url) as t:
        reply = await t.client.post(t.chat, json=STREAM)
        await reply.content.readany()
        first_arrived.set()
        assert (await reply.read()).endswith(b"[DONE]\n\n")
    assert waits and all(waits)
    assert t.scope.calls[0].reply.text == "안녕 hello there"


async def test_compressed_requests_and_replies_are_read(server):
    server.script = lambda _: Answer(raw=gzip.compress(WHOLE.encode()), headers={"content-encoding": "gzip"})
    async with tapped(server.url) as t:
        reply = await t.client.post(t.chat, json=CHAT, compress="gzip")
        assert await reply.text() == WHOLE
    assert server.requests[0].body == CHAT
    assert t.scope.calls[0].reply.text == "가" * 500


@pytest.mark.parametrize(("tool", "status"), [("refund", 400), ("search", 200)])
async def test_a_held_stream_is_given_only_if_it_is_safe(server, tool, status):
    server.script = lambda _: Answer(tool_calls=[(tool, {"order": "A-17"})])
    async with tapped(server.url, high_stakes=["refund"]) as t:
        reply = await t.client.post(t.chat, json=STREAM)
        assert (reply.status, b"tool_calls" in await reply.read()) == (status, status == 200)


async def test_big_bodies_pass_and_those_over_the_limit_are_errors(server, monkeypatch):
    big = {"model": "m", "messages": [{"role": "user", "content": "x" * 3_000_000}]}
    async with tapped(server.url) as t:
        reply = await t.client.post(t.chat, json=big, expect100=True)
        assert len((await reply.json())["choices"][0]["message"]["content"]) == 3_000_000
        monkeypatch.setattr("evaltap.tap.proxy_server.MAX_BODY_BYTES", 1000)
        for chunked in (None, True):
            assert (await t.client.post(t.chat, json={"a": "x" * 2000}, chunked=chunked)).status == 413
        assert "over the limit" in t.scope.faults.pop("proxy")
        for module in ("proxy_relay", "tap"):
            monkeypatch.setattr(f"evaltap.tap.{module}.MAX_BODY_BYTES", 1000)
        server.script = lambda _: "y" * 3_000_000
        with pytest.raises(aiohttp.ClientError):
            await (await t.client.post(t.chat, json=CHAT)).read()
    assert "over the limit" in t.scope.calls[-1].reply.error
    assert len(server.requests) == 2


async def test_only_a_known_lane_and_upstream_are_served(server):
    async with tapped(server.url) as t:
        root, host = f"http://127.0.0.1:{t.proxy.port}", server.url.removeprefix("http://")
        for path in ("openai/v1", f"{'0' * 32}/openai/v1", f"{t.lane}/{host}/v1", f"{t.lane}/{server.url}/v1"):
            assert (await t.client.post(f"{root}/{path}/chat/completions", json=CHAT)).status == 404
        assert (await t.client.post(f"{server.url}/v1/chat/completions", json=CHAT, proxy=root)).status == 404
        t.proxy.close_lane(t.lane)
        assert (await t.client.post(t.chat, json=CHAT)).status == 404
    assert not server.requests


@pytest.mark.parametrize(
    ("options", "statuses"),
    [({}, [200, 200, 200]), ({"sandboxed": True}, [200, 400, 400]), ({"mode": "offline"}, [400, 400, 400])],
)
async def test_requests_that_are_no_model_calls(server, options, statuses):
    async with tapped(server.url, **options) as t:
        listing = await t.client.get(f"{t.base}/models")
        pull = await t.client.post(f"{t.variables['OLLAMA_HOST']}/api/pull", json={"model": "m"})
        detour = await t.client.post(URL(f"{t.base}/files/%2E%2E/api/show/../x", encoded=True), json={})
    assert [listing.status, pull.status, detour.status] == statuses
    assert len(server.lookups) + len(server.requests) == statuses.count(200)
    assert not t.scope.calls
    assert bool(t.scope.flags) == (400 in statuses)


async def test_a_redirect_within_the_upstream_stays_on_the_tap(server):
    moved = Answer(status=307, headers={"location": f"{server.url}/v2/chat/completions"})
    server.script = lambda request: moved if request.path.startswith("/v1") else "found"
    async with tapped(server.url) as t:
        assert (await t.client.post(t.chat, json=CHAT)).status == 200
    assert [call.status for call in t.scope.calls] == [307, 200]


async def test_a_websocket_is_refused(server):
    async with tapped(server.url) as t:
        with pytest.raises(aiohttp.WSServerHandshakeError):
            await t.client.ws_connect(f"{t.base}/responses")
    assert "WebSocket" in t.scope.faults["proxy"]
    assert not server.lookups


async def test_an_unreachable_upstream_is_a_connection_error():
    origin = f"http://127.0.0.1:{free_port()}"
    async with tapped(origin) as t:
        with pytest.raises(aiohttp.ClientConnectionError):
            await t.client.post(t.chat, json=CHAT)
    assert t.scope.calls[0].reply.error == f"Cannot reach {origin}: connection refused."


async def test_a_stream_that_breaks_off_breaks_for_the_app_too():
    async with raw_server(HALF_A_STREAM, then_close=True) as (origin, _, _), tapped(origin) as t:
        with pytest.raises(aiohttp.ClientPayloadError):
            await (await t.client.post(t.chat, json=STREAM)).read()
    assert "broken" in next(iter(t.scope.faults.values()))


@pytest.mark.parametrize("sent", [b"", HALF_A_STREAM])
@pytest.mark.parametrize("who", ["app", "engine"])
async def test_giving_up_cancels_the_upstream_call(sent, who):
    async with raw_server(sent, then_close=False) as (origin, asked, left), tapped(origin) as t:

        async def call():
            async with t.client.post(t.chat, json=STREAM) as reply:
                await reply.read()

        calling = asyncio.create_task(call())
        await asyncio.wait_for(asked.wait(), 5)
        calling.cancel() if who == "app" else t.proxy.cancel(t.scope)
        await asyncio.wait_for(left.wait(), 5)
        await asyncio.gather(calling, return_exceptions=True)
    assert t.scope.calls[0].reply.error.startswith("The app")


async def test_credentials_in_an_upstreams_url_reach_it_and_not_the_app(server):
    async with tapped(server.url.replace("//", "//me:Pass-w0rd-1@")) as t:
        await t.client.post(t.chat, json=CHAT)
    assert server.requests[0].headers["authorization"] == "Basic bWU6UGFzcy13MHJkLTE="
    assert "w0rd" not in str(t.variables) + t.scope.calls[0].url + t.tap.secrets.mask_text("Pass-w0rd-1")


def test_upstreams_are_the_earlier_values_or_else_the_vendors():
    earlier = {"OPENAI_API_BASE": "http://localhost:1/llm/v1", "OLLAMA_HOST": "0.0.0.0:2"}
    found = find_upstreams(earlier, {"MY_LLM": "http://localhost:3/v1"})
    assert found["openai"].url == found["OPENAI_API_BASE"].url == "http://localhost:1/llm/v1"
    assert found["OLLAMA_API_BASE"].origin == "http://127.0.0.1:2"
    assert found["MY_LLM"].url_of("/v1/x") == "http://localhost:3/v1/x"
    for path in ("/messages", "/v1/messages"):
        assert found["anthropic"].url_of(path) == "https://api.anthropic.com/v1/messages"
    assert found["gemini"].url_of("/models/g") == "https://generativelanguage.googleapis.com/v1beta/models/g"
    assert find_upstreams(earlier, {"OPENAI_BASE_URL": "http://localhost:4"})["OPENAI_API_BASE"].url.endswith(":4")
    with pytest.raises(InputError, match="OPENAI_BASE_URL is not a valid URL"):
        find_upstreams({"OPENAI_BASE_URL": "localhost:1"}, {})


def test_an_env_file_names_upstreams_unless_the_variable_is_set(tmp_path, monkeypatch):
    (tmp_path / ".env").write_text('export OPENAI_BASE_URL="http://localhost:1/v1"\nOLLAMA_HOST=localhost:2\n')
    monkeypatch.setenv("OLLAMA_HOST", "localhost:3")
    found = find_upstreams(app_environment(tmp_path), {})
    assert (found["openai"].origin, found["ollama"].origin) == ("http://localhost:1", "http://localhost:3")
