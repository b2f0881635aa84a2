"""The proxy as a long-lived service in front of one model server. It stores nothing."""

from collections.abc import Callable
from functools import partial
from time import monotonic, time
from typing import Any
from urllib.parse import urlsplit

from aiohttp import web
from msgspec import Struct

from evaltap import wire
from evaltap.core.errors import InputError
from evaltap.core.jsondata import content_hash, to_json, valid_text
from evaltap.core.secrets import Secrets
from evaltap.core.urls import public_url
from evaltap.tap.exchange import Exchange, RawReply
from evaltap.tap.http import Http
from evaltap.tap.proxy_arms import ID_REACH, Arm, CanaryDraw
from evaltap.tap.proxy_relay import TRACE_HEADER, Relay
from evaltap.tap.proxy_server import TOKEN_VARIABLE, ProxyServer, Refused, admit, read_body, refusal, token_for
from evaltap.tap.proxy_upstreams import Upstream, upstream_at
from evaltap.tap.tap import with_ending
from evaltap.wire.body import parse

# By this many calls, a variant that has not applied probably never will.
_CALLS_TO_APPLY = 20
_DRAIN_SECONDS = 30


class ProxyPlan(Struct):
    upstream: str
    host: str
    port: int
    rest: Arm
    canary: Arm | None = None
    canary_share: float = 0.0


class Began(Struct, tag=True):
    """A call of this trace is in flight, so the trace is not over."""

    trace: str


class Ended(Struct, tag=True):
    """A model call as it crossed the proxy, less the keys that it carried."""

    format: str
    url: str
    request: bytes
    # Unix time.
    started: float
    trace: str | None = None
    canary: str | None = None
    is_retry: bool = False
    seconds: float = 0.0
    status: int = 0
    reply: bytes = b""
    # Why no reply came.
    error: str | None = None


class Passed(Struct, tag=True):
    """A request that could not be watched."""

    reason: str
    message: str
    is_model_call: bool = True


Event = Began | Ended | Passed


class StandingProxy(ProxyServer):
    def __init__(self, plan: ProxyPlan, notify: Callable[[str], None], observe: Callable[[Event], None] | None) -> None:
        """Neither callback may block."""
        super().__init__(Http())
        self._plan, self._notify, self._observe = plan, notify, observe
        try:
            self._upstream = upstream_at("The model server's address", plan.upstream)
        except InputError as error:
            raise error.without_paths() from None
        self._token = token_for(plan.host)
        self._draw = CanaryDraw(plan.canary_share)
        self._has_met_unknown = False

    async def start(self) -> str:
        """Returns the base URL for the app."""
        plan, parts = self._plan, urlsplit(self._upstream.url)
        if parts.port == plan.port and parts.hostname in (plan.host, "localhost", "127.0.0.1", "::1"):
            raise InputError("The proxy would forward to itself.", "Give the model's real address, or another port.")
        return await self.listen(plan.host, plan.port) + f"/${TOKEN_VARIABLE}" * bool(self._token) + parts.path

    async def close(self) -> None:
        await self.shut_down(_DRAIN_SECONDS)
        await self._http.close()

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        try:
            prefix, path = admit(request, self._token)
            body = await read_body(request)
        except Refused as refused:
            if self._observe:
                self._observe(Passed("requests refused", refused.message, is_model_call=False))
            return refusal(refused.status, refused.message)
        url = self._upstream.origin + path
        recorder = _Recorder(request, self._upstream.url, self._observe, self._draw if self._plan.canary else None)
        exchange = self._begin(request, url, body, recorder) if request.method == "POST" else None
        return await self._carry(_LiveRelay(recorder, exchange, request, self._upstream, prefix), url, body)

    def _begin(self, request: web.BaseRequest, url: str, body: bytes, recorder: "_Recorder") -> Exchange | None:
        """Whatever cannot be read or rewritten goes on untouched."""
        plan, parts = self._plan, urlsplit(url)
        if not wire.may_be_model_call(parts.path):
            return None
        try:
            sent = parse(body)
        except ValueError:
            return None
        format = wire.detect(parts.path, sent) if isinstance(sent, dict) else None
        if format is None and isinstance(sent, dict) and wire.looks_like_model_call(parts.path, sent):
            self._meet_unknown(url)
        if format is None or format.is_embedding:
            return None
        trace = _trace_of(request)
        arm = plan.canary if plan.canary and self._draw.is_canary(format, sent, trace) else plan.rest
        # An ended exchange is passed through without being kept in memory.
        exchange = Exchange(url, format=format, ended=self._observe is None and plan.canary is None)
        recorder.sent = sent if plan.canary and not trace else None
        try:
            path, sent, applied = format.rewrite(parts.path, sent, arm.variant) if arm.variant else ("", sent, None)
            if applied:
                exchange.url, exchange.body = parts._replace(path=path).geturl(), to_json(sent)
        except RecursionError:
            applied = None
        self._count(arm, applied or frozenset())
        if self._observe and trace:
            self._observe(Began(trace))
        canary = arm.name if arm is plan.canary else None
        # OpenAI's and Anthropic's SDKs send this.
        is_retry = request.headers.get("x-stainless-retry-count", "0") != "0"
        url, body = public_url(exchange.url), exchange.body or body
        recorder.call = Ended(format.name, url, body, time(), trace, canary, is_retry)
        return exchange

    def _count(self, arm: Arm, applied: frozenset[str]) -> None:
        arm.calls += 1
        arm.changed += bool(applied)
        arm.applied |= applied
        if arm.calls == _CALLS_TO_APPLY and arm.problem:
            self._notify(arm.problem)

    def _meet_unknown(self, url: str) -> None:
        message = f"A model call to {public_url(url)} is in an unknown format, and went on unchanged."
        if self._observe:
            self._observe(Passed("calls in an unknown format", message))
        elif not self._has_met_unknown:
            self._notify(message)
        self._has_met_unknown = True


