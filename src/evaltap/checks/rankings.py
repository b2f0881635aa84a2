"""A ranking and its relevance judgments, in the forms that apps and case files give them."""

import math
import re
from typing import Any

from evaltap.checks.locations import Location
from evaltap.checks.reading import Part, Unmet
from evaltap.checks.sources import id_of, labelled, listed_in
from evaltap.core.check import Context
from evaltap.core.errors import CheckError, InputError
from evaltap.text.jsontext import data_or_text
from evaltap.text.normalise import quote

_RELEVANT_KEYS = ("relevant", "relevant_ids", "ids", "sources")
_HOW = "Write a list of ids, or a mapping from each id to its grade. `relevant` can point to a part of `expected`."


def read_grades(relevant: Any) -> dict[str, float]:
    relevant = data_or_text(relevant)
    if isinstance(relevant, dict) and not _is_scored(relevant):
        keys = list(relevant) if len(relevant) == 1 else [key for key in _RELEVANT_KEYS if key in relevant]
        relevant = data_or_text(relevant[keys[0]]) if keys else relevant
    if isinstance(relevant, dict):
        graded = [(id_of(key), grade) for key, grade in relevant.items()]
    else:
        graded = [(id_of(item), _grade_of(item)) for item in _items(relevant)]
    if not all(own is not None and _is_number(grade) for own, grade in graded):
        raise InputError(f"{quote(relevant)} does not say which ids are relevant.", _HOW)
    return {own: grade for own, grade in graded if own is not None}


def read_ranking(context: Context, location: Location | None) -> list[str | None]:
    """The ids in order. A repeat keeps its place as None, so that it is neither counted twice nor free."""
    if location is None:
        output = context.trace.output
        # The answer of {"d1": 0.9} would be its only value.
        is_whole = not isinstance(context, Part) and _is_scored(output) and "output" not in output
        values = [output if is_whole else context.answer]
    elif not (values := location.find(context)):
        raise Unmet(f"there is no ranking at `{location.source}`")
    if location and location.source == "prompt":
        values = [[own for text in values for own, _ in labelled(text) if own]]
    ranking: list[str | None] = []
    seen: set[str] = set()
    for item in (item for value in values for item in _ranked(listed_in(data_or_text(value)))):
        own = id_of(item[0] if isinstance(item, list) and len(item) == 2 and _is_number(item[1]) else item)
        if own is None:
            raise CheckError(f"The ranking holds {quote(item)}, which has no id. Point `path` or `ranking` at the ids.")
        ranking.append(None if own in seen else own)
        seen.add(own)
    return ranking


def _ranked(value: Any) -> list[Any]:
    if _is_scored(value) and id_of(value) is None:
        # As trec_eval orders a run: by score, and ties by id, both descending.
        return sorted(value, key=lambda own: (value[own], own), reverse=True)
    return _items(value)


def _items(value: Any) -> list[Any]:
    """A cell may list ids with separators, as list items, or as Python prints a list."""
    if not isinstance(value, str):
        return value if isinstance(value, list) else [value]
    parts = re.split(r"[,;|\n、，]", re.sub(r"(?m)^ *+(?:\d{1,3}[.)]|[-*•]) ", "", value))
    return [own for part in parts if (own := part.strip(" \t\r[]'\""))]


def _grade_of(item: Any) -> Any:
    grades = (item[key] for key in ("grade", "relevance", "score") if key in item) if isinstance(item, dict) else ()
    return next(iter(grades), 1)


def _is_scored(value: Any) -> bool:
    return isinstance(value, dict) and all(map(_is_number, value.values()))


def _is_number(value: Any) -> bool:
    return isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))
