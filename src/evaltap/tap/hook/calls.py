"""A model call as an HTTP library carries it. Each library's wrapper only translates to and from this."""

import zlib
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager

from evaltap import wire
from evaltap.core.limits import MAX_BODY_BYTES
from evaltap.core.urls import split_url
from evaltap.tap.exchange import Exchange, RawReply
from evaltap.tap.hook.runs import listeners
from evaltap.tap.scope import OUTSIDE, current_scope
from evaltap.tap.tap import Tap

# They describe the bytes of a body, and are wrong for any other.
_FRAMING = ("content-length", "transfer-encoding", "content-encoding")


def is_watched(method: str | None, url: object) -> bool:
    """Whether a request's body is worth reading."""
    if (method or "").upper() != "POST" or not listeners()[1]:
        return False
    return wire.may_be_model_call(str(url).partition("#")[0])


def intercept(url: str, headers: Mapping[str, str], body: bytes) -> "Call | None":
    scope, taps = listeners()
    if scope and scope.state == "open" and scope.clock.remaining < 0:
        scope.state = "stopped"  # The engine has yet to get its thread back from an app that ignores the time limit.
    calls = [Call(tap, exchange) for tap in taps if (exchange := tap.intercept(scope, url, headers, body))]
    if len(taps) > 1:
        # No run's variant may change what could be another's call.
        for call in calls:
            call.exchange.url, call.exchange.body = url, None
    return max(calls, key=lambda call: (call.exchange.answer is not None, call.exchange.hold), default=None)


@contextmanager
def unwatched() -> Iterator[None]:
    """One library may send through another, or through itself to follow a redirect. Only the outermost counts."""
    token = current_scope.set(OUTSIDE)
    try:
        yield
    finally:
        current_scope.reset(token)


def headers_for(body: bytes, headers: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    """The same headers around another body."""
    kept = [(name, value) for name, value in headers if name.lower() not in _FRAMING]
    return [*kept, ("Content-Length", str(len(body)))]


def headers_to_send(call: "Call", url: object, headers: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    """For a request to `url` that the tap has changed. If it goes to another server, the library names that one."""
    is_moved = split_url(call.exchange.url)[0] != split_url(str(url))[0]
    kept = [(name, value) for name, value in headers if not (is_moved and name.lower() == "host")]
    return headers_for(call.exchange.body or b"", kept)


def headers_of(reply: RawReply) -> list[tuple[str, str]]:
    return headers_for(reply.body, [("Content-Type", reply.content_type)])


def _gunzip(body: bytes) -> bytes:
    """For an app that decompresses replies itself. JSON and events never begin with these bytes."""
    if not body.startswith((b"\x1f\x8b", b"\x78")):
        return body
    try:
        return zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(body, MAX_BODY_BYTES + 1)
    except zlib.error:
        return body


class Call:
    def __init__(self, tap: Tap, exchange: Exchange) -> None:
        self.exchange = exchange
        # What the app must get in place of a reply that was held.
        self.refusal: RawReply | None = None
        self._tap = tap
        self._status, self._content_type = 0, ""
        self._decode: Callable[[bytes], bytes] = _gunzip
        self._body = bytearray()

    @contextmanager
    def sending(self, is_unreachable: Callable[[BaseException], bool]) -> Iterator[None]:
        """Around the library's own work, up to the reply's headers."""
        try:
            with unwatched():
                yield
        except BaseException as error:
            origin = split_url(self.exchange.url)[0]
            if is_unreachable(error):
                self._tap.fail(self.exchange, f"Cannot reach {origin}: {_why(error)}.")
            else:
                self._tap.fail(self.exchange, f"No reply came from {origin}: {type(error).__name__}.")
            raise

    def note_keys(self, url: str, headers: Mapping[str, str]) -> None:
        """Those that the library added on the way."""
        self._tap.secrets.add_request(url, headers)

    def begin_reply(self, status: int, content_type: str | None, decode: Callable[[bytes], bytes] = _gunzip) -> None:
        self._status, self._content_type, self._decode = status, content_type or "", decode
        if self.exchange.scope:
            self.exchange.scope.unread.append(self.abandon)

    def take(self, chunk: bytes) -> bytes:
        if len(self._body) <= MAX_BODY_BYTES:
            self._body += chunk
        return chunk

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Around reads of the reply's body."""
        try:
            yield
        except Exception:
            self.finish()  # The connection broke.
            raise
        except BaseException:
            self.abandon()
            raise

    def passing(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        with self.reading():
            for chunk in chunks:
                yield self.take(chunk)
        self.finish()

    async def passing_async(self, chunks: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
        with self.reading():
            async for chunk in chunks:
                yield self.take(chunk)
        self.finish()

    def finish(self) -> None:
        if not self.exchange.ended:
            reply = self._reply()
            allowed = self._tap.finish(self.exchange, reply)
            self.refusal = None if allowed is reply else allowed

    def abandon(self) -> None:
        if not self.exchange.ended:
            self._tap.abandon(self.exchange, self._reply())

    def _reply(self) -> RawReply:
        body, self._body = bytes(self._body), bytearray()
        return RawReply(self._status, self._content_type, self._decode(body))


def _why(error: BaseException) -> str:
    """The innermost cause, since each library wraps it in words of its own."""
    seen = {id(error)}
    while not isinstance(error, OSError) or error.errno is None:
        cause = error.exceptions[0] if isinstance(error, BaseExceptionGroup) else error.__cause__ or error.__context__
        if cause is None or id(cause) in seen:
            break
        seen.add(id(error := cause))
    if isinstance(getattr(error, "os_error", error), ConnectionRefusedError):
        return "connection refused"
    return str(error).rstrip(".") or "timed out"
