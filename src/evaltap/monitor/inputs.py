"""From what a user said to the inputs of a case of this suite."""

import re
from collections import Counter
from typing import Any

from evaltap.core.errors import InputError
from evaltap.datasets.names import folded_name
from evaltap.suite import Suite
from evaltap.text.templates import is_template

_SLOT = re.compile(r"\{\{\s*([^\W\d]\w*)\s*\}\}")
_USUAL_NAMES = ("question", "query", "input", "message", "prompt", "text", "질문")
_CASES_READ = 1_000


class InputNames:
    def __init__(self, suite: Suite) -> None:
        cases = suite.cases[:_CASES_READ]
        self.names = {name for case in cases for name in case.inputs}
        self._by_folded = {folded_name(name): name for name in self.names}
        # Fixed text and names by turns.
        self._parts = _template_parts(suite)
        texts = Counter[str]()
        for name, text in {(name, v) for case in cases for name, v in case.inputs.items() if isinstance(v, str)}:
            texts[name] += len(text)
        among = self._parts[1::2] or sorted(texts)
        usual = [name for word in _USUAL_NAMES for name in among if folded_name(name) == word]
        # The input that holds the user's own words.
        self.main: str = usual[0] if usual else max(among, key=texts.__getitem__, default="input")

    def of_text(self, message: str) -> dict[str, Any]:
        return (self._parts and _unfilled(self._parts, message.strip())) or {self.main: message}

    def spelled(self, data: dict[str, Any]) -> dict[str, Any]:
        """With the suite's spelling of each name that it has."""
        return {self._by_folded.get(folded_name(name), name): value for name, value in data.items()}

    def among(self, data: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in self.spelled(data).items() if name in self.names}


def _template_parts(suite: Suite) -> list[str]:
    template = suite.monitor.user_message
    if template is None and suite.target and suite.target.prompt:
        template = suite.load_target().prompts[-1]
    parts = _SLOT.split((template or "").strip())
    if len(parts) > 1 and all(parts[2:-1:2]) and not any(map(is_template, parts[::2])):
        return parts
    if suite.monitor.user_message is None:
        return []
    fix = 'Write it like "Context: {{ context }} Question: {{ question }}".'
    message = "This must have plain slots, with fixed text between them."
    raise suite.located(InputError(message, fix, path=("monitor", "user_message")))


def _unfilled(parts: list[str], message: str) -> dict[str, Any] | None:
    """The values in the slots, or None if the template did not make this message."""
    if not message.startswith(parts[0]):
        return None
    rest, values = message[len(parts[0]) :], {}
    for name, after in zip(parts[1:-2:2], parts[2:-1:2], strict=True):
        values[name], found, rest = rest.partition(after)
        if not found:
            return None
    # A variant may have added text after the last fixed part.
    value, found, _ = rest.rpartition(parts[-1]) if parts[-1] else (rest, "end", "")
    return values | {parts[-2]: value} if found else None
