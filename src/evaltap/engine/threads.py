"""Threads for blocking code that runs several cases at once."""

import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue

from evaltap.engine.watchdog import TimeUp


class Threads:
    """Daemon threads, made as needed. The standard pool joins its threads at exit, so a hung case would hold it up."""

    def __init__(self) -> None:
        self._idle: list[SimpleQueue[Callable[[], bool] | None]] = []
        self._closed = False

    def submit(self, function: Callable[[], bool]) -> None:
        """`function` returns whether its thread may be used again."""
        if self._idle:
            inbox = self._idle.pop()
        else:
            inbox = SimpleQueue()
            threading.Thread(target=self._serve, args=(inbox,), name="evaltap-case", daemon=True).start()
        inbox.put(function)

    def close(self) -> None:
        self._closed = True
        while self._idle:
            self._idle.pop().put(None)

    def _serve(self, inbox: "SimpleQueue[Callable[[], bool] | None]") -> None:
        with suppress(TimeUp):
            while (function := inbox.get()) is not None:
                if not function() or self._closed:
                    return
                self._idle.append(inbox)
