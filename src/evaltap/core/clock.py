"""The time limit of one execution."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic


class Clock:
    __slots__ = ("_paused_at", "_started", "excused", "limit")

    def __init__(self, limit: float) -> None:
        self.limit = limit
        # Seconds that count in `elapsed` but not against the limit. Asked only once the limit has passed.
        self.excused: Callable[[], float] | None = None
        self._started = monotonic()
        self._paused_at = 0.0

    def restart(self) -> bool:
        """Returns whether the time so far was within the limit."""
        before, self._started = self._started, monotonic()
        return self._started - before <= self.limit

    def credit(self, seconds: float) -> None:
        """Take back time that turned out not to be the app's."""
        self._started += seconds

    def leave(self, seconds: float) -> None:
        """Have just this long remain."""
        self.excused = None
        self.limit = min(self.limit, self.elapsed + seconds)
        self._started += seconds - self.remaining

    @property
    def elapsed(self) -> float:
        return (self._paused_at or monotonic()) - self._started

    @property
    def remaining(self) -> float:
        return self.remaining_after(self.elapsed)

    def remaining_after(self, seconds: float) -> float:
        remaining, excused = self.limit - seconds, self.excused
        return remaining + excused() if excused and remaining <= 0 else remaining

    @contextmanager
    def paused(self) -> Iterator[None]:
        """For waits that are ours and not the app's: rate limits, back-off, loading a library."""
        if self._paused_at:
            yield
            return
        self._paused_at = monotonic()
        try:
            yield
        finally:
            self._started += monotonic() - self._paused_at
            self._paused_at = 0.0
