"""A hard cap on the model calls that leave through any tap that shares it."""

import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable

from msgspec import Struct

SPENT = "The budget is spent."


class Amounts(Struct, frozen=True):
    """What may be spent, or has been."""

    calls: float = math.inf
    seconds: float = math.inf
    dollars: float = math.inf

    def __add__(self, other: "Amounts") -> "Amounts":
        return Amounts(self.calls + other.calls, self.seconds + other.seconds, self.dollars + other.dollars)

    def __sub__(self, other: "Amounts") -> "Amounts":
        return self + other * -1

    def __mul__(self, times: float) -> "Amounts":
        return Amounts(self.calls * times, self.seconds * times, self.dollars * times)

    def covers(self, cost: "Amounts") -> float:
        """How many times these amounts pay for `cost`."""
        pairs = (self.calls, cost.calls), (self.seconds, cost.seconds), (self.dollars, cost.dollars)
        return max(0.0, min((have / each for have, each in pairs if each > 0), default=math.inf))


NOTHING = Amounts(0, 0, 0)


class Entry(Struct, frozen=True, array_like=True):
    """A call that is about to be sent, or, without a role, the price of one that has ended."""

    role: str
    # Since the budget was first opened, not counting the time between a kill and its resumption.
    seconds: float
    dollars: float = 0.0


class Budget:
    """`record` gets each call before it is sent, so that a kill cannot lose it from the count."""

    def __init__(self, limit: Amounts, earlier: Iterable[Entry], record: Callable[[Entry], object]) -> None:
        self.limit = limit
        self.by_role = Counter[str]()
        self.refused = 0
        # Calls that were answered by a model of no known price.
        self.unpriced = 0
        self._dollars = self._dearest = 0.0
        self._in_flight = 0
        self._began = time.monotonic()
        entry = None
        for entry in earlier:
            self._count(entry)
        self._began -= entry.seconds if entry else 0.0
        self._record = record
        self._lock = threading.Lock()

    @property
    def spent(self) -> Amounts:
        return Amounts(self.by_role.total(), time.monotonic() - self._began, self._dollars)

    def take(self, role: str) -> bool:
        """Whether one more call may be sent. A price is known only afterwards, so each is taken to be the dearest."""
        with self._lock:
            spent, limit = self.spent, self.limit
            dollars = spent.dollars + (self._in_flight + 1) * self._dearest
            is_blind = self.unpriced > 0 and limit.dollars < math.inf
            if spent.calls >= limit.calls or spent.seconds >= limit.seconds or dollars > limit.dollars or is_blind:
                self.refused += 1
                return False
            self._in_flight += 1
            self._add(Entry(role, spent.seconds))
            return True

    def pay(self, dollars: float | None) -> None:
        """A call that was taken has ended. None if it was answered at an unknown price."""
        with self._lock:
            self._in_flight -= 1
            self.unpriced += dollars is None
            if dollars:
                self._add(Entry("", self.spent.seconds, dollars))

    def _add(self, entry: Entry) -> None:
        self._record(entry)
        self._count(entry)

    def _count(self, entry: Entry) -> None:
        if entry.role:
            self.by_role[entry.role] += 1
        self._dollars += entry.dollars
        self._dearest = max(self._dearest, entry.dollars)
