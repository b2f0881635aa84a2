"""Validation of what users write against type annotations, with every mistake reported at once."""

import re
from collections.abc import Callable, Iterable, Mapping
from types import NoneType, UnionType
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin

import msgspec

from evaltap.core.errors import InputError, Problem, did_you_mean

T = TypeVar("T")

_TYPE_WORDS = {
    "str": "text",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "array": "a list",
    "object": "a mapping",
    "null": "nothing",
}


class NumberText(str):
    """An unquoted YAML number, such as 1.10, whose spelling a float would lose."""

    __slots__ = ()


class Problems:
    """Collects the problems of several steps, to raise them together."""

    def __init__(self) -> None:
        self.found: list[Problem] = []

    def attempt(self, step: Callable[[], T], *keys: str | int) -> T | None:
        try:
            return step()
        except InputError as error:
            self.found += error.under(*keys).problems
            return None

    def add(self, message: str, fix: str, *keys: str | int) -> None:
        self.found.append(Problem(message, fix, path=keys))

    def raise_any(self) -> None:
        if self.found:
            raise InputError.of(self.found)


def convert_fields(given: Any, annotations: Mapping[str, Any], required: Iterable[str] = ()) -> dict[str, Any]:
    """Convert each value of a mapping to its key's annotation."""
    if not isinstance(given, Mapping):
        raise InputError("This must be a mapping.", f"Its keys can be: {', '.join(annotations)}.")
    problems = Problems()
    converted = _convert_each({key: given[key] for key in given if key in annotations}, annotations.get, problems)
    for key in given:
        if key not in annotations:
            problems.add(f"Unknown key `{key}`.", did_you_mean(str(key), annotations), key)
    for key in required:
        if key not in given:
            problems.add(f"`{key}` is missing.", "Add it.")
    problems.raise_any()
    return converted


def convert(value: Any, annotation: Any) -> Any:
    """`value` as the annotated type. Problems have paths relative to it."""
    inner = _bare(annotation)
    if value is not None:
        if _is_struct(inner):
            fields = msgspec.structs.fields(inner)
            required = [field.name for field in fields if field.required]
            return inner(**convert_fields(value, {field.name: field.type for field in fields}, required))
        origin, item = get_origin(inner), (get_args(inner) or (None,))[-1]
        if _is_struct(item) and origin in (list, dict) and isinstance(value, origin):
            problems = Problems()
            items = _convert_each(value if origin is dict else dict(enumerate(value)), lambda _: item, problems)
            problems.raise_any()
            return {str(key): each for key, each in items.items()} if origin is dict else list(items.values())
    return _convert_plain(value, annotation)


def _convert_each(values: Mapping[Any, Any], annotation_of: Callable[[Any], Any], problems: Problems) -> dict[Any, Any]:
    converted = {}
    for key, value in values.items():
        try:
            converted[key] = convert(value, annotation_of(key))
        except InputError as error:
            problems.found += error.under(key).problems
    return converted


def _convert_plain(value: Any, annotation: Any) -> Any:
    try:
        return msgspec.convert(_settle(value), annotation, strict=False)
    except msgspec.ValidationError as error:
        message = str(error)
    try:
        # YAML reads `contains: 2024` as a number.
        return msgspec.convert(_numbers_as_text(value), annotation, strict=False)
    except msgspec.ValidationError:
        message = re.sub(r"`([a-z| ]+)`", _type_words, message)
        choices = [each for each in get_args(_bare(annotation)) if isinstance(each, str)]
        fix = did_you_mean(str(value), choices) if choices else _fix(value, message)
        raise InputError(f"{message}.", fix) from None


def _fix(value: Any, message: str) -> str:
    if value is None:
        return "Give it a value, or remove it."
    if isinstance(value, list | dict) and ", got " in message:
        return "Check its brackets and indentation."
    if message.startswith("Expected a list, got"):
        return "Put it in square brackets."
    if message.startswith("Expected text, got"):
        return "Put it in quotes."
    return "Write a share as a fraction, such as 0.9 for 90%." if message.endswith("<= 1.0") else "Correct the value."


def _type_words(types: re.Match[str]) -> str:
    names = types[1].split(" | ")
    return " or ".join(_TYPE_WORDS.get(name, name) for name in names if name != "null" or len(names) == 1)


def _settle(value: Any, in_mapping: bool = False) -> Any:
    """A `NumberText` keeps its spelling, except inside free-form mappings such as schemas and parameters."""
    if isinstance(value, NumberText):
        return float(value) if in_mapping else str(value)
    if isinstance(value, dict):
        return {key: _settle(item, True) for key, item in value.items()}
    return [_settle(item, in_mapping) for item in value] if isinstance(value, list) else value


def _numbers_as_text(value: Any) -> Any:
    if isinstance(value, list):
        return [_numbers_as_text(item) for item in value]
    if isinstance(value, dict):
        return {key: _numbers_as_text(item) for key, item in value.items()}
    return str(value) if type(value) in (int, float, NumberText) else value


def _bare(annotation: Any) -> Any:
    """The annotation without `Annotated` and `| None`."""
    if get_origin(annotation) is Annotated:
        return _bare(get_args(annotation)[0])
    if get_origin(annotation) in (Union, UnionType):
        members = [member for member in get_args(annotation) if member is not NoneType]
        if len(members) == 1:
            return _bare(members[0])
    return annotation


def _is_struct(annotation: Any) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, msgspec.Struct)
