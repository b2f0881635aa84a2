"""Interrupts user code that is blocking past its time limit, or past Ctrl-C."""

import signal
import sys
import threading
from collections.abc import Callable
from contextvars import ContextVar
from types import FrameType
from typing import Any

from evaltap.core.clock import Clock
from evaltap.engine import signals
from evaltap.tap import current_scope
from evaltap.usercode.origins import is_library

_POLL_SECONDS = 0.05
# How long stopped work gets to clean up, for instance to kill its process.
CLEAN_UP_SECONDS = 0.5

current_clock: ContextVar[Clock | None] = ContextVar("evaltap_clock", default=None)


class TimeUp(BaseException):
    """Not an Exception, so that an app's `except Exception` lets it through."""


class Watchdog:
    """On the main thread it uses a signal, which also ends a sleep or a read. Other threads end when they next wake."""

    def __init__(self) -> None:
        # The thread on which each clock's code runs.
        self.watched: dict[Clock, int] = {}
        # Ctrl-C has come, whether or not the app swallowed the KeyboardInterrupt.
        self.interrupted = False
        # If set, a first Ctrl-C outside the user's code calls this, and raises nothing.
        self.defer: Callable[[], None] | None = None
        self._closed = threading.Event()
        self._warned: Clock | None = None
        self._tracer: Any = None
        self._listening = signals.listen(self)
        # The thread that a signal can reach, if any.
        self.signalled_thread = threading.get_ident() if self._listening and signals.ALARM else None
        threading.Thread(target=self._patrol, name="evaltap-watchdog", daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        if self._listening:
            signals.stop_listening(self)

    def release(self, clock: Clock) -> None:
        self.watched.pop(clock, None)
        if clock is self._warned and threading.get_ident() == self.signalled_thread:
            self._warned = None
            sys.settrace(self._tracer)

    def interrupt(self, thread: int) -> None:
        if thread == self.signalled_thread and signals.ALARM:
            signal.pthread_kill(thread, signals.ALARM)
        else:
            _raise_in(thread)

    def on_interrupt(self) -> bool:
        again, self.interrupted = self.interrupted, True
        if clock := self._running_clock():
            _refuse_model_calls(clock)
            clock.leave(CLEAN_UP_SECONDS)  # In case the app swallows it and goes on.
        if self.defer:
            self.defer()
        return self.defer is not None and not again and clock is None

    def on_alarm(self, frame: FrameType | None) -> None:
        clock = self._running_clock()
        if clock is None or clock.remaining >= 0:
            return
        _refuse_model_calls(clock)
        for other, thread in self.watched.copy().items():
            if other is not clock and thread == self.signalled_thread:
                other.credit(min(other.elapsed, clock.elapsed))  # Tasks on the same loop stood still meanwhile.
        if self._warned is not clock:
            self._warned, self._tracer = clock, sys.gettrace() if self._warned is None else self._tracer
        else:
            # The app swallowed it, say with a bare `except` in a retry loop. Raise again inside that handler.
            sys.settrace(lambda *_: None)
            while frame is not None:
                if not is_library(frame.f_code.co_filename):
                    frame.f_trace = self._raise_on_next_line
                frame = frame.f_back
        raise TimeUp

    def _patrol(self) -> None:
        while not self._closed.wait(_POLL_SECONDS):
            for clock, thread in self.watched.copy().items():
                if clock.remaining < -_POLL_SECONDS and self.watched.get(clock) == thread:
                    self.interrupt(thread)

    def _running_clock(self) -> Clock | None:
        """That of the user's code that is running here and now."""
        clock = current_clock.get()
        return clock if clock in self.watched else None

    def _raise_on_next_line(self, _: FrameType, event: str, __: object) -> Any:
        if event == "line" and (clock := self._running_clock()) and clock.remaining < 0:
            raise TimeUp
        return self._raise_on_next_line if event == "exception" else None


def _raise_in(thread: int) -> None:
    from ctypes import c_ulong, py_object, pythonapi

    send = pythonapi.PyThreadState_SetAsyncExc
    send(c_ulong(thread), py_object(TimeUp))
    if sys.version_info < (3, 12):
        # Until some thread takes such an exception, Python 3.11 spins for ever in any code that coverage or a
        # debugger traces. The other thread may never wake, so this one takes one too.
        try:  # noqa: SIM105 - entering a context manager would be such code
            send(c_ulong(threading.get_ident()), py_object(TimeUp))
        except TimeUp:
            pass


def _refuse_model_calls(clock: Clock) -> None:
    if (scope := current_scope.get()) and scope.clock is clock:
        scope.state = "stopped"
