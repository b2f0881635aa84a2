"""JSON Schema: reading one, and saying in plain words how data breaks it."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from evaltap.core.errors import CheckError, InputError
from evaltap.core.jsondata import json_text
from evaltap.core.options import convert
from evaltap.text.jsontext import NotJson, parse_json
from evaltap.text.normalise import clip, quote


def read_schema(file: Path) -> dict[str, Any]:
    try:
        text = file.read_text(encoding="utf-8-sig")
        if file.suffix in (".yaml", ".yml"):
            from evaltap.datasets import parse_yaml

            schema = parse_yaml(text)
        else:
            schema = parse_json(text)
    except OSError as error:
        fix = "Give the path of a JSON Schema file, or write the schema here."
        raise InputError(f"Cannot read {file}: {error.strerror}.", fix) from None
    except (NotJson, UnicodeDecodeError) as error:
        problem = str(error).replace("the answer", "it")
        raise InputError(f"Cannot read {file}: {problem}.", "Save it as JSON, in UTF-8.") from None
    converted: dict[str, Any] = convert(schema, dict[str, Any])
    return converted


def schema_problem_finder(schema: Any, root: tuple[str, ...] = ()) -> Callable[[Any], str | None]:
    """A function that gives the first way in which data breaks the schema."""
    text = schema if isinstance(schema, str) else json_text(schema)
    _validator(text)  # It refuses a bad schema.

    def first_problem(data: Any) -> str | None:
        validator = _validator(text)  # Looked up, not held: a check may be sent to another process.
        try:
            return None if validator.is_valid(data) else _describe(next(validator.iter_errors(data)), root)
        except ValueError as error:
            raise CheckError(f"The data cannot be checked against the schema: {error}") from None

    return first_problem


def place(steps: Sequence[str | int]) -> str:
    """Where a value is. The items of a list at the top count from 1, as a person would count them."""
    if not steps:
        return "the answer"
    if isinstance(steps[0], int):
        return f"item {steps[0] + 1}" if len(steps) == 1 else f"{place(steps[1:])} of item {steps[0] + 1}"
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps)
    return f"`{clip(path[1:])}`"


@lru_cache(maxsize=256)
def _validator(schema_text: str) -> Any:
    import jsonschema_rs

    try:
        return jsonschema_rs.validator_for(parse_json(schema_text), retriever=_refuse, validate_formats=True)
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        problem = str(error).partition("\n")[0].rstrip(".")
        raise InputError(f"The schema is not valid: {problem}.", "Correct it.", path=("schema",)) from None


def _refuse(uri: str) -> Any:
    raise ValueError("other files and URLs are never fetched, so put the definition under `$defs`")


def _describe(error: Any, root: tuple[str, ...]) -> str:
    where, keyword = place((*root, *error.instance_path)), error.schema_path[-1] if error.schema_path else ""
    if keyword == "required":
        return f"{where} has no `{clip(error.kind.property)}`"
    if unexpected := getattr(error.kind, "unexpected", None):
        return f"{where} has the unexpected key {quote(unexpected[0])}"
    if keyword in ("minItems", "maxItems"):
        bound = "at least" if keyword == "minItems" else "at most"
        return f"{where} has {len(error.instance)} items, expected {bound} {error.kind.limit}"
    if keyword == "type":
        return f"{where} is {quote(error.instance)}, not of type {' or '.join(error.kind.types)}"
    return f"{where} breaks the schema's `{keyword}`: {quote(error.message, 120)}"
