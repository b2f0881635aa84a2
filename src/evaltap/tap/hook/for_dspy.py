"""DSPy's own HTTP client."""

from collections.abc import AsyncIterator
from dataclasses import replace
from http import HTTPStatus
from typing import Any

from evaltap.tap.exchange import RawReply
from evaltap.tap.hook.calls import Call, headers_of, headers_to_send, intercept, is_watched
from evaltap.tap.hook.patches import Method, Patches


def wrap(transports: Any, patches: Patches) -> None:
    def is_unreachable(error: BaseException) -> bool:
        return isinstance(error, transports.ConnectError)

    def wrap_stream(original: Method) -> Method:
        def stream(transport: Any, request: Any) -> Any:
            if (call := _intercept(request)) is None:
                return original(transport, request)
            reply = call.exchange.answer
            if reply is None:
                with call.sending(is_unreachable):
                    response = original(transport, _outgoing(call, request))

                def release(_: bool) -> None:
                    call.abandon()
                    response.close()

                head = _begin_reply(call, response)
                watched = transports.TransportResponse(**head, chunks=call.passing(response), release=release)
                if not call.exchange.hold:
                    return watched
                body = watched.read()
                if (reply := call.refusal) is None:
                    return transports.TransportResponse(**head, chunks=iter([body]), release=lambda _: None)
            return transports.TransportResponse(**_head(reply), chunks=iter([reply.body]), release=lambda _: None)

        return stream

    def wrap_async_stream(original: Method) -> Method:
        async def stream(transport: Any, request: Any) -> Any:
            if (call := _intercept(request)) is None:
                return await original(transport, request)
            reply = call.exchange.answer
            if reply is None:
                with call.sending(is_unreachable):
                    response = await original(transport, _outgoing(call, request))

                async def release(_: bool) -> None:
                    call.abandon()
                    await response.aclose()

                head = _begin_reply(call, response)
                chunks = call.passing_async(response)
                watched = transports.AsyncTransportResponse(**head, chunks=chunks, release=release)
                if not call.exchange.hold:
                    return watched
                body = await watched.read()
                if (reply := call.refusal) is None:
                    return transports.AsyncTransportResponse(**head, chunks=_only(body), release=_keep_nothing)
            return transports.AsyncTransportResponse(**_head(reply), chunks=_only(reply.body), release=_keep_nothing)

        return stream

    patches.wrap(transports.StdlibTransport, "stream", wrap_stream)
    patches.wrap(transports.StdlibAsyncTransport, "_do_stream", wrap_async_stream)


def _intercept(request: Any) -> Call | None:
    if not is_watched(request.method, request.url):
        return None
    return intercept(request.url, dict(request.headers), request.body)


def _outgoing(call: Call, request: Any) -> Any:
    if (body := call.exchange.body) is None:
        return request
    return replace(
        request, url=call.exchange.url, headers=headers_to_send(call, request.url, request.headers), body=body
    )


def _begin_reply(call: Call, response: Any) -> dict[str, Any]:
    call.begin_reply(response.status, response.header("content-type"))
    return {name: getattr(response, name) for name in ("status", "reason", "headers", "http_version")}


def _head(reply: RawReply) -> dict[str, Any]:
    reason = HTTPStatus(reply.status).phrase
    return {"status": reply.status, "reason": reason, "headers": headers_of(reply), "http_version": "HTTP/1.1"}


async def _only(body: bytes) -> AsyncIterator[bytes]:
    yield body


async def _keep_nothing(_: bool) -> None:
    """There is no connection to give back."""
