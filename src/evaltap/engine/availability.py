"""Tells an app that cannot use its model at all from one that fails on a case."""

from typing import Generic, TypeVar

from evaltap.core.secrets import Secrets
from evaltap.core.trace import Trace
from evaltap.tap.outages import Outage, outage_of

T = TypeVar("T")

# An app that cannot use its model on this many cases in a row will fail on the rest too.
_IN_A_ROW = 3
# No case brings these about, whereas one may ask for a model or bring a key of its own.
_LOSSES = ("server", "quota")
_FIXES = {"server": "Start the app's model server.", "key": "Check the app's key."}


class Availability(Generic[T]):
    """Holds back executions that may say nothing about the app. If so, they are never saved, and a resume does them."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._held: list[T] = []
        self._outage: Outage | None = None
        self._has_answered = False
        # The addresses that have replied, and whether the latest outage is of one of them.
        self._reached: set[str] = set()
        self._was_reached = False

    def sift(self, execution: T, trace: Trace) -> list[T]:
        """The executions that are now known to count. Raises `Unavailable`."""
        self._reached.update(call.url for call in trace.calls if call.reply.error is None)
        if (outage := _outage(trace)) is None:
            self._has_answered = True
            return [*self._let_go(), execution]
        self._held.append(execution)
        self._outage, self._was_reached = outage, trace.calls[-1].url in self._reached
        if len(self._held) >= _IN_A_ROW:
            self._let_go()
            self._stop(outage)
        return []

    def settle(self) -> list[T]:
        """Those still held when no more will come. Raises `Unavailable` if the model never answered, or is gone."""
        held, outage = self._let_go(), self._outage
        if held and outage and (not self._has_answered or (self._was_reached and outage.kind in _LOSSES)):
            self._stop(outage)
        return held

    def _stop(self, outage: Outage) -> None:
        raise outage.error(self._secrets, _FIXES.get(outage.kind, ""))

    def _let_go(self) -> list[T]:
        held, self._held = self._held, []
        return held


def _outage(trace: Trace) -> Outage | None:
    """Why the app could not use its model at all, or lost it halfway, if that is what happened."""
    outage = outage_of(trace.calls[-1]) if trace.calls and trace.calls[-1].reply.error is not None else None
    if outage is None or (outage.kind in _LOSSES and trace.error is not None):
        return outage
    return None if any(call.reply.error is None for call in trace.calls) else outage
