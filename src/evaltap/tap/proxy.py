"""The way into the tap for an app in another process: a server on the loopback interface.

A request's path is `/LANE/UPSTREAM/...`. The lane says whose call it is, and only its own process is told its name.
"""

import os
import re
from collections.abc import Callable, Mapping
from secrets import token_hex
from urllib.parse import unquote

from aiohttp import web

from evaltap.core.errors import InputError
from evaltap.core.urls import public_url, split_url
from evaltap.tap.http import Http
from evaltap.tap.proxy_relay import Relay, response_of
from evaltap.tap.proxy_server import ProxyServer, Refused, read_body, refusal
from evaltap.tap.proxy_upstreams import Upstream
from evaltap.tap.scope import OUTSIDE, Scope, current_scope
from evaltap.tap.tap import Tap

# From a request's headers to the execution that made it, if that is known.
Attribution = Callable[[Mapping[str, str]], Scope | None]

HOST = "127.0.0.1"
# Requests that neither run a model nor change anything on its server.
_HARMLESS = re.compile(
    r"(GET|HEAD) (/|.*/models(/[^/]+){0,2}|.*/api/(tags|version|ps))"
    r"|POST .*(/api/show|/messages/count_tokens|/responses/input_tokens|:countTokens)"
)


class Proxy(ProxyServer):
    def __init__(self, tap: Tap, http: Http, upstreams: Mapping[str, Upstream], *, sandboxed: bool = False) -> None:
        super().__init__(http)
        self._tap, self._upstreams, self._sandboxed = tap, upstreams, sandboxed
        self._lanes: dict[str, Attribution] = {}
        self._without_lane: Attribution | None = None
        for upstream in upstreams.values():
            tap.secrets.add_request(upstream.url, {"authorization": upstream.authorization or ""})

    async def start(self, port: int = 0, without_lane: Attribution | None = None) -> None:
        """A service that outlives the run needs a fixed `port`, and paths `without_lane`."""
        for upstream in self._upstreams.values():
            if upstream.origin in (f"http://{HOST}:{port}", f"http://localhost:{port}"):
                fix = "Set it so for the service only. Here it must be the model's real address, or see `upstreams`."
                raise InputError(f"{upstream.variable} points at the tap itself.", fix)
        self._without_lane = without_lane
        await self.listen(HOST, port)

    def open_lane(self, attribution: Attribution) -> str:
        lane = token_hex(16)
        self._lanes[lane] = attribution
        return lane

    def close_lane(self, lane: str) -> None:
        self._lanes.pop(lane, None)

    def environment(self, lane: str) -> dict[str, str]:
        """The variables that send a process's model calls down this lane."""
        base = f"http://{HOST}:{self.port}/{lane}"
        variables = {each.variable: f"{base}/{name}{each.rest}" for name, each in self._upstreams.items()}
        # A company's proxy cannot reach this machine's loopback interface.
        direct = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
        direct = direct if direct == "*" else ",".join(filter(None, (direct, HOST)))
        return variables | {"no_proxy": direct, "NO_PROXY": direct}

    def settle(self, scope: Scope) -> None:
        """The app has answered and lives on. Record the replies that it has had whole."""
        for relay in self._relays:
            if relay.scope is scope:
                relay.settle()

    def cancel(self, scope: Scope) -> None:
        """Drop an execution's calls, so that the model stops working on them."""
        for relay in self._relays:
            if relay.scope is scope:
                relay.cancel()

    async def close(self) -> None:
        for relay in self._relays:
            relay.cancel()
        await self.shut_down(0.1)

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        current_scope.set(OUTSIDE)
        route = self._route(request)
        if route is None:
            return refusal(404, "This address leads to no upstream, or its case has ended.")
        scope, upstream, url, prefix = route
        try:
            body = await read_body(request)
        except Refused as refused:
            if scope:
                # The execution is an error even if the app hides it, since it was we who stopped the request.
                scope.faults["proxy"] = refused.message
            return refusal(refused.status, refused.message)
        if scope and scope.disowns and scope.disowns(body):
            scope = None
        exchange = self._tap.intercept(scope, url, request.headers, body) if request.method == "POST" else None
        if exchange and exchange.answer:
            return response_of(exchange.answer)
        if exchange is None:
            self._tap.secrets.add_request(url, request.headers)
        if why := self._reason_to_refuse(scope, request.method, url, is_model_call=exchange is not None):
            message = f"Refused {request.method} {public_url(url)}: {why}."
            if exchange:
                self._tap.fail(exchange, message)
            if scope:
                scope.flag(f"request refused: {why}")
            return refusal(400, message)
        return await self._carry(Relay(self._tap, scope, exchange, request, upstream, prefix), url, body)

    def _route(self, request: web.BaseRequest) -> tuple[Scope | None, Upstream, str, str] | None:
        """Whose request it is, its upstream, its URL there, and the part of its path that is ours."""
        target, mark, query = request.raw_path.partition("?")
        path, attribution = target.removeprefix("/"), self._without_lane
        if attribution is None:
            lane, _, path = path.partition("/")
            attribution = self._lanes.get(lane)
        name, _, path = path.partition("/")
        if attribution is None or name not in self._upstreams or not target.startswith("/"):
            return None
        upstream = self._upstreams[name]
        prefix = target.removesuffix(path).rstrip("/")
        return attribution(request.headers), upstream, upstream.url_of(f"/{path}") + mark + query, prefix

    def _reason_to_refuse(self, scope: Scope | None, method: str, url: str, *, is_model_call: bool) -> str | None:
        if self._sandboxed:
            path = unquote(split_url(url)[1])
            # A server may resolve these, and so take the request for another than we did.
            is_plain = "/.." not in path and ";" not in path and "#" not in url
            if not is_plain or not (is_model_call or _HARMLESS.fullmatch(f"{method} {path}")):
                return "only model calls and look-ups leave the sandbox"
        if is_model_call:
            return None
        if self._tap.replay.mode == "offline":
            return "offline, no server is contacted"
        return "its case has ended" if scope and scope.state == "stopped" else None
