"""Templates that are filled with a case's values. The values themselves are never rendered."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from evaltap.core.errors import InputError, did_you_mean
from evaltap.core.jsondata import as_data, to_json

_SLOT = re.compile(r"\{\{\s*([^\W\d]\w*)\s*\}\}")
_SYNTAX = re.compile(r"\{[{%#]|\{\Z")
_CONSTANTS = frozenset({"true", "false", "none", "True", "False", "None"})


def is_template(text: str) -> bool:
    return "{{" in text or "{%" in text


def as_json(value: Any, indent: int = 0) -> str:
    return msgspec.json.format(to_json(as_data(value)), indent=indent).decode()


def as_text(value: Any) -> str:
    """Text as it is, None as nothing, and all else as JSON."""
    data = value if isinstance(value, str) else as_data(value)
    return data if isinstance(data, str) else "" if data is None else as_json(data)


class Template:
    """A sandboxed, strict Jinja template. `write` turns each value into the text that fills its slot."""

    def __init__(self, source: str, write: Callable[[Any], str] = as_text) -> None:
        self._source, self._write = source, write
        # Text and names by turns. Jinja would make the same line ends.
        self._parts = _SLOT.split(source.replace("\r\n", "\n").replace("\r", "\n"))
        self._jinja = None
        self.variables: frozenset[str] = frozenset(self._parts[1::2])
        if self.variables & _CONSTANTS or any(_SYNTAX.search(text) for text in self._parts[::2]):
            from evaltap.text.jinja import JinjaTemplate

            self._jinja = JinjaTemplate(source, write)
            self.variables = self._jinja.variables

    def __reduce__(self) -> tuple[Any, ...]:
        """Jinja's compiled form cannot be sent to another process."""
        return Template, (self._source, self._write)

    def render(self, values: Mapping[str, Any]) -> str:
        if self._jinja:
            return self._jinja.render(values)
        parts = self._parts.copy()
        parts[1::2] = [self._write(_look_up(name, values)) for name in parts[1::2]]
        return "".join(parts)

    def evaluate(self, values: Mapping[str, Any]) -> Any:
        """Like `render`, but a template that is one `{{ expression }}` gives that value, with its type."""
        if self._jinja:
            return self._jinja.evaluate(values)
        if self._parts[::2] == ["", ""]:
            return _look_up(self._parts[1], values)
        return self.render(values)


def _look_up(name: str, values: Mapping[str, Any]) -> Any:
    if name not in values:
        raise InputError(f"The template uses `{name}`, which the case does not have.", did_you_mean(name, values))
    return values[name]
