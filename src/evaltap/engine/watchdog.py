"""Interrupts user code that is blocking past its time limit."""

import signal
import sys
import threading
from collections.abc import Callable
from contextvars import ContextVar
from types import FrameType
from typing import Any

from evaltap.core.clock import Clock
from evaltap.usercode.fingerprint import is_library

_POLL_SECONDS = 0.05
# Ignored by default and hardly ever used, unlike SIGALRM, which apps and test runners take.
_SIGNAL: int | None = getattr(signal, "SIGURG", None)

current_clock: ContextVar[Clock | None] = ContextVar("evaltap_clock", default=None)


class TimeUp(BaseException):
    """Not an Exception, so that an app's `except Exception` lets it through."""


class Watchdog:
    """On the main thread it uses a signal, which also ends a sleep or a read. Other threads end when they next wake."""

    def __init__(self) -> None:
        # The thread on which each clock's code runs.
        self.watched: dict[Clock, int] = {}
        # Set by Ctrl-C, in case the app swallows the KeyboardInterrupt.
        self.interrupted = False
        self._main = threading.main_thread().ident
        self._closed = threading.Event()
        self._restore: list[Callable[[], object]] = []
        self._warned: Clock | None = None
        self._tracer: Any = None

    def start(self) -> None:
        self.can_signal = threading.get_ident() == self._main and _SIGNAL is not None
        if self.can_signal and _SIGNAL is not None:
            self._handle(_SIGNAL, self._on_signal)
            if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
                self._handle(signal.SIGINT, self._on_interrupt)
            if signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
                self._handle(signal.SIGTERM, self._on_interrupt)
        threading.Thread(target=self._patrol, name="evaltap-watchdog", daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        while self._restore:
            self._restore.pop()()

    def release(self, clock: Clock) -> None:
        self.watched.pop(clock, None)
        if clock is self._warned and threading.get_ident() == self._main:
            self._warned = None
            sys.settrace(self._tracer)

    def _handle(self, number: int, handler: Callable[[int, FrameType | None], None]) -> None:
        before = signal.signal(number, handler)
        self._restore.append(lambda: signal.signal(number, before))

    def _patrol(self) -> None:
        while not self._closed.wait(_POLL_SECONDS):
            for clock, thread in self.watched.copy().items():
                if clock.remaining < -_POLL_SECONDS:
                    self.interrupt(thread)

    def interrupt(self, thread: int) -> None:
        if thread == self._main and self.can_signal and _SIGNAL is not None:
            signal.pthread_kill(thread, _SIGNAL)
        else:
            import ctypes

            ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(TimeUp))

    def _is_overdue(self) -> bool:
        clock = current_clock.get()
        return clock is not None and clock in self.watched and clock.remaining < 0

    def _on_signal(self, _: int, frame: FrameType | None) -> None:
        if not self._is_overdue():
            return
        if self._warned is not current_clock.get():
            self._warned, self._tracer = current_clock.get(), sys.gettrace()
        else:
            # The app swallowed it, say with a bare `except` in a retry loop. Raise again inside that handler.
            sys.settrace(lambda *_: None)
            while frame is not None:
                if not is_library(frame.f_code.co_filename):
                    frame.f_trace = self._raise_on_next_line
                frame = frame.f_back
        raise TimeUp

    def _raise_on_next_line(self, _: FrameType, event: str, __: object) -> Any:
        if event == "line" and self._is_overdue():
            raise TimeUp
        return self._raise_on_next_line if event == "exception" else None

    def _on_interrupt(self, _: int, __: FrameType | None) -> None:
        self.interrupted = True
        raise KeyboardInterrupt
