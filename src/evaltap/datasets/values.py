"""The values of a row, as the fields of a case."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from evaltap.core.errors import AppError, InputError
from evaltap.core.jsondata import as_data, valid_text
from evaltap.core.limits import MAX_NESTING
from evaltap.core.options import NumberText
from evaltap.datasets.json_rows import parse_json_cell
from evaltap.datasets.yaml_reader import parse_yaml


def is_plain(value: Any, depth: int = 0) -> bool:
    """Whether `value` is already JSON data."""
    kind = type(value)
    if kind is str:
        return bool(value.isascii() or value.isprintable() or valid_text(value) == value)
    if depth > MAX_NESTING:
        return False
    if kind is dict:
        for key, item in value.items():
            if not (type(key) is str and (key.isascii() or is_plain(key))):
                return False
            if not ((type(item) is str and item.isascii()) or is_plain(item, depth + 1)):
                return False
        return True
    if kind is list:
        return all(is_plain(item, depth + 1) for item in value)
    return value is None or kind is int or kind is bool or (kind is float and value - value == 0)


def settled(value: Any, in_mapping: bool = False, depth: int = 0) -> Any:
    """YAML's `1.10` is text as a column's value, like a cell of a CSV file, and a number inside structured data."""
    if type(value) is NumberText:
        return float(value) if in_mapping else str(value)
    if depth > MAX_NESTING:
        raise InputError(f"A value is nested more than {MAX_NESTING} levels deep, or contains itself.", "Flatten it.")
    if type(value) is dict:
        return {key: settled(item, True, depth + 1) for key, item in value.items()}
    return [settled(item, in_mapping, depth + 1) for item in value] if type(value) is list else value


def data_of(value: Any) -> Any:
    if is_plain(value):
        return value
    try:
        return as_data(settled(value))
    except AppError as error:
        raise InputError(str(error), "Flatten it.") from None


def is_blank(value: Any) -> bool:
    """pandas gives NaN for an empty cell."""
    return (
        not value.strip() if isinstance(value, str) else value is None or (isinstance(value, float) and value != value)
    )


def expected_of_cell(cell: str) -> Any:
    return parse_json_cell(cell) if cell.strip() else None


def label(value: Any) -> str | None:
    """An id, group, split or tag."""
    if type(value) is str and value.isascii():
        return value.strip() or None
    if is_blank(value):
        return None
    plain = data_of(value)
    if isinstance(plain, list) and len(plain) <= 1:
        return label(plain[0]) if plain else None  # LangSmith keeps splits in a list.
    if isinstance(plain, dict | list):
        raise InputError("This must be text or a number.", "Give one value.")
    return str(int(plain) if isinstance(plain, float) and plain.is_integer() else plain).strip()


def _tags(value: Any) -> tuple[str, ...]:
    if isinstance(value, str):
        value = parse_json_cell(value)
    if isinstance(value, str):
        # pandas writes a list as ['a', 'b'].
        listed = re.fullmatch(r"\s*\[(.*)\]\s*", value)
        parts = re.split(r"[,;\n，、]", listed[1] if listed else value)
        value = [part.strip(" '\"") for part in parts] if listed else parts
    value = data_of(value) if not is_blank(value) else []
    return tuple(dict.fromkeys(filter(None, map(label, value if isinstance(value, list) else [value]))))


def _metadata(value: Any) -> dict[str, Any] | None:
    if is_blank(value):
        return None
    mapping = data_of(parse_json_cell(value) if isinstance(value, str) else value)
    if not isinstance(mapping, dict):
        raise InputError("This must be a mapping.", 'In a cell, write JSON such as {"source": "support"}.')
    return mapping or None


def _checks(value: Any) -> tuple[Any, ...]:
    if is_blank(value):
        return ()
    if isinstance(value, str):
        value = parse_json_cell(value)
    if isinstance(value, str):
        try:
            value = parse_yaml(value, keep_spelling=True)
        except InputError as error:
            raise InputError(error.problems[0].message, error.problems[0].fix) from None
    checks = tuple(value) if isinstance(value, list | tuple) else (value,)
    if not all(isinstance(check, str | Mapping) for check in checks):
        raise InputError("These must be checks, written as in a suite.", 'For example: [{"contains": "Seoul"}].')
    return checks


READERS: dict[str, Callable[[Any], Any]] = {
    "id": label,
    "group": label,
    "split": label,
    "tags": _tags,
    "metadata": _metadata,
    "checks": _checks,
}
