"""Options that depend on the case: templates, and defaults taken from `expected`."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from evaltap.core.case import Case
from evaltap.core.errors import InputError
from evaltap.core.options import convert
from evaltap.text.jsontext import data_or_text
from evaltap.text.select import JsonPath
from evaltap.text.templates import Template, as_text, is_template

Filler = Callable[[Case], Any]

# A list of texts as Python prints it, which is how pandas saves one in a cell.
_QUOTED = r"""(?:"[^"\\]*+"|'[^'\\]*+')"""
_PRINTED_LIST = rf"\s*+\[\s*+(?:{_QUOTED}\s*+,?\s*+)++\]\s*+"


def variables_of(case: Case) -> dict[str, Any]:
    """What a check's template may use. A missing `expected` is an error there, never an empty text."""
    return case.inputs if case.expected is None else {**case.inputs, "expected": case.expected}


def has_template(value: Any) -> bool:
    if isinstance(value, str):
        return is_template(value)
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return any(map(has_template, items))


def from_template(value: Any, annotation: Any, is_pattern: bool) -> Filler:
    fill = _compile(value, is_pattern)
    return lambda case: _as_option(fill(variables_of(case)), annotation)


def from_expected(annotation: Any, path: JsonPath | None, key: str) -> Filler:
    """`expected`, or its part at the check's path, under `key`, or under its only key."""

    def filled(case: Case) -> Any:
        expected = case.expected
        if expected is None:
            raise InputError("The case has no `expected`.", "Add it, or give the check a value of its own.")
        data = data_or_text(expected)
        if path and (found := path.find(data)):
            return _as_option(found[0] if path.singular else found, annotation)
        if isinstance(data, dict) and annotation is not Any:
            if key in data:
                expected = data[key]
            elif len(data) == 1:
                [expected] = data.values()
        return _as_option(expected, annotation)

    return filled


def expected_fields(path: JsonPath | None) -> Filler:
    """`expected` as an object or a list."""
    whole = from_expected(Any, path, "")

    def filled(case: Case) -> Any:
        fields = data_or_text(whole(case))
        if isinstance(fields, dict) and fields.keys() == {"output"} and isinstance(fields["output"], dict | list):
            return fields["output"]
        if isinstance(fields, dict | list):
            return fields
        raise InputError("`match` needs an `expected` that is an object or a list.", "Use `equals` for one value.")

    return filled


def _as_option(value: Any, annotation: Any) -> Any:
    if annotation is Any:
        return value
    if isinstance(value, str) and re.fullmatch(_PRINTED_LIST, value):
        with suppress(InputError):
            return convert([item[1:-1] for item in re.findall(_QUOTED, value)], annotation)
    # A CSV cell holds a list as JSON text. A citation such as [1] stays text, where the option takes text.
    forms = (value, data_or_text(value))
    first, second = forms[::-1] if isinstance(value, str) and re.match(r'\s*[\[{]\s*["{\]]', value) else forms
    try:
        return convert(first, annotation)
    except InputError:
        return convert(second, annotation)


def _compile(value: Any, is_pattern: bool) -> Callable[[dict[str, Any]], Any]:
    if isinstance(value, dict):
        fields = {key: _compile(item, is_pattern) for key, item in value.items()}
        return lambda values: {key: fill(values) for key, fill in fields.items()}
    if isinstance(value, list):
        items = [_compile(item, is_pattern) for item in value]
        return lambda values: [fill(values) for fill in items]
    if not has_template(value):
        return lambda _: value
    template = Template(value, _as_pattern) if is_pattern else Template(value)
    return template.render if is_pattern else template.evaluate


def _as_pattern(value: Any) -> str:
    """A pattern for exactly this value, or for any item of a list."""
    if isinstance(value, list):
        return f"(?:{'|'.join(map(_as_pattern, value))})" if value else "(?!)"
    if not (text := as_text(value)).strip():
        raise InputError("An empty value in a pattern would match anything.", "Fill it in for this case.")
    return re.escape(text)
