"""JSON in a model's answer: read strictly, or dug out of prose."""

import re
from functools import cache
from typing import TYPE_CHECKING, Any

from evaltap.core.errors import AppError
from evaltap.core.jsondata import as_data
from evaltap.core.limits import MAX_NESTING
from evaltap.text.normalise import composed, quote

if TYPE_CHECKING:
    from json import JSONDecoder

_OPENING = r"""\{\s*+["'}]|\[(?!\d+\])\s*+(?:[\[\]{"'\d-]|true|false|null)"""
_STRING_OR_BRACKET = r'"(?:[^"\\]++|\\.)*+"?|[\[\]{}]'
_TOO_DEEP = f"the JSON is nested more than {MAX_NESTING} levels deep"


class NotJson(ValueError):
    """Its message says why, as the reason of a score."""


def parse_json(text: str) -> Any:
    """The one JSON value that is the whole text."""
    from json import JSONDecodeError

    text = composed(text).strip()
    try:
        value, end = _decoder().raw_decode(text)
    except JSONDecodeError as error:
        raise NotJson(_why_not(text, error.pos, error.msg)) from None
    except RecursionError:
        raise NotJson(_TOO_DEEP) from None
    except NotJson:
        raise
    except ValueError:
        raise NotJson("the JSON has a number with too many digits") from None
    if end < len(text):
        if not isinstance(value, dict | list):
            raise NotJson(f"the answer is not JSON: {quote(text)}")
        raise NotJson(f"there is text after the JSON: {quote(text[end:].lstrip())}")
    if "\\u" not in text and text.count("[") + text.count("{") < MAX_NESTING:
        return value
    try:
        return as_data(value)  # Limits the depth, and replaces half a surrogate pair.
    except AppError:
        raise NotJson(_TOO_DEEP) from None


def extract_json(text: str) -> Any:
    """The longest object or array in the text. It is never repaired, and never a piece of a broken one."""
    try:
        return parse_json(text)
    except NotJson:
        body = fenced(text) or text
        return parse_json(max(bracketed_spans(body), key=len, default=body))


def data_or_text(value: Any) -> Any:
    """The object or array that a text spells, as in a CSV cell. Anything else is returned as it is."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        try:
            return parse_json(value)
        except NotJson:
            pass
    return value


def fenced(text: str) -> str | None:
    """The body of the text's code fence, if it has just one."""
    pieces = re.split(r"(?m)^[ \t]*+```[\w+-]*+[ \t]*+\r?$", text)
    return pieces[1] if len(pieces) == 3 else None


def bracketed_spans(text: str) -> list[str]:
    spans, end = [], 0
    while opening := re.compile(_OPENING).search(text, end):
        depth, end = 0, len(text)
        for token in re.compile(_STRING_OR_BRACKET).finditer(text, opening.start()):
            depth += (token[0] in "[{") - (token[0] in "]}")
            if depth == 0:
                end = token.end()
                break
        spans.append(text[opening.start() : end])
    return spans


def _why_not(text: str, position: int, message: str) -> str:
    if not text:
        return "the answer is empty"
    if not text.startswith(("{", "[")):
        if text.startswith("```"):
            return "the JSON is inside a code fence"
        if re.search(_OPENING, text):
            return f"there is text before the JSON{' and its code fence' if '```' in text else ''}: {quote(text)}"
        return f"the answer is not JSON: {quote(text)}"
    if position >= len(text) or message.startswith("Unterminated"):
        return "the JSON ends before it is closed"
    if "trailing comma" in message or (text[position] in "]}" and text[:position].rstrip().endswith(",")):
        return "the JSON has a trailing comma"
    return f"the JSON is invalid at {quote(text[position:], 30)}: {message.removesuffix(' at').lower()}"


@cache
def _decoder() -> "JSONDecoder":
    from json import JSONDecoder

    return JSONDecoder(object_pairs_hook=_object, parse_constant=_finite, parse_float=_finite)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = {}
    for key, value in pairs:
        if key in found:
            raise NotJson(f"the JSON has the key {quote(key)} twice")
        found[key] = value
    return found


def _finite(spelling: str) -> float:
    number = float(spelling)
    if number - number != 0:
        raise NotJson(f"JSON has no NaN or infinity, but the answer has {quote(spelling)}")
    return number