class _Recorder:
    """Of one request."""

    def __init__(
        self, request: web.BaseRequest, base: str, observe: Callable[[Event], None] | None, draw: CanaryDraw | None
    ) -> None:
        self._request, self._base, self._observe, self._draw = request, base, observe, draw
        self._sent_at = monotonic()
        self.call: Ended | None = None
        # The app's own request, if its messages are all that ties it to the next.
        self.sent: dict[str, Any] | None = None

    def begin_reply(self, start: bytes | bytearray) -> None:
        """The app may make its next call before a stream has ended."""
        if self._draw and self.call and self.call.format == "openai-responses":
            self._draw.follow_id(start, self.call.canary is not None)

    def let_go(self, exchange: Exchange) -> None:
        exchange.ended = True
        if self._observe:
            self._observe(Passed("calls with an oversized reply", "It went on to the app unread."))

    def finish(self, exchange: Exchange, raw: RawReply) -> RawReply:
        if not exchange.ended and self._draw and self.call and exchange.format:
            self.begin_reply(raw.body)
            if self.sent:
                read = partial(exchange.format.read_reply, raw.status, raw.body)
                self._draw.follow_reply(exchange.format, self.sent, read, self.call.canary is not None)
        self._record(exchange, raw.status, raw.body, None)
        return raw

    def abandon(self, exchange: Exchange, raw: RawReply) -> None:
        self.finish(exchange, with_ending(raw))

    def fail(self, exchange: Exchange, message: str) -> None:
        self._record(exchange, 0, b"", message)

    def _record(self, exchange: Exchange, status: int, reply: bytes, error: str | None) -> None:
        had_ended, exchange.ended = exchange.ended, True
        if had_ended or self._observe is None or (call := self.call) is None:
            return
        # This request's keys alone: a list of all that were ever seen would grow without end.
        secrets = Secrets()
        # A header that is not UTF-8 could not be encoded.
        secrets.add_request(exchange.url, {name: valid_text(text) for name, text in self._request.headers.items()})
        secrets.add_request(self._base, {})
        call.request, call.reply = secrets.mask(call.request), secrets.mask(reply)
        call.seconds, call.status, call.error = monotonic() - self._sent_at, status, error
        self._observe(call)


class _LiveRelay(Relay):
    """Never cuts off a reply that the app would have had without us."""

    def __init__(
        self, recorder: _Recorder, exchange: Exchange | None, request: web.BaseRequest, upstream: Upstream, prefix: str
    ) -> None:
        super().__init__(recorder, None, exchange, request, upstream, prefix)
        self._recorder = recorder

    def _keep(self, exchange: Exchange, chunk: bytes) -> bool:
        is_start = len(self._received) < ID_REACH
        if not super()._keep(exchange, chunk):
            self._recorder.let_go(exchange)
            self._received.clear()
        elif is_start:
            self._recorder.begin_reply(self._received)
        return True


def _trace_of(request: web.BaseRequest) -> str | None:
    if named := request.headers.get(TRACE_HEADER):
        return content_hash(ascii(named))
    fields = request.headers.get("traceparent", "").split("-")
    return (
        fields[1]
        if len(fields) >= 4 and len(fields[1]) == 32 and fields[1].isascii() and fields[1].strip("0")
        else None
    )
