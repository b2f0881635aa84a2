"""A check, and the one object that it reads."""

from collections.abc import Awaitable, Callable
from typing import Any

from msgspec import Struct

from evaltap.core.answer import answer_of
from evaltap.core.case import Case
from evaltap.core.question import Asker
from evaltap.core.score import Score
from evaltap.core.trace import Trace

_UNREAD: Any = object()


class Context:
    """All the evidence about one execution."""

    __slots__ = ("_answer", "ask", "case", "evidence", "repeat", "returned", "trace")

    def __init__(self, case: Case, trace: Trace, evidence: Any = None, repeat: int = 0, returned: Any = None) -> None:
        self.case = case
        self.trace = trace
        self.evidence = evidence
        self.repeat = repeat
        # The very object that a Python app returned. None once only the stored trace is left.
        self.returned = returned
        # Puts a question to a judge. The engine sets it if any check has one.
        self.ask: Asker | None = None
        self._answer = _UNREAD

    @property
    def answer(self) -> Any:
        """What built-in checks grade. Raises `Unanswered` if there is none."""
        if self._answer is _UNREAD:
            self._answer = answer_of(self.trace.output)
        return self._answer


class Check(Struct, frozen=True):
    """A stateless function from evidence to scores.

    The engine turns `Unanswered` into a failed score, and any other exception into an error.
    """

    name: str
    # A hash of all that decides the scores: options, the content of files, source code.
    version: str
    grade: Callable[[Context], list[Score] | Awaitable[list[Score]]]
    # Called on each case before the app is. Raises `InputError` if the check could not grade that case.
    validate: Callable[[Case], None] | None = None
    # It runs the user's code, which may be slow, hang or await.
    runs_user_code: bool = False
    # It reads model or tool calls, so it would pass blindly in a run where the tap saw none.
    needs_calls: bool = False
    # The `ModelSpec` of each judge that it asks.
    judges: tuple[Any, ...] = ()
    # The failure modes that it would catch. They are no part of its version.
    covers: tuple[str, ...] = ()
    # Those that it also catches as one case's own check, where a fixed value is that case's right answer.
    covers_as_own: tuple[str, ...] = ()

    @property
    def identity(self) -> str:
        return f"{self.name}@{self.version}"


def check_name(identity: str) -> str:
    return identity.rpartition("@")[0]
