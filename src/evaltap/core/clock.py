"""The time limit of one execution."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic


class Clock:
    __slots__ = ("_paused_at", "_started", "limit")

    def __init__(self, limit: float) -> None:
        self.limit = limit
        self._started = monotonic()
        self._paused_at = 0.0

    def restart(self) -> None:
        self._started = monotonic()

    def credit(self, seconds: float) -> None:
        """Take back time that turned out not to be the app's."""
        self._started += seconds

    @property
    def elapsed(self) -> float:
        return (self._paused_at or monotonic()) - self._started

    @property
    def remaining(self) -> float:
        return self.limit - self.elapsed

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
