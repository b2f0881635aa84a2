"""A test case."""

from typing import Any

from msgspec import Struct

from evaltap.core.jsondata import content_hash


class Case(Struct, omit_defaults=True, gc=False):
    """Inputs for the app and what is expected of it. All fields but `original` are JSON data."""

    id: str
    inputs: dict[str, Any]
    expected: Any = None
    metadata: dict[str, Any] | None = None
    tags: tuple[str, ...] = ()
    group: str | None = None
    split: str | None = None
    # This case's own checks, each written as in a suite file.
    checks: tuple[Any, ...] = ()
    # For a target of recorded outputs, one output per repeat. They are no part of the case's identity.
    recorded: tuple[Any, ...] = ()
    # For a case given in Python with values that JSON cannot hold: (inputs, expected) as given. Never stored.
    original: tuple[dict[str, Any], Any] | None = None

    def content_hash(self) -> str:
        """Equal for two cases that ask the same of the app and of the checks."""
        return content_hash((self.inputs, self.expected, self.metadata or None))
