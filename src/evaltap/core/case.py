"""A test case."""

from collections.abc import Callable, Iterable
from typing import Any

from msgspec import Struct

from evaltap.core.errors import InputError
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


def for_each_case(cases: Iterable[Case], check: Callable[[Case], object]) -> None:
    """Raise the problem of the first case that has one, saying how many more do."""
    first, count = None, 0
    for case in cases:
        try:
            check(case)
        except InputError as error:
            first, count = first or (case, error), count + 1
    if first:
        more = f" and {count - 1} more" if count > 1 else ""
        raise first[1].at(f"case {first[0].id}{more}")
