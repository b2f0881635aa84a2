"""Read JSON of unknown quality. A value of the wrong type counts as absent."""

from typing import Any

Json = dict[str, Any]
# Where a value is, so that it can be changed: the object that holds it, and its key.
Place = tuple[Any, str | int]


def mapping(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def mappings(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def string(value: object) -> str:
    return value if isinstance(value, str) else ""


def count(value: object) -> int | None:
    return value if type(value) is int and 0 <= value < 2**48 else None


def total(*values: object) -> int | None:
    """The sum of the counts that are given. None if none is."""
    given = [number for number in map(count, values) if number is not None]
    return sum(given) if given else None


def remainder(whole: object, part: int | None) -> int | None:
    """What a total leaves beside `part`. None if either is missing, or nothing is left."""
    given = count(whole)
    return given - part if given is not None and part is not None and given > part else None
