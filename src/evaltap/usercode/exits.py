"""The user's code must not be able to end the process with an exit code that means "passed"."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from os import _exit
from typing import NoReturn

_NO_VERDICT = 3
# The process of each block that is open.
_guarded: list[int] = []


@contextmanager
def no_silent_exit() -> Iterator[None]:
    """`os._exit` raises nothing that could be caught. In the block it still ends the process, but with no verdict."""
    _guarded.append(os.getpid())
    if os._exit is _exit:
        os._exit = _exit_without_verdict
    try:
        yield
    finally:
        _guarded.pop()
        if not _guarded and os._exit is _exit_without_verdict:
            os._exit = _exit


def _exit_without_verdict(status: int) -> NoReturn:
    if os.getpid() in _guarded:  # A worker that the app forked ends this way by right.
        os.write(2, b"The app or a check called os._exit, so there is no verdict. Have it return or raise.\n")
        status = _NO_VERDICT
    _exit(status)
