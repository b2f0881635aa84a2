"""requests."""

from collections.abc import Iterator
from functools import partial
from http import HTTPStatus
from io import BytesIO
from typing import Any

from evaltap.tap.exchange import RawReply
from evaltap.tap.hook.calls import Call, headers_for, headers_of, intercept, is_watched, unwatched
from evaltap.tap.hook.files import WatchedFile, whole_body
from evaltap.tap.hook.patches import Method, Patches


def wrap(sessions: Any, patches: Patches) -> None:
    patches.wrap(sessions.Session, "send", _wrap_send)


def _wrap_send(original: Method) -> Method:
    def send(session: Any, request: Any, **options: Any) -> Any:
        if not is_watched(request.method, request.url) or hasattr(request.body, "content_type"):  # A streamed form.
            return original(session, request, **options)
        body = whole_body(request.body)
        if not isinstance(request.body, str | bytes | None):
            request = _with_body(request, request.url, body)
        headers = {name: whole_body(value).decode("latin-1") for name, value in request.headers.items()}
        if (call := intercept(request.url, headers, body)) is None:
            with unwatched():
                return original(session, request, **options)
        if call.exchange.answer:
            response = _answer(call.exchange.answer, request)
        else:
            if call.exchange.body is not None:
                request = _with_body(request, call.exchange.url, call.exchange.body)
            with call.sending(_is_unreachable):
                response = original(session, request, **options | {"stream": True})
            response = _watched(call, response)
        if not options.get("stream", session.stream):
            response.content  # noqa: B018 - reads the body
        return response

    return send


class _Raw(WatchedFile):
    """In the place of urllib3's response."""

    decode_content = False

    def stream(self, amt: int | None = 2**16, decode_content: bool | None = None) -> Iterator[bytes]:
        return self._call.passing(self._file.stream(amt, decode_content=self._decodes(decode_content)))

    def read(self, amt: int | None = None, decode_content: bool | None = None) -> bytes:
        read = partial(self._file.read, decode_content=self._decodes(decode_content))
        return self._pass(read, None if amt == -1 else amt)

    def _decodes(self, asked: bool | None) -> bool:
        return self.decode_content if asked is None else asked


def _watched(call: Call, response: Any) -> Any:
    call.begin_reply(response.status_code, response.headers.get("content-type"))
    if response._content_consumed or not hasattr(response.raw, "stream"):  # By a hook or an adapter of the app's.
        with call.reading():
            call.take(response.content)
        call.finish()
    else:
        response.raw = _Raw(response.raw, call)
        if call.exchange.hold:
            response.raw = _raw(response.status_code, response.content)
    return _answer(call.refusal, response.request) if call.refusal else response


def _is_unreachable(error: BaseException) -> bool:
    from urllib3.exceptions import MaxRetryError, ResponseError

    # requests has one error for failing to connect and for a connection that broke. urllib3 gives up only on the first.
    cause = error.args[0] if error.args else None
    return isinstance(cause, MaxRetryError) and not isinstance(cause.reason, ResponseError)


def _with_body(request: Any, url: str, body: bytes) -> Any:
    """A copy, since the app may send its request again."""
    copy = request.copy()
    copy.url, copy.body, copy._body_position = url, body, None
    copy.headers = type(request.headers)(headers_for(body, request.headers.items()))
    return copy


def _raw(status: int, body: bytes, headers: list[tuple[str, str]] | None = None) -> Any:
    from urllib3 import HTTPResponse

    return HTTPResponse(BytesIO(body), dict(headers or ()), status, preload_content=False)


def _answer(reply: RawReply, request: Any) -> Any:
    from requests import Response
    from requests.utils import get_encoding_from_headers

    response = Response()
    response.status_code, response.reason = reply.status, HTTPStatus(reply.status).phrase
    response.headers.update(headers_of(reply))
    response.encoding = get_encoding_from_headers(response.headers)
    response.raw = _raw(reply.status, reply.body, headers_of(reply))
    response.url, response.request = request.url, request
    return response
