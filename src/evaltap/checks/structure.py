"""Checks of JSON, YAML and lists."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

from evaltap.checks.bounds import Bounds, Count
from evaltap.checks.builtin import PASS, Finding, Rule, builtin, fail
from evaltap.checks.reading import Part, data_of
from evaltap.checks.sameness import differences, kind_of
from evaltap.checks.schemas import schema_problem_finder
from evaltap.core.check import Context
from evaltap.core.errors import InputError
from evaltap.core.jsondata import as_data, content_hash
from evaltap.text.jsontext import NotJson, fenced
from evaltap.text.normalise import clip, composed, normalise, quote

Schema = dict[str, Any] | str | None
Keys = str | list[str] | None
# Fields that the data must have, or true for those of the case's `expected`.
Fields = dict[str, Any] | list[Any] | bool


@builtin("list")
def json(schema: Schema = None, *, required: Keys = None, match: Fields = False, extract: bool = False) -> Rule:
    """The answer is JSON and nothing else, of the given shape and content."""
    judge = _data_rule(schema, required, match)
    keys = [*_listed(required), *(match if isinstance(match, dict) else ())]
    if isinstance(schema, dict):
        keys += [*schema.get("properties", ()), *schema.get("required", ())]

    def rule(context: Context) -> Finding:
        if isinstance(context, Part):
            return judge(context.answer)
        try:
            return judge(data_of(context, extract, keys))
        except NotJson as error:
            return fail(str(error))

    return rule


@builtin("list")
def yaml(schema: Schema = None, *, required: Keys = None, match: Fields = False, extract: bool = False) -> Rule:
    """The answer is a YAML mapping or list, of the given shape and content."""
    from evaltap.datasets import parse_yaml

    judge = _data_rule(schema, required, match)

    def rule(context: Context) -> Finding:
        text = context.answer
        if not isinstance(text, str):
            return fail(f"the answer is {kind_of(text)}, not YAML text")
        if body := fenced(text):
            if extract:
                text = body
            elif any(line.startswith("```") for line in text.splitlines()):
                return fail("the YAML is inside a code fence")
        try:
            data = as_data(parse_yaml(composed(text)))
        except InputError as error:
            return fail(f"the answer is not valid YAML: {quote(error.problems[0].message, 100)}")
        if not isinstance(data, dict | list) or (not (schema or required or match) and _is_prose(data)):
            return fail(f"the answer is prose, not a YAML mapping or list: {quote(text)}")
        return judge(data)

    return rule


@builtin("list")
def list_shape(
    length: Count = None,
    *,
    min: Count = None,
    max: Count = None,
    required: Keys = None,
    ranked_by: str | None = None,
    sorted_by: str | bool = False,
    descending: bool = False,
    unique: str | bool = False,
    extract: bool = False,
) -> Rule:
    """The answer is a list, of the given length, keys and order."""
    bounds = Bounds(length, min, max)
    if descending and not sorted_by:
        raise InputError("`descending` needs `sorted_by`.", "Name a key there, or write `sorted_by: true`.")
    keys = [*_listed(required), *(key for key in (ranked_by, sorted_by, unique) if isinstance(key, str))]

    def rule(context: Context) -> Finding:
        try:
            items = data_of(context, extract)
        except NotJson as error:
            return fail(str(error))
        if not isinstance(items, list):
            return fail(f"the answer is {kind_of(items)}, not a list")
        if not items and length is None and min is None:
            return fail("the list is empty")
        problem = (
            bounds.problem(len(items), "the list", "item")
            or _missing_in_items(items, keys)
            or (ranked_by and _rank_problem(_column(items, ranked_by), ranked_by))
            or (sorted_by and _order_problem(_column(items, sorted_by), descending))
            or (unique and _repeat_problem(_column(items, unique)))
        )
        return fail(problem) if problem else PASS

    return rule


def _data_rule(schema: Schema, required: Keys, match: Fields) -> Callable[[Any], Finding]:
    schema_problem = None if schema is None else schema_problem_finder(schema)
    if required is not None and not _listed(required):
        raise InputError("`required` names no key.", "List the keys, or leave it out.", path=("required",))
    if match == {}:
        raise InputError("`match` has no fields, so anything would match.", "Add the fields.", path=("match",))

    def judge(data: Any) -> Finding:
        if schema_problem and (problem := schema_problem(data)):
            return fail(problem)
        if required and (problem := _missing(data, _listed(required), "the answer")):
            return fail(problem)
        return PASS if match is False else _match_fields(data, match)

    return judge


def _match_fields(data: Any, wanted: Any) -> Finding:
    first = next(differences(data, wanted, partial=True), None)
    if first is None:
        return PASS
    if not (isinstance(data, dict) and isinstance(wanted, dict)):
        return fail(first)
    wrong = sum(any(differences(data, {key: value}, partial=True)) for key, value in wanted.items())
    return fail(first, 1 - wrong / len(wanted))


def _is_prose(data: Any) -> bool:
    """`Here is my answer: no` is a mapping too."""
    return isinstance(data, dict) and any(key.count(" ") > 2 or "," in key for key in data)


def _listed(keys: Keys) -> list[str]:
    return [key for key in ([keys] if isinstance(keys, str) else keys or []) if key]


def _missing(data: Any, keys: list[str], subject: str) -> str | None:
    if keys and not isinstance(data, dict):
        return f"{subject} is {kind_of(data)}, not an object"
    return next((f"{subject} has no `{clip(key)}`" for key in keys if key not in data), None)


def _missing_in_items(items: list[Any], keys: list[str]) -> str | None:
    return next(filter(None, (_missing(item, keys, f"item {n}") for n, item in enumerate(items, 1))), None)


def _column(items: list[Any], key: str | bool) -> list[Any]:
    return [item[key] for item in items] if isinstance(key, str) else items


def _rank_problem(ranks: list[Any], key: str) -> str | None:
    for position, rank in enumerate(ranks, 1):
        if kind_of(rank) != "a number":
            return f"`{key}` of item {position} is {kind_of(rank)}, not a number"
        if rank != position:
            return f"item {position} has `{key}` {rank}, expected {position}"
    return None


def _order_problem(values: list[Any], descending: bool) -> str | None:
    if {kind_of(value) for value in values} not in (set(), {"text"}, {"a number"}):
        return "the values to order are not all numbers or all text"
    for position, (before, after) in enumerate(pairwise(_amounts(values) or map(_folded, values)), 2):
        if before < after if descending else before > after:
            return (
                f"item {position} is out of order: {quote(values[position - 1])} follows {quote(values[position - 2])}"
            )
    return None


def _amounts(values: list[Any]) -> list[Any] | None:
    """The numbers of texts that differ in nothing else, since "9,000원" is less than "10,000원"."""
    from evaltap.text.numbers import numbers_in

    amounts, surroundings = [], set()
    for text in map(_folded, values):
        if not isinstance(text, str) or (number := next(numbers_in(text), None)) is None:
            return None
        amounts.append(number.value)
        surroundings.add((text[: number.start], text[number.end :].strip()))
    return amounts if len(surroundings) == 1 else None


def _repeat_problem(values: list[Any]) -> str | None:
    seen: dict[str, int] = {}
    for position, value in enumerate(values, 1):
        if (first := seen.setdefault(content_hash(_folded(value)), position)) != position:
            return f"item {position} repeats item {first}: {quote(value)}"
    return None


def _folded(value: Any) -> Any:
    return normalise(value, ignore_case=True).strip() if isinstance(value, str) else value
