"""Carries one request from the proxy to its upstream, and the reply back."""

import asyncio
from collections.abc import Mapping
from typing import Protocol

import aiohttp
from aiohttp import web
from yarl import URL

from evaltap.core.limits import MAX_BODY_BYTES
from evaltap.tap.exchange import Exchange, RawReply
from evaltap.tap.http import no_reply, proxy_for
from evaltap.tap.proxy_upstreams import Upstream
from evaltap.tap.scope import Scope

TOKEN_HEADER, TRACE_HEADER = "x-evaltap-token", "x-evaltap-trace"
# These describe one connection, or an encoding that we undo because the tap must read the body, or are meant for us.
_NOT_PASSED_ON = frozenset(
    {
        *("connection", "keep-alive", "proxy-authorization", "proxy-connection", "te", "trailer", "transfer-encoding"),
        *("upgrade", "host", "expect", "content-length", "content-encoding", "accept-encoding"),
        *(TOKEN_HEADER, TRACE_HEADER),
    }
)
_NOT_MADE_UP = ("Accept", "Content-Type", "User-Agent")


class Recorder(Protocol):
    """Is told how each model call ends, as `Tap` is."""

    def finish(self, exchange: Exchange, raw: RawReply) -> RawReply: ...
    def abandon(self, exchange: Exchange, raw: RawReply) -> None: ...
    def fail(self, exchange: Exchange, message: str) -> None: ...


class Relay:
    """`exchange` is None for a request that is no model call."""

    def __init__(
        self,
        tap: Recorder,
        scope: Scope | None,
        exchange: Exchange | None,
        request: web.BaseRequest,
        upstream: Upstream,
        prefix: str,
    ) -> None:
        self.scope = scope
        self._tap, self._exchange, self._request, self._upstream = tap, exchange, request, upstream
        self._prefix = prefix
        self._task = asyncio.current_task()
        self._reply: aiohttp.ClientResponse | None = None
        self._received = bytearray()

    async def run(self, session: aiohttp.ClientSession, url: str, body: bytes) -> web.StreamResponse:
        exchange = self._exchange
        if exchange:
            url, body = exchange.url, exchange.body or body
        headers = _passed_on(self._request.headers)
        if authorization := self._upstream.authorization:
            headers = [pair for pair in headers if pair[0].lower() != "authorization"]
            headers.append(("Authorization", authorization))
        try:
            async with session.request(
                self._request.method,
                URL(url, encoded=True),
                headers=headers,
                data=body or None,
                proxy=proxy_for(self._upstream.origin),
                allow_redirects=False,
                skip_auto_headers=[name for name in _NOT_MADE_UP if name not in self._request.headers] or None,
            ) as self._reply:
                if self._reply.content.is_eof() or (exchange and exchange.hold):
                    return await self._pass_whole(self._reply)
                return await self._pass_live(self._reply)
        except aiohttp.ClientError as error:
            message = str(no_reply(url, error))
            if exchange:
                self._tap.fail(exchange, message)
            elif self.scope:
                self.scope.flag(message)
            # Without us the app would have got no status either, but a connection error.
            return self._hang_up(web.Response(status=502))
        finally:
            self._give_up()

    def settle(self) -> None:
        """Record a stream whose final event has come. An app need not wait for the end of the body to answer."""
        exchange = self._exchange
        if exchange and exchange.format and not exchange.ended and not exchange.hold and self._reply:
            raw = self._raw(self._reply)
            if exchange.format.read_reply(raw.status, raw.body).error is None:
                self._tap.finish(exchange, raw)

    def cancel(self) -> None:
        self._give_up()
        if self._task:
            self._task.cancel()

    async def _pass_whole(self, reply: aiohttp.ClientResponse) -> web.StreamResponse:
        try:
            while len(self._received) <= MAX_BODY_BYTES and (chunk := await reply.content.readany()):
                self._received += chunk
            is_whole = reply.content.at_eof()
        except aiohttp.ClientError:
            is_whole = False
        raw = self._raw(reply)
        allowed = self._tap.finish(self._exchange, raw) if self._exchange else raw
        if allowed != raw:
            return response_of(allowed)
        response = web.Response(status=reply.status, reason=reply.reason, headers=self._headers(reply), body=raw.body)
        return response if is_whole else self._hang_up(response)

    async def _pass_live(self, reply: aiohttp.ClientResponse) -> web.StreamResponse:
        response = web.StreamResponse(status=reply.status, reason=reply.reason, headers=self._headers(reply))
        if "content-encoding" not in reply.headers:
            response.content_length = reply.content_length
        try:
            await response.prepare(self._request)
            while (chunk := await self._next_chunk(reply)) is not None:
                await response.write(chunk)
                if not chunk:
                    return response
        except ConnectionError:
            pass  # The app has gone.
        return self._hang_up(response)

    async def _next_chunk(self, reply: aiohttp.ClientResponse) -> bytes | None:
        """Empty at the end, and None if the reply broke off. The tap has a reply before the app has its last byte."""
        try:
            chunk: bytes | None = await reply.content.readany()
        except aiohttp.ClientError:
            chunk = None
        if self._exchange and not self._exchange.ended:
            if not self._keep(self._exchange, chunk or b""):
                chunk = None
            if not chunk or reply.content.at_eof():
                self._tap.finish(self._exchange, self._raw(reply))
        return chunk

    def _keep(self, exchange: Exchange, chunk: bytes) -> bool:
        """Returns whether the reply may go on."""
        self._received += chunk
        return len(self._received) <= MAX_BODY_BYTES

    def _give_up(self) -> None:
        if self._exchange is None or self._exchange.ended:
            return
        if self._reply is None or self._exchange.hold:
            self._tap.fail(self._exchange, "The app stopped waiting for the reply.")
        else:
            self._tap.abandon(self._exchange, self._raw(self._reply))

    def _raw(self, reply: aiohttp.ClientResponse) -> RawReply:
        return RawReply(reply.status, reply.headers.get("content-type", ""), bytes(self._received))

    def _headers(self, reply: aiohttp.ClientResponse) -> list[tuple[str, str]]:
        headers = _passed_on(reply.headers)
        location = reply.headers.get("location", "").removeprefix(self._upstream.origin)
        if location.startswith("/") and not location.startswith("//"):
            # An app that follows a redirect within the upstream must stay on the tap.
            headers = [pair for pair in headers if pair[0].lower() != "location"]
            headers.append(("Location", self._prefix + location))
        return headers

    def _hang_up(self, response: web.StreamResponse) -> web.StreamResponse:
        if transport := self._request.transport:
            transport.close()
        return response


def response_of(raw: RawReply) -> web.Response:
    return web.Response(status=raw.status, body=raw.body, headers={"Content-Type": raw.content_type})


def _passed_on(headers: Mapping[str, str]) -> list[tuple[str, str]]:
    return [pair for pair in headers.items() if pair[0].lower() not in _NOT_PASSED_ON]
