"""When each of our own model calls may leave."""

import threading
from time import monotonic


class Pace:
    """By model. It speaks in waits and not in times, since its callers may be on other machines."""

    def __init__(self) -> None:
        # No request leaves before these: the rate limit's next turn, and the end of the server's Retry-After.
        self._next_turn: dict[str, float] = {}
        self._quiet_until: dict[str, float] = {}
        self._lock = threading.Lock()

    def take_turn(self, model: str, interval: float) -> float:
        """How long to wait. The turn after this one is `interval` later."""
        with self._lock:
            now = monotonic()
            turn = max(now, self._next_turn.get(model, now), self._quiet_until.get(model, now))
            self._next_turn[model] = turn + interval
        return turn - now

    def keep_quiet(self, model: str, seconds: float) -> None:
        with self._lock:
            self._quiet_until[model] = max(self._quiet_until.get(model, 0.0), monotonic() + seconds)

    def is_quiet(self, model: str) -> bool:
        return self._quiet_until.get(model, 0.0) > monotonic()
