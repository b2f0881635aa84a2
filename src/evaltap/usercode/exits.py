"""How the process ends is not for the user's code to decide: exit code 0 means "passed"."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from os import _exit
from typing import NoReturn

_NO_VERDICT = 3
_THREAD_SECONDS = 2
# The process of each block that is open.
_guarded: list[int] = []
# By process, the exit code of a command that has finished.
_settled: dict[int, int] = {}


@contextmanager
def no_silent_exit() -> Iterator[None]:
    """`os._exit` raises nothing that could be caught. In the block it still ends the process, but with no verdict."""
    _guarded.append(os.getpid())
    if os._exit is _exit:
        os._exit = _guarded_exit
    try:
        yield
    finally:
        _guarded.pop()
        if not _guarded and os._exit is _guarded_exit:
            os._exit = _exit


def _guarded_exit(status: int) -> NoReturn:
    if os.getpid() in _guarded:  # A worker that the app forked ends this way by right.
        os.write(2, b"The app or a check called os._exit, so there is no verdict. Have it return or raise.\n")
        status = _NO_VERDICT
    _exit(_settled.get(os.getpid(), status))


def leave_with(code: int) -> NoReturn:
    """Exit in good order, though an exit handler of the app's calls `os._exit` or a thread of its never ends."""
    _settled[os.getpid()], os._exit = code, _guarded_exit
    if _has_awaited_threads():
        threading.Thread(target=_stop_waiting, args=(code,), daemon=True).start()
    sys.exit(code)


def _has_awaited_threads() -> bool:
    return any(not each.daemon and each is not threading.main_thread() for each in threading.enumerate())


def _stop_waiting(code: int) -> None:
    time.sleep(_THREAD_SECONDS)
    if _has_awaited_threads():
        _exit(code)
