"""httpx and httpx2, which the vendors' SDKs use. `send` lies above redirects, auth flows and custom transports."""

from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import Any

from evaltap.tap.exchange import RawReply
from evaltap.tap.hook.calls import Call, headers_for, headers_of, headers_to_send, intercept, is_watched, unwatched
from evaltap.tap.hook.patches import Method, Patches

# These lead to the app's own web service in this process. The model calls are the ones that it makes.
_IN_PROCESS = ("ASGITransport", "WSGITransport", "_TestClientTransport")
_NO_AUTH = ("NoneType", "UseClientDefault")


def wrap(httpx: Any, patches: Patches) -> None:
    library = _Library(httpx)
    patches.wrap(httpx.Client, "send", library.wrap_send)
    patches.wrap(httpx.AsyncClient, "send", library.wrap_async_send)


class _Stream:
    """A reply's bytes on their way to the app."""

    def __init__(self, stream: Any, call: Call) -> None:
        self._stream, self._call = stream, call

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def __iter__(self) -> Iterator[bytes]:
        return self._call.passing(self._stream)

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._call.passing_async(self._stream)

    def close(self) -> None:
        self._call.abandon()
        self._stream.close()

    async def aclose(self) -> None:
        self._call.abandon()
        await self._stream.aclose()


class _Library:
    def __init__(self, httpx: Any) -> None:
        self._httpx = httpx
        self._sync_stream = type("SyncStream", (_Stream, httpx.SyncByteStream), {})
        self._async_stream = type("AsyncStream", (_Stream, httpx.AsyncByteStream), {})

    def wrap_send(self, original: Method) -> Method:
        def send(client: Any, request: Any, *, stream: bool = False, **options: Any) -> Any:
            if not _is_watched(client, request):
                return original(client, request, stream=stream, **options)
            if (call := intercept(str(request.url), request.headers, request.read())) is None:
                with unwatched():
                    return original(client, request, stream=stream, **options)
            if call.exchange.answer:
                response = self._answer(call.exchange.answer, request)
            else:
                with call.sending(self._is_unreachable):
                    response = original(client, self._outgoing(call, request), stream=True, **options)
                _note_added_keys(call, client, options, response)
                self._watch(call, response, self._sync_stream)
                if call.exchange.hold:
                    response = self._released(call, response, _read(response))
            if not stream:
                _read(response)
            return response

        return send

    def wrap_async_send(self, original: Method) -> Method:
        async def send(client: Any, request: Any, *, stream: bool = False, **options: Any) -> Any:
            if not _is_watched(client, request):
                return await original(client, request, stream=stream, **options)
            if (call := intercept(str(request.url), request.headers, await request.aread())) is None:
                with unwatched():
                    return await original(client, request, stream=stream, **options)
            if call.exchange.answer:
                response = self._answer(call.exchange.answer, request)
            else:
                with call.sending(self._is_unreachable):
                    response = await original(client, self._outgoing(call, request), stream=True, **options)
                _note_added_keys(call, client, options, response)
                self._watch(call, response, self._async_stream)
                if call.exchange.hold:
                    response = self._released(call, response, await _read_async(response))
            if not stream:
                await _read_async(response)
            return response

        return send

    def _is_unreachable(self, error: BaseException) -> bool:
        return isinstance(error, self._httpx.ConnectError | self._httpx.ConnectTimeout | self._httpx.ProxyError)

    def _outgoing(self, call: Call, request: Any) -> Any:
        """A copy, since the app may send its request again."""
        if (body := call.exchange.body) is None:
            return request
        headers = headers_to_send(call, request.url, request.headers.multi_items())
        url = call.exchange.url
        return self._httpx.Request("POST", url, headers=headers, content=body, extensions=request.extensions)

    def _watch(self, call: Call, response: Any, stream_type: type) -> None:
        content_type, encoding = response.headers.get("content-type"), response.headers.get("content-encoding")
        if response.is_stream_consumed:  # By an event hook of the app's.
            call.begin_reply(response.status_code, content_type)
            call.take(response.content)
            call.finish()
        else:
            call.begin_reply(response.status_code, content_type, partial(self._decode, encoding))
            response.stream = stream_type(response.stream, call)

    def _decode(self, encoding: str | None, body: bytes) -> bytes:
        if not encoding:
            return body
        response = self._httpx.Response(200, headers={"content-encoding": encoding}, content=iter([body]))
        decoded = bytearray()
        with suppress(self._httpx.DecodingError):  # A stream that the app closed at its final event has no trailer.
            for chunk in response.iter_bytes():
                decoded += chunk
        return bytes(decoded)

    def _released(self, call: Call, held: Any, body: bytes) -> Any:
        if call.refusal:
            return self._answer(call.refusal, held.request)
        response = self._response(held.status_code, headers_for(body, held.headers.multi_items()), body, held.request)
        response.extensions, response.history = held.extensions, held.history
        return response

    def _answer(self, reply: RawReply, request: Any) -> Any:
        return self._response(reply.status, headers_of(reply), reply.body, request)

    def _response(self, status: int, headers: list[tuple[str, str]], body: bytes, request: Any) -> Any:
        response = self._httpx.Response(status, headers=headers, stream=self._httpx.ByteStream(body), request=request)
        response.elapsed = timedelta()
        return response


def _is_watched(client: Any, request: Any) -> bool:
    return is_watched(request.method, request.url) and type(client._transport).__name__ not in _IN_PROCESS


def _note_added_keys(call: Call, client: Any, options: dict[str, Any], response: Any) -> None:
    """Only an auth flow or an event hook can have added one, and looking is slow."""
    if client.auth or client.event_hooks["request"] or type(options.get("auth")).__name__ not in _NO_AUTH:
        call.note_keys(str(response.request.url), response.request.headers)


def _read(response: Any) -> Any:
    try:
        return response.read()
    except BaseException:
        response.close()
        raise


async def _read_async(response: Any) -> Any:
    try:
        return await response.aread()
    except BaseException:
        await response.aclose()
        raise
