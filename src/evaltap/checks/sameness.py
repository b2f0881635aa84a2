"""When two values are the same, and where they differ."""

import re
from collections.abc import Iterator
from typing import Any

from evaltap.checks.schemas import place
from evaltap.text.jsontext import data_or_text
from evaltap.text.normalise import clip, normalise, quote

_PLAIN_NUMBER = r"-?(?:0|[1-9][0-9]{0,200})(\.[0-9]+)?([eE][+-]?[0-9]{1,2})?"
_CONSTANTS = {"true": True, "false": False, "null": None}


def same(actual: Any, wanted: Any, ignore_case: bool = False) -> bool:
    """Whether an answer is the wanted value. Either may be text that spells the other, as a CSV cell does."""
    if isinstance(actual, str) and isinstance(wanted, str) and _same_plain(actual, wanted, ignore_case):
        return True
    return next(differences(*comparable(actual, wanted), ignore_case=ignore_case), None) is None


def comparable(actual: Any, wanted: Any) -> tuple[Any, Any]:
    actual, wanted = data_or_text(actual), data_or_text(wanted)
    if isinstance(actual, str) == isinstance(wanted, str):
        return actual, wanted
    return _spelled(actual), _spelled(wanted)


def differences(
    actual: Any, wanted: Any, steps: tuple[str | int, ...] = (), *, ignore_case: bool = False, partial: bool = False
) -> Iterator[str]:
    """Each field that differs, in words. If `partial`, objects may have further keys."""
    if isinstance(actual, dict) and isinstance(wanted, dict):
        for key, value in wanted.items():
            if key in actual:
                yield from differences(actual[key], value, (*steps, key), ignore_case=ignore_case, partial=partial)
            else:
                yield f"{place(steps)} has no `{clip(key)}`"
        if not partial:
            yield from (f"{place(steps)} has the unexpected key {quote(key)}" for key in actual if key not in wanted)
    elif isinstance(actual, list) and isinstance(wanted, list):
        if len(actual) != len(wanted):
            yield f"{place(steps)} has {len(actual)} items, expected {len(wanted)}"
            return
        for index, (item, value) in enumerate(zip(actual, wanted, strict=True)):
            yield from differences(item, value, (*steps, index), ignore_case=ignore_case, partial=partial)
    elif not _same_plain(actual, wanted, ignore_case):
        kinds = ("", "") if kind_of(actual) == kind_of(wanted) else (f" ({kind_of(actual)})", f" ({kind_of(wanted)})")
        yield f"{place(steps)} is {quote(actual)}{kinds[0]}, expected {quote(wanted)}{kinds[1]}"


def kind_of(value: Any) -> str:
    kinds = ((bool, "a boolean"), (str, "text"), (int | float, "a number"), (list, "a list"), (dict, "an object"))
    return next((word for kind, word in kinds if isinstance(value, kind)), "null")


def _same_plain(actual: Any, wanted: Any, ignore_case: bool) -> bool:
    if isinstance(actual, str) and isinstance(wanted, str):
        return actual == wanted or normalise(actual, ignore_case).strip() == normalise(wanted, ignore_case).strip()
    return isinstance(actual, bool) == isinstance(wanted, bool) and bool(actual == wanted)


def _spelled(value: Any) -> Any:
    """The number or constant that a text spells. With a leading zero it is a code, and stays text."""
    if not isinstance(value, str):
        return value
    text = normalise(value, ignore_case=True).strip()
    if number := re.fullmatch(_PLAIN_NUMBER, text):
        return float(text) if number[1] or number[2] else int(text)
    return _CONSTANTS.get(text, value)
