"""The standard library's `urlopen`."""

from copy import copy
from http import HTTPStatus
from http.client import HTTPResponse
from io import BytesIO
from types import SimpleNamespace
from typing import Any
from urllib.error import HTTPError, URLError

from evaltap.tap.exchange import RawReply
from evaltap.tap.hook.calls import Call, headers_for, headers_of, intercept, is_watched, unwatched
from evaltap.tap.hook.files import WatchedFile, whole_body
from evaltap.tap.hook.patches import Method, Patches


def wrap(module: Any, patches: Patches) -> None:
    def wrap_open(original: Method) -> Method:
        def open(opener: Any, fullurl: Any, data: Any = None, *rest: Any, **options: Any) -> Any:
            is_url = isinstance(fullurl, str)
            method = "POST" if data is not None else None if is_url else fullurl.get_method()
            if not is_watched(getattr(fullurl, "method", None) or method, fullurl if is_url else fullurl.full_url):
                return original(opener, fullurl, data, *rest, **options)
            request = module.Request(fullurl) if is_url else copy(fullurl)
            request.headers, request.unredirected_hdrs = dict(request.headers), dict(request.unredirected_hdrs)
            request.data = whole_body(request.data if data is None else data)
            headers = {name: str(value) for name, value in [*opener.addheaders, *request.header_items()]}
            if (call := intercept(request.full_url, headers, request.data)) is None:
                with unwatched():
                    return original(opener, request, None, *rest, **options)
            if call.exchange.answer:
                return _answer(call.exchange.answer, request.full_url)
            if call.exchange.body is not None:
                request.full_url, request.data = call.exchange.url, call.exchange.body  # Drops the old length.
            with call.sending(lambda error: type(error) is URLError):
                try:
                    response = original(opener, request, None, *rest, **options)
                except HTTPError as error:
                    response = error
            return _watched(call, response)

        return open

    patches.wrap(module.OpenerDirector, "open", wrap_open)


class _Response(WatchedFile):
    def readline(self, size: int | None = -1) -> bytes:
        return self._pass(self._file.readline, -1 if size is None else size)


def _watched(call: Call, response: Any) -> Any:
    call.begin_reply(response.status, response.headers.get("content-type"))
    watched = _Response(response, call)
    if not call.exchange.hold and not isinstance(response, HTTPError):
        return watched
    with watched:
        body = watched.read()
    if call.refusal:
        return _answer(call.refusal, response.url)
    encoding = [("Content-Encoding", value) for value in response.headers.get_all("content-encoding", ())]
    headers = headers_for(body, response.headers.items()) + encoding
    return _response(response.url, response.status, response.reason, headers, body)


def _answer(reply: RawReply, url: str) -> Any:
    return _response(url, reply.status, HTTPStatus(reply.status).phrase, headers_of(reply), reply.body)


def _response(url: str, status: int, reason: str, headers: list[tuple[str, str]], body: bytes) -> Any:
    lines = [f"HTTP/1.1 {status} {reason}", *(f"{name}: {value}" for name, value in headers), "", ""]
    socket: Any = SimpleNamespace(makefile=lambda _: BytesIO("\r\n".join(lines).encode("latin-1") + body))
    response = HTTPResponse(socket)
    response.begin()
    response.url = url
    if status >= 300:
        raise HTTPError(url, status, reason, response.headers, response)
    return response
