"""The wait at a local server that takes our requests one at a time.

Nothing is held back, so a parallel server is never slowed. A request is taken to be waiting in line for as long as
the server keeps answering those sent with or before it. Once a later one overtakes it, there was no line.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

from evaltap.core.clock import Clock

# Requests sent this close together may arrive in any order.
_TOGETHER_SECONDS = 0.25


class Line:
    def __init__(self) -> None:
        self._answered_at = 0.0
        # Of the requests that were answered, when the newest was sent.
        self._newest_sent_at = 0.0

    @contextmanager
    def joined(self, clock: Clock) -> Iterator[None]:
        """Around one request. Its wait stays in the case's latency, but does not count against the time limit."""
        sent_at, earlier = monotonic(), clock.excused() if clock.excused else 0.0

        def waited() -> float:
            overtaken = self._newest_sent_at > sent_at + _TOGETHER_SECONDS
            return earlier if overtaken else earlier + max(0.0, self._answered_at - sent_at)

        clock.excused = waited
        try:
            yield
        finally:
            total = waited()
            clock.excused = lambda: total
        self._answered_at, self._newest_sent_at = monotonic(), max(self._newest_sent_at, sent_at)
