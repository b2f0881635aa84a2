"""The execution that a model call belongs to."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Literal

from evaltap.core.clock import Clock
from evaltap.core.trace import ModelCall


class Scope:
    """What the tap has seen of one repeat of one case."""

    def __init__(self, case_id: str, repeat: int, clock: Clock) -> None:
        self.case_id = case_id
        self.repeat = repeat
        self.clock = clock
        # A stopped execution timed out or was interrupted, and may make no more calls.
        self.state: Literal["open", "finished", "stopped"] = "open"
        self.calls: list[ModelCall] = []
        # How many replies each request has had, by its hash.
        self.asked: dict[str, int] = {}
        # What makes the execution an error even if the app hides it, by the hash of the request.
        self.faults: dict[str, str] = {}
        self.flags: list[str] = []
        # How long the replayed calls took when they were live. Latency must not look better for a replay.
        self.saved_seconds = 0.0
        # For each reply that the app began to get, what ends its call if the app never reads on or closes it.
        self.unread: list[Callable[[], None]] = []
        # Where only its time ties a call to this execution: whether the request's body shows it to be another's.
        self.disowns: Callable[[bytes], bool] | None = None

    def end_reads(self) -> None:
        while self.unread:
            self.unread.pop(0)()

    def flag(self, text: str) -> None:
        if text not in self.flags:
            self.flags.append(text)


# Marks traffic that is not the app's, such as a check's or our own. The ways in leave it alone.
OUTSIDE = Scope("", 0, Clock(0))

# None where nothing says whose traffic it is, as on a thread that the app started.
current_scope: ContextVar[Scope | None] = ContextVar("evaltap_scope", default=None)
