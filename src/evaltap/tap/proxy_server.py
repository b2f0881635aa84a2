"""What our listeners share: the socket, who may use it, and the reading of a request."""

import asyncio
import os
import re
import socket
from abc import ABC, abstractmethod
from hmac import compare_digest

from aiohttp import web

from evaltap.core.errors import EvaltapError, InputError
from evaltap.core.jsondata import to_json
from evaltap.core.limits import MAX_BODY_BYTES, MEBIBYTE
from evaltap.core.urls import is_local, is_loopback
from evaltap.tap.exchange import RawReply
from evaltap.tap.http import Http
from evaltap.tap.proxy_relay import TOKEN_HEADER, Relay, response_of

TOKEN_VARIABLE = "EVALTAP_TOKEN"
_LEAST_TOKEN = 16
_BACKLOG = 1024


class Refused(EvaltapError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status, self.message = status, message


class Listener(ABC):
    def __init__(self) -> None:
        self.port = 0
        self._listener: asyncio.Server | None = None
        self._server = web.Server(self._handle, handler_cancellation=True, access_log=None)

    async def listen(self, host: str, port: int) -> str:
        """Returns the URL."""
        try:
            listening = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        except (OSError, OverflowError) as error:
            number = getattr(error, "errno", None) or 0
            why = os.strerror(number) if number > 0 else "there is no such address or port"
            raise InputError(f"The tap cannot listen on port {port}: {why}.", "Free it, or use another.") from None
        self.port = listening.getsockname()[1]
        self._listener = await self.serve(listening)
        return f"http://[{host}]:{self.port}" if ":" in host else f"http://{host}:{self.port}"

    async def serve(self, listening: socket.socket) -> asyncio.Server:
        """Answer on this socket too, until the caller closes the result."""
        return await asyncio.get_running_loop().create_server(self._server, sock=listening, backlog=_BACKLOG)

    async def shut_down(self, seconds: float) -> None:
        """Requests in flight get this long to end."""
        if self._listener:
            self._listener.close()
        self._server.pre_shutdown()
        await self._server.shutdown(seconds)

    @abstractmethod
    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse: ...


class ProxyServer(Listener):
    def __init__(self, http: Http) -> None:
        super().__init__()
        self._http = http
        self._relays: set[Relay] = set()

    async def _carry(self, relay: Relay, url: str, body: bytes) -> web.StreamResponse:
        self._relays.add(relay)
        try:
            return await relay.run(self._http.session(), url, body)
        finally:
            self._relays.discard(relay)


def token_for(host: str) -> str | None:
    """The token that a long-lived listener asks for. Only on loopback may there be none."""
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    fix = f"Set {TOKEN_VARIABLE} to at least {_LEAST_TOKEN} random letters and digits."
    if token and not re.fullmatch(rf"[\w-]{{{_LEAST_TOKEN},}}", token, re.ASCII):
        raise InputError("The token is too short, or has characters that a URL cannot hold.", fix)
    if not token and not is_loopback(host):
        raise InputError(f"Other machines could reach `{host}`, so it needs a token.", fix)
    return token or None


def admit(request: web.BaseRequest, token: str | None) -> tuple[str, str]:
    """The part of the request's path that is ours, and the rest of it with the query."""
    path = request.raw_path
    if not path.startswith("/"):
        raise Refused(400, "This is no forward proxy. Use its address as the base URL.")
    if token is None:
        # A web page can point its own name at 127.0.0.1, or post there from where it is.
        origin = request.headers.get("origin", "")
        try:
            is_ours = is_local(f"http://{request.host}") and origin != "null" and is_local(origin)
        except ValueError:
            is_ours = False
        if not is_ours:
            raise Refused(403, f"Without {TOKEN_VARIABLE}, only a local name or a local page leads here.")
        return "", path
    first, slash, rest = path[1:].partition("/")
    if compare_digest(first.encode(errors="replace"), token.encode()):
        return f"/{first}", (slash + rest) or "/"
    if compare_digest(request.headers.get(TOKEN_HEADER, "").encode(errors="replace"), token.encode()):
        return "", path
    raise Refused(401, f"Give the token as the first part of the path, or in the header {TOKEN_HEADER}.")


async def read_body(request: web.BaseRequest) -> bytes:
    """Decompressed. The limit is on that size."""
    if request.headers.get("upgrade", "").lower() == "websocket":
        raise Refused(400, "Refused a WebSocket, which the tap cannot read. Have the app use HTTP.")
    body = bytearray()
    if (request.content_length or 0) <= MAX_BODY_BYTES:
        if request.headers.get("expect", "").lower() == "100-continue" and request.transport:
            request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        try:
            while len(body) <= MAX_BODY_BYTES and (chunk := await request.content.readany()):
                body += chunk
        except web.RequestPayloadError:
            raise Refused(400, "A request's body is not encoded as its headers say.") from None
        if len(body) <= MAX_BODY_BYTES:
            return bytes(body)
    raise Refused(413, f"A request is over the limit of {MAX_BODY_BYTES // MEBIBYTE} MiB.")


def refusal(status: int, message: str) -> web.Response:
    return response_of(RawReply(status, "application/json", to_json({"error": {"message": f"evaltap: {message}"}})))
