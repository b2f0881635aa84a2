"""Rows from JSON, JSON Lines and YAML files."""

import json
import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from evaltap.core.errors import InputError
from evaltap.core.limits import MAX_NESTING
from evaltap.datasets.files import read_text, without_fence
from evaltap.datasets.rows import Rows
from evaltap.datasets.yaml_reader import load_yaml

_WRAPPERS = ("cases", "examples", "tests", "data", "rows", "records", "items")
_GAP = re.compile(r"[\s,:\ufeff\x1a]*")


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        repeated = next(key for key, _ in pairs if mapping.pop(key, pairs) is pairs)
        raise InputError(f"The key `{repeated}` appears twice in one object.", "Keep one of them.")
    return mapping


# Python and pandas write NaN for an empty cell.
_DECODER = json.JSONDecoder(
    object_pairs_hook=_unique_keys, parse_constant=lambda word: None if word == "NaN" else word, strict=False
)


def parse_json_cell(text: str) -> Any:
    """The list or object that a cell holds, or else its text."""
    if text.lstrip().startswith(("[", "{")):
        try:
            return _DECODER.decode(text)
        except (ValueError, RecursionError):
            pass
    return text


class _JsonText:
    """Reads one value at a time, so that each has a line and a large file is never in memory twice."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.text = without_fence(read_text(path))

    def place_of(self, offset: int) -> str:
        line = self.text.count("\n", 0, offset) + 1
        return f"{self.path}:{line}"

    def values(self, offset: int, until: str = "") -> Iterator[tuple[int, Any]]:
        """Each value from `offset` on, with its own offset."""
        text, size, skip_gap, decode = self.text, len(self.text), _GAP.match, _DECODER.raw_decode
        while (offset := skip_gap(text, offset).end()) < size and text[offset] != until:  # type: ignore[union-attr]
            try:
                value, end = decode(text, offset)
            except json.JSONDecodeError as error:
                near = text[error.pos : error.pos + 20].partition("\n")[0]
                message = f"This is not valid JSON at column {error.colno}, `{near}`: {error.msg.removesuffix(' at')}."
                fix = "JSON has double quotes, no comments and no comma before a closing bracket."
                raise InputError(message, fix, place=self.place_of(error.pos)) from None
            except InputError as error:
                raise error.at(self.place_of(offset)) from None
            except (RecursionError, ValueError):
                message = f"The JSON is nested more than {MAX_NESTING} levels deep, or has a number too long to read."
                raise InputError(message, "Simplify it.", place=self.place_of(offset)) from None
            yield offset, value
            offset = end
        if until and not re.compile(rf"\{until}{_GAP.pattern}\Z").match(text, offset):
            message = "The list is never closed." if offset == size else "More text follows the end of the list."
            raise InputError(message, "Write one list of cases, or one object a line.", place=self.place_of(offset))


def json_rows(path: Path) -> Rows:
    """One list, one object around a list, or one object after another, whatever the file is named."""
    source = _JsonText(path)
    return Rows(_by_line(source.text, _rows_by_offset(source, path)), str(path), lambda line: f"{path}:{line}")


def _by_line(text: str, rows: Iterator[tuple[int, Any]]) -> Iterator[tuple[int, Any]]:
    """Lines are counted as the rows go by, so that the text need not outlive them."""
    line, counted = 1, 0
    for offset, row in rows:
        line, counted = line + text.count("\n", counted, offset), offset
        yield line, row


def _rows_by_offset(source: _JsonText, path: Path) -> Iterator[tuple[int, Any]]:
    if opening := re.match(r"\s*\[", source.text):
        return source.values(opening.end(), until="]")
    values = source.values(0)
    first = list(islice(values, 2))
    if len(first) == 1 and isinstance(data := first[0][1], dict):
        # One line of JSON Lines is one case, even if it has a list named `items`.
        is_document = path.suffix.lower() == ".json" or list(data) == ["cases"]
        if is_document and (key := _wrapper_key(data, path)):
            keys_and_values = source.values(first[0][0] + 1)
            start, _ = next(islice(keys_and_values, 2 * list(data).index(key) + 1, None))
            return islice(source.values(start + 1), len(data[key]))
    return chain(first, values)


def yaml_rows(path: Path) -> Rows:
    document = load_yaml(path)
    data = document.data
    if isinstance(data, list):
        return Rows(enumerate(data), str(path), lambda index: f"{path}:{document.line_of((index,))}")
    if key := _wrapper_key(data, path):
        return Rows(enumerate(data[key]), str(path), lambda index: f"{path}:{document.line_of((key, index))}")
    return Rows([] if data is None else [(document.line_of(()), data)], str(path), lambda line: f"{path}:{line}")


def _wrapper_key(data: Any, path: Path) -> str | None:
    """The key under which a file's only mapping holds the cases. None if that mapping is itself a case."""
    if not isinstance(data, dict) or "inputs" in data:
        return None
    lists = [key for key, value in data.items() if isinstance(value, list) and all(type(row) is dict for row in value)]
    wrappers = ["cases"] if "cases" in lists else [key for key in lists if key in _WRAPPERS]
    if len(wrappers) == 1:
        return wrappers[0]
    if any(isinstance(value, dict | list) for value in data.values()):
        message = f"The file holds one mapping, with the keys {', '.join(islice(data, 10))}, and no list of cases."
        raise InputError(message, "Write a list of cases, alone or under `cases`.", place=str(path))
    return None
