"""What a check may ask a judge."""

from collections.abc import Awaitable, Callable
from typing import Any

from msgspec import Struct


class Unreadable(ValueError):
    """A judge's reply holds no single verdict. The message says why."""


class Question(Struct, frozen=True):
    system: str
    user: str
    # The JSON Schema of a reply, for a server that can hold the model to it.
    schema: dict[str, Any]
    # From the reply's text to the verdict. Raises `Unreadable`.
    read: Callable[[str], Any]


# From a model's spec and a question to the verdict. Raises `CheckError` if there is none to be had.
Asker = Callable[[Any, Question], Awaitable[Any]]
