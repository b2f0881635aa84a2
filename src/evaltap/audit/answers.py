"""Where the answer lies in an output, and what an answer says."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache, reduce
from operator import getitem
from typing import Any

from evaltap.core.answer import answer_of, transcript_in
from evaltap.core.errors import Unanswered
from evaltap.core.jsondata import json_text, leaves
from evaltap.text.jsontext import data_or_text, fenced
from evaltap.text.normalise import normalise
from evaltap.text.numbers import numbers_in

Keys = tuple[str | int, ...]

# Beside one of these, the other keys hold sources or usage, which are left as they are.
_ANSWER_KEYS = ("answer", "final_answer", "response", "reply", "result", "output_text", "답변", "답")
_PROBE = "the answer is here"
# A citation, or the number of a list's item.
NO_QUANTITY = re.compile(r"[\[【]\^?\d{1,4}(?:, ?\d{1,4}){0,9}[\]】]|^[ \t]*+\d{1,2}[.)](?= )", re.MULTILINE)


class Answer:
    """An output's answer as `value`: text, or data if it is data or spells some. Raises `Unanswered`."""

    def __init__(self, output: Any) -> None:
        self._output, self._keys = output, _keys_to_answer(output)
        self._whole = answer_of(output)
        body = fenced(self._whole) if isinstance(self._whole, str) and "```" in self._whole else None
        self._data = data_or_text(body or self._whole)
        # "[1]" is JSON too, but far likelier a citation.
        is_text = isinstance(self._whole, str) and not re.fullmatch(r"\s*\[\d+\]\s*", self._whole)
        self.is_json_text = is_text and not isinstance(self._data, str)
        self._body = body if self.is_json_text else None
        self._data = self._data if self.is_json_text else self._whole
        fields = self._data if isinstance(self._data, dict) else {}
        self._field: Keys = tuple(key for key in _ANSWER_KEYS if isinstance(fields.get(key), str))[:1]
        self.value: Any = reduce(getitem, self._field, self._data)

    def output_with(self, value: Any) -> Any:
        """The output with another answer, and all else as it was."""
        data = _put(self._data, self._field, value)
        if self.is_json_text and not isinstance(data, str):
            data = self._whole.replace(self._body, f"\n{json_text(data)}\n") if self._body else json_text(data)
        return _put(self._output, self._keys, data)


def _keys_to_answer(output: Any) -> Keys:
    """Found by trying, so that `answer_of` alone decides what the answer is."""
    for keys in _candidates(output):
        with suppress(Unanswered):
            if answer_of(_put(output, keys, _PROBE)) == _PROBE:
                return keys
    return ()


def _candidates(output: Any) -> Iterator[Keys]:
    names = [key for key in output if key in ("output", "messages") or len(output) == 1] if type(output) is dict else []
    for keys in [*((name,) for name in names), ()]:
        inner = reduce(getitem, keys, output)
        if isinstance(inner, list) and transcript_in(inner):
            yield from ((*keys, at, "content") for at in reversed(range(len(inner))) if isinstance(inner[at], dict))
        elif isinstance(inner, dict) and "content" in inner:
            yield (*keys, "content")
        yield keys


def _put(data: Any, keys: Keys, value: Any) -> Any:
    if not keys:
        return value
    copy = data.copy()
    copy[keys[0]] = _put(data[keys[0]], keys[1:], value) if keys[1:] else value
    return copy


def map_leaves(data: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(data, dict):
        return {key: map_leaves(value, change) for key, value in data.items()}
    return [map_leaves(item, change) for item in data] if isinstance(data, list) else change(data)


def text_of(data: Any) -> str:
    """Every value in it, normalised."""
    return normalise("\n".join(map(str, leaves(data))), ignore_case=True)


def quantities(data: Any) -> list[Decimal]:
    return list(_quantities_in(text_of(data)))


@lru_cache(maxsize=8)  # Each copy is asked several things in a row, and numbers are slow to read.
def _quantities_in(text: str) -> tuple[Decimal, ...]:
    return tuple(number.value for number in numbers_in(NO_QUANTITY.sub(" ", text)))


def gist(data: Any) -> tuple[str, list[Decimal]]:
    """Equal for answers that differ only in case, spacing, punctuation, citations or how a number is written."""
    return re.sub(r"[\W\d_]+", "", text_of(data)), quantities(data)
