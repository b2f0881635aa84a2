"""Exceptions from the user's code, as text."""

from pathlib import Path

from evaltap.core.errors import EvaltapError
from evaltap.core.jsondata import valid_text

_MAX_MESSAGE = 4_000
_LAST_FRAMES = 20


def describe(error: BaseException) -> str:
    """One exception, without its traceback."""
    import traceback

    while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
        error = error.exceptions[0]
    if isinstance(error, EvaltapError):
        return valid_text(str(error))
    # The traceback module copes with an exception whose own __str__ raises.
    line = "".join(traceback.format_exception_only(error)).strip()
    line = line.removeprefix(f"{type(error).__module__}.")
    return valid_text(line[:_MAX_MESSAGE])


def format_traceback(error: BaseException) -> str | None:
    """The frames that are not ours, or None if there are none."""
    import traceback

    ours = str(Path(__file__).parent.parent)
    frames = [f for f in traceback.extract_tb(error.__traceback__) if not f.filename.startswith((ours, "<frozen"))]
    return valid_text("".join(traceback.format_list(frames[-_LAST_FRAMES:]))) or None
