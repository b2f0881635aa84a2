"""One model call on its way through the tap."""

from msgspec import Struct

from evaltap.core.trace import ModelCall
from evaltap.store import ReplyKey
from evaltap.tap.prices import Pricer
from evaltap.tap.scope import Scope
from evaltap.wire import Format


class RawReply(Struct, frozen=True):
    """A whole HTTP reply, decompressed."""

    status: int
    content_type: str
    body: bytes


class Exchange(Struct):
    """Whoever carries the call does one of two things.

    If `answer` is set, give that to the app and send nothing. Otherwise send `body` to `url`, and then call
    `Tap.finish`, `Tap.abandon` or `Tap.fail`.
    """

    url: str
    # None if the request is unchanged: send the app's own bytes.
    body: bytes | None = None
    answer: RawReply | None = None
    # The app must get nothing of the reply before `Tap.finish` has seen it all, and then what that returns.
    hold: bool = False

    # The rest is the tap's own.
    format: Format | None = None
    scope: Scope | None = None
    call: ModelCall | None = None
    key: ReplyKey | None = None
    pricer: Pricer | None = None
    # The one of several servers that it was sent to.
    server: str | None = None
    sent_at: float = 0.0
    ended: bool = False
