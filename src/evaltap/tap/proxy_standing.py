"""The proxy as a long-lived service in front of one model server. It stores nothing."""

from collections.abc import Callable
from time import monotonic, time
from urllib.parse import urlsplit

from aiohttp import web
from msgspec import Struct

from evaltap import wire
from evaltap.core.errors import InputError
from evaltap.core.jsondata import content_hash, to_json
from evaltap.core.secrets import Secrets
from evaltap.core.urls import public_url
from evaltap.tap.exchange import Exchange, RawReply
from evaltap.tap.http import Http
from evaltap.tap.proxy_arms import Arm, CanaryDraw
from evaltap.tap.proxy_relay import TRACE_HEADER, Relay
from evaltap.tap.proxy_server import TOKEN_VARIABLE, ProxyServer, Refused, admit, read_body, refusal, token_for
from evaltap.tap.proxy_upstreams import upstream_at
from evaltap.tap.tap import with_ending as with_ending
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
                self._observe(Passed("requests refused", refused.message))
            return refusal(refused.status, refused.message)
        url = self._upstream.origin + path
        exchange, call = self._begin(request, url, body) if request.method == "POST" else (None, None)
        recorder = _Recorder(call, request, self._upstream.url, self._end)
        return await self._carry(Relay(recorder, None, exchange, request, self._upstream, prefix), url, body)

    def _begin(self, request: web.BaseRequest, url: str, body: bytes) -> tuple[Exchange | None, Ended | None]:
        """Whatever cannot be read or rewritten goes on untouched."""
        plan, parts = self._plan, urlsplit(url)
        if not wire.may_be_model_call(parts.path):
            return None, None
        try:
            sent = parse(body)
        except ValueError:
            return None, None
        format = wire.detect(parts.path, sent) if isinstance(sent, dict) else None
        if format is None and isinstance(sent, dict) and wire.looks_like_model_call(parts.path, sent):
            self._meet_unknown(url)
        if format is None or format.is_embedding:
            return None, None
        trace = _trace_of(request)
        arm = plan.canary if plan.canary and self._draw.is_canary(format, sent, trace) else plan.rest
        # An ended exchange is passed through without being kept in memory.
        exchange = Exchange(url, ended=self._observe is None and plan.canary is None)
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
        call = Ended(format.name, public_url(exchange.url), exchange.body or body, time(), trace, canary, is_retry)
        return exchange, call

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

    def _end(self, call: Ended) -> None:
        if self._plan.canary and call.format == "openai-responses":
            self._draw.follow(call.reply, call.canary is not None)
        if self._observe:
            self._observe(call)


class _Recorder:
    """Of one request."""

    def __init__(self, call: Ended | None, request: web.BaseRequest, base: str, end: Callable[[Ended], None]) -> None:
        self._call, self._request, self._base, self._end = call, request, base, end
        self._sent_at = monotonic()

    def finish(self, exchange: Exchange, raw: RawReply) -> RawReply:
        self._record(exchange, raw.status, raw.body, None)
        return raw

    def abandon(self, exchange: Exchange, raw: RawReply) -> None:
        self.finish(exchange, with_ending(raw))

    def fail(self, exchange: Exchange, message: str) -> None:
        self._record(exchange, 0, b"", message)

    def _record(self, exchange: Exchange, status: int, reply: bytes, error: str | None) -> None:
        if exchange.ended or (call := self._call) is None:
            return
        exchange.ended = True
        # This request's keys alone: a list of all that were ever seen would grow without end.
        secrets = Secrets()
        secrets.add_request(exchange.url, self._request.headers)
        secrets.add_request(self._base, {})
        call.request, call.reply = secrets.mask(call.request), secrets.mask(reply)
        call.seconds, call.status, call.error = monotonic() - self._sent_at, status, error
        self._end(call)


def _trace_of(request: web.BaseRequest) -> str | None:
    if named := request.headers.get(TRACE_HEADER):
        return content_hash(ascii(named))
    fields = request.headers.get("traceparent", "").split("-")
    return (
        fields[1]
        if len(fields) >= 4 and len(fields[1]) == 32 and fields[1].isascii() and fields[1].strip("0")
        else None
    )
