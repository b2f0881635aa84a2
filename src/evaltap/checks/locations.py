"""A place in the evidence, as options name it: `inputs.passages`, `output.sources`, `tools.search`, `prompt`."""

import re
from typing import Any

from evaltap.core.case import Case
from evaltap.core.check import Context
from evaltap.core.errors import InputError, did_you_mean
from evaltap.core.trace import ToolCall
from evaltap.text.jsontext import data_or_text
from evaltap.text.select import json_path
from evaltap.text.tool_errors import tool_failed

_IN_CASE = ("inputs", "expected", "metadata")
_ROOTS = (*_IN_CASE, "output", "evidence", "tools", "prompt")


class Location:
    """A root and then a JSONPath. After `tools` comes a tool's name, or `*`, and the path is into each result."""

    def __init__(self, source: str) -> None:
        self.source = source
        self._root, rest = _first_step(source.strip())
        if self._root not in _ROOTS:
            raise InputError(f"`{source}` does not start with a known place.", did_you_mean(self._root, _ROOTS))
        if self._root == "prompt" and rest:
            raise InputError("The prompt is text, so a path cannot go into it.", "Write just `prompt`.")
        self._tool, rest = _first_step(rest.removeprefix(".")) if self._root == "tools" else ("", rest)
        self._path = json_path(rest) if rest else None
        self.needs_calls = self._root in ("tools", "prompt")

    def validate(self, case: Case) -> None:
        if self._root in _IN_CASE and not self._within(getattr(case, self._root)):
            raise InputError(f"The case has nothing at `{self.source}`.", "Add it, or correct the path.")

    def find(self, context: Context) -> list[Any]:
        """What is there: a value for each call of a tool, or else one or none."""
        if self._root == "prompt":
            from evaltap.checks.prompt_context import prompt_context

            return prompt_context(context)
        if self._root == "tools":
            calls = [call for call in context.trace.tool_calls if self._tool in ("", "*", call.name)]
            return [value for call in calls if _has_result(call) for value in self._within(call.result)]
        if self._root in _IN_CASE:
            return self._within(getattr(context.case, self._root))
        return self._within(context.trace.output if self._root == "output" else context.evidence)

    def _within(self, whole: Any) -> list[Any]:
        if whole is None:
            return []
        if self._path is None:
            return [data_or_text(whole)]
        found = self._path.find(data_or_text(whole))
        return [data_or_text(value) for value in found] if self._path.singular or not found else [found]


def _first_step(path: str) -> tuple[str, str]:
    step = re.split(r"[.\[]", path, maxsplit=1)[0]
    return step, path[len(step) :]


def _has_result(call: ToolCall) -> bool:
    return call.result is not None and not call.blocked and not tool_failed(call)
