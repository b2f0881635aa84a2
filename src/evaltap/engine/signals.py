"""The process's signal handlers, shared by all the runs that are going on its main thread."""

import os
import signal
import threading
from types import FrameType
from typing import Any, Protocol

# Ignored by default and hardly ever used, unlike SIGALRM, which apps and test runners take.
ALARM: int | None = getattr(signal, "SIGURG", None)


class Listener(Protocol):
    def on_alarm(self, frame: FrameType | None) -> None: ...

    def on_interrupt(self) -> bool:
        """Returns whether it will raise KeyboardInterrupt itself, at a better moment."""


_listeners: list[Listener] = []
# By signal: the process in which we took it, and the handler that it had.
_taken: dict[int, tuple[int, Any]] = {}


def listen(listener: Listener) -> bool:
    """Returns False off the main thread, which alone gets signals."""
    if threading.current_thread() is not threading.main_thread():
        return False
    if not _listeners:
        if ALARM is not None:
            _take(ALARM, _on_alarm)
        for number in (signal.SIGINT, signal.SIGTERM):
            if signal.getsignal(number) not in (signal.SIG_IGN, None):
                _take(number, _on_interrupt)
    _listeners.append(listener)
    return True


def stop_listening(listener: Listener) -> None:
    _listeners.remove(listener)
    if not _listeners:
        _give_back()


def _take(number: int, handler: Any) -> None:
    _taken[number] = (os.getpid(), signal.signal(number, handler) or signal.SIG_DFL)


def _give_back() -> None:
    for number, (_, before) in _taken.items():
        if signal.getsignal(number) in (_on_alarm, _on_interrupt):
            signal.signal(number, before)


def _on_alarm(_: int, frame: FrameType | None) -> None:
    for listener in _listeners:
        listener.on_alarm(frame)


def _on_interrupt(number: int, frame: FrameType | None) -> None:
    process, before = _taken[number]
    if process != os.getpid():  # A worker that the app forked.
        _give_back()
        signal.raise_signal(number)
        return
    if callable(before):
        try:
            before(number, frame)
            return
        except (KeyboardInterrupt, SystemExit):  # Left to rise, SystemExit would pass for one case's crash.
            pass
    deferred = [listener.on_interrupt() for listener in _listeners]
    if not deferred or not all(deferred):
        raise KeyboardInterrupt
