"""The answer as a rule needs it: as text, as data, or the part at a path."""

from collections.abc import Iterable
from typing import Any

from evaltap.core.answer import without_reasoning
from evaltap.core.check import Context
from evaltap.core.errors import CheckError, Unanswered
from evaltap.core.jsondata import leaves
from evaltap.text.jsontext import NotJson, data_or_text, extract_json, parse_json
from evaltap.text.select import JsonPath
from evaltap.text.templates import as_text


class Unmet(Unanswered):
    """A failure that `not` must not turn into a pass, though another branch of `any` may still pass."""


class Part(Context):
    """A context whose answer is what a path selected."""

    __slots__ = ("_part",)

    def __init__(self, whole: Context, part: Any) -> None:
        super().__init__(whole.case, whole.trace, whole.evidence, whole.repeat, whole.returned)
        self._part = part

    @property
    def answer(self) -> Any:
        return self._part


def select(context: Context, path: JsonPath, extract: bool = False) -> list[Any]:
    """What the path finds in the answer, or else in the dict that the app returned round it."""
    failure: Unanswered = Unmet(f"the answer has nothing at `{path.source}`")
    try:
        if not isinstance(context.answer, str):
            found = _without_reasoning(path.find(context.answer))
        else:
            found = path.find(data_of(context, extract))
    except NotJson as error:
        found, failure = [], failure if isinstance(context.trace.output, dict) else Unmet(str(error))
    except Unanswered as error:
        found, failure = [], error
    if not found and isinstance(context.trace.output, dict):
        found = _without_reasoning(path.find(context.trace.output))
    if not found:
        raise failure
    return found


def _without_reasoning(values: list[Any]) -> list[Any]:
    return [without_reasoning(value) if isinstance(value, str) else value for value in values]


def text_of(context: Context, keep_indent: bool = False) -> str:
    """The answer as text. A list of plain values is one line for each."""
    answer = context.answer
    if not isinstance(answer, str):
        items = answer if isinstance(answer, list) else [answer]
        if any(isinstance(item, dict | list) for item in items):
            keys = f" Its keys are: {', '.join(list(answer)[:10])}." if isinstance(answer, dict) else ""
            raise CheckError(f"The answer is data, not text. Give this check a `path` to the text.{keys}")
        if answer is None:
            raise Unmet("the value at the path is null")
        answer = "\n".join(map(as_text, items))
    text = answer.strip()
    if not text and not isinstance(context, Part):
        raise Unanswered("the answer is empty")
    return answer if keep_indent else text


def all_text_of(context: Context, with_keys: bool = False) -> str:
    """The answer's text or, if it is data or JSON, each of its values on a line."""
    data = data_or_text(context.answer)
    return "\n".join(map(as_text, leaves(data, with_keys))) if isinstance(data, dict | list) else text_of(context)


def data_of(context: Context, extract: bool = False, keys: Iterable[str] = ()) -> Any:
    """The answer as data. Raises `NotJson`.

    The answer of `{"city": "Busan"}` is its only value, but a check that asks for the key `city` means the dict.
    """
    output = context.trace.output
    if isinstance(output, dict) and not isinstance(context, Part) and any(key in output for key in keys):
        return output
    answer = context.answer
    if not isinstance(answer, str):
        return answer
    return extract_json(answer) if extract else parse_json(answer)
