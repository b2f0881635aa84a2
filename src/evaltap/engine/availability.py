"""Tells an app that cannot use its model at all from one that fails on a case."""

from typing import Generic, TypeVar

from evaltap.core.errors import Unavailable
from evaltap.core.trace import Trace
from evaltap.models.client import is_unknown_model

T = TypeVar("T")

# An app that cannot use its model on this many cases in a row will fail on the rest too.
_IN_A_ROW = 3


class Availability(Generic[T]):
    """Holds back executions that may say nothing about the app. If so, they are never saved, and a resume does them."""

    def __init__(self) -> None:
        self._held: list[T] = []
        self._cause = ""
        self._has_answered = False

    def sift(self, execution: T, trace: Trace) -> list[T]:
        """The executions that are now known to count. Raises `Unavailable`."""
        if (cause := _cause(trace)) is None:
            self._has_answered = True
            return [*self._let_go(), execution]
        self._held.append(execution)
        self._cause = cause
        if len(self._held) >= _IN_A_ROW:
            self._let_go()
            raise Unavailable(cause)
        return []

    def settle(self) -> list[T]:
        """Those still held when no more will come. Raises `Unavailable` if the model never answered."""
        held = self._let_go()
        if held and not self._has_answered:
            raise Unavailable(self._cause)
        return held

    def _let_go(self) -> list[T]:
        held, self._held = self._held, []
        return held


def _cause(trace: Trace) -> str | None:
    """Why the app could not use its model at all, if that is what happened."""
    calls = trace.calls
    if not calls or any(call.reply.error is None for call in calls) or (error := calls[-1].reply.error) is None:
        return None
    last = calls[-1]
    if last.status == 0 and error.startswith("Cannot reach"):
        return f"{error} Start the app's model server."
    if last.status in (401, 403):
        return f"{last.url} refused the app's key ({error})."
    if last.status == 404 or (last.status == 400 and is_unknown_model(error)):
        return f"{last.url} does not know the model `{last.model}` ({error})."
    return None
