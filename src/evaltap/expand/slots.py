"""Putting slot values in place of `${name}`."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from evaltap.core.errors import InputError, did_you_mean
from evaltap.core.jsondata import as_data, json_text
from evaltap.expand.hangul import agree

# Not {{ name }}, which a case's checks use for their own templates.
_SLOT = re.compile(r"\$(\$?)\{([^{}\n]+)\}")
_PATTERN_KEYS = ("regex", "not_regex", "pattern")


class Filler:
    """Fills text and data with one value for each slot, and remembers which were used."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self._values = dict(values)
        for name, value in values.items():
            if isinstance(value, dict):
                self._values.update({f"{name}.{field}": item for field, item in value.items()})
        self.used: dict[str, Any] = {}

    def data(self, value: Any, as_text: Callable[[str], str] | None = None) -> Any:
        """Text that is one slot and nothing else takes the value's own type."""
        if isinstance(value, list | tuple):
            return [self._under(index, item, as_text) for index, item in enumerate(value)]
        if isinstance(value, dict):
            return {self._text(key, as_text): self._under(key, item, as_text) for key, item in value.items()}
        if not isinstance(value, str) or "${" not in value:
            return value
        whole = _SLOT.fullmatch(value)
        if whole and not whole[1] and as_text is not _in_pattern and type(self._value(whole[2])) is not str:
            return self._value(whole[2])
        return self._text(value, as_text)

    def checks(self, checks: Any) -> tuple[Any, ...]:
        return tuple(self._under("checks", checks, _in_check))

    def _under(self, key: str | int, value: Any, as_text: Callable[[str], str] | None) -> Any:
        if as_text and isinstance(key, str):
            as_text = _in_pattern if key in _PATTERN_KEYS else _in_check
        try:
            return self.data(value, as_text)
        except InputError as error:
            raise error.under(key) from None

    def _text(self, text: str, as_text: Callable[[str], str] | None) -> str:
        opening, *rest = _SLOT.split(text)
        pieces = [opening]
        for escaped, name, following in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
            if escaped:
                pieces += [f"${{{name}}}", following]
            else:
                value = self._value(name)
                word = str(value) if isinstance(value, str) else json_text(as_data(value))
                pieces += [as_text(word) if as_text else word, agree(word, following)]
        return "".join(pieces)

    def _value(self, name: str) -> Any:
        if name not in self._values:
            fix = f"{did_you_mean(name, self._values)} For the text itself, write `$${{{name}}}`."
            raise InputError(f"There is no slot `{name}`.", fix)
        self.used[name] = self._values[name]
        return self._values[name]


def _in_check(word: str) -> str:
    if "{{" in word or "{%" in word or "{#" in word:
        raise InputError(
            f"The slot value `{word}` would be read as a template in this check.",
            "Put the slot in `expected`, and write `{{ expected }}` here.",
        )
    return word


def _in_pattern(word: str) -> str:
    return re.escape(_in_check(word))
