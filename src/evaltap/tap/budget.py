"""A hard cap on the model calls that leave through any tap that shares it."""

import threading
from collections import Counter
from collections.abc import Callable, Iterable

SPENT = "The budget of model calls is spent."


class Budget:
    """`record` gets each call's role before the call is sent, so that a kill cannot lose it from the count."""

    def __init__(self, limit: int, earlier: Iterable[str], record: Callable[[str], object]) -> None:
        self.limit = limit
        self.by_role = Counter(earlier)
        self.refused = 0
        self._record = record
        self._lock = threading.Lock()

    @property
    def spent(self) -> int:
        return self.by_role.total()

    def take(self, role: str) -> bool:
        """Whether one more call may be sent."""
        with self._lock:
            if self.spent >= self.limit:
                self.refused += 1
                return False
            self._record(role)
            self.by_role[role] += 1
            return True
