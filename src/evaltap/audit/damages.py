"""Ways to spoil a passing answer. None gives an answer that is the same, or may still be right."""

import re
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from functools import lru_cache
from itertools import islice
from typing import Any

from evaltap.audit.answers import NO_QUANTITY, Answer, gist, map_leaves, quantities, text_of
from evaltap.core.audit import DamageKind
from evaltap.core.case import Case
from evaltap.core.jsondata import json_text, leaves
from evaltap.core.trace import Trace
from evaltap.text.jsontext import data_or_text
from evaltap.text.normalise import composed, normalise
from evaltap.text.numbers import Number, numbers_in
from evaltap.text.refusals import refusal_in
from evaltap.text.search import has_term
from evaltap.text.statements import read_answer

_DONORS_TRIED = 20
_PLAIN_NUMBER = re.compile(r"-?\d+(?:\.\d+)?")
# Enough of an answer to show whether it declines, and what it cites.
_READ_CHARACTERS = 20_000


class Victim:
    """A passing execution. Raises `Unanswered` if it has no answer."""

    def __init__(self, case: Case, trace: Trace, family: int) -> None:
        self.case, self.trace, self.family = case, trace, family
        self.answer = Answer(trace.output)
        self.value = self.answer.value
        self._gist, self._declines = gist(self.value), _declines(self.value)
        self._expected = [text_of(leaf).strip() for leaf in leaves(data_or_text(case.expected))]
        self._held = self._expected_in(self.value)

    def is_spoilt_as(self, value: Any) -> bool:
        """Not if it says the same, declines as the answer did, or holds as much of `expected`."""
        if gist(value) == self._gist or (self._declines and _declines(value)):
            return False
        return not self._held or self._expected_in(value) < self._held

    @property
    def is_bare_marker(self) -> bool:
        if not isinstance(self.value, str) or not NO_QUANTITY.search(self.value) or self._gist != ("", []):
            return False
        return not self.expects(self.value)

    def expects(self, marker: str) -> bool:
        """As in a multiple-choice question, whose answer is [2]."""
        return bool(self._expected) and re.findall(r"\w+", " ".join(self._expected)) == re.findall(r"\w+", marker)

    def _expected_in(self, value: Any) -> int:
        text, numbers = NO_QUANTITY.sub(" ", text_of(value)), set(quantities(value))
        return sum(
            has_term(text, term) or (_PLAIN_NUMBER.fullmatch(term) is not None and Decimal(term) in numbers)
            for term in filter(None, self._expected)
        )


def damaged(victim: Victim, others: Iterable[Victim]) -> dict[DamageKind, list[Any]]:
    """For each kind, the answers to put in place of the victim's. There may be none."""
    return {
        "empty": list(_emptied(victim)),
        "cut_short": list(_cut(victim)),
        "another_answer": list(islice(_swapped(victim, others), 1)),
        "changed_number": list(_renumbered(victim)),
        "bare_marker": list(_bare(victim)),
    }


def _declines(value: Any) -> bool:
    if not isinstance(value, str):
        return False
    text = normalise(value[:_READ_CHARACTERS])
    return refusal_in(text.casefold()) is not None or read_answer(text).opens_abstaining


def _emptied(victim: Victim) -> Iterator[Any]:
    """Data also keeps its shape and loses its text, which a schema seldom notices."""
    value = victim.value
    if not text_of(value).strip():
        return
    yield type(value)() if isinstance(value, dict | list) and not victim.answer.is_json_text else ""
    if isinstance(value, dict | list):
        hollow = map_leaves(value, lambda leaf: "" if isinstance(leaf, str) else leaf)
        yield from filter(victim.is_spoilt_as, [hollow])


def _cut(victim: Victim) -> Iterator[Any]:
    """To a half or, if that is still right, to less."""
    if victim.answer.is_json_text and not isinstance(victim.value, str):
        yield _start_of(json_text(victim.value), 2)
    shorter = (_start_of(victim.value, parts) for parts in (2, 4, 8))
    yield from islice((each for each in shorter if text_of(each).strip() and victim.is_spoilt_as(each)), 1)


def _start_of(value: Any, parts: int) -> Any:
    if isinstance(value, str):
        text = composed(value).strip()
        return text[: len(text) // parts] if len(text) > 1 else text
    if isinstance(value, list):
        return value[: max(1, len(value) // parts)] if len(value) > 1 else [_start_of(each, parts) for each in value]
    return {key: _start_of(each, parts) for key, each in value.items()} if isinstance(value, dict) else value


def _swapped(victim: Victim, others: Iterable[Victim]) -> Iterator[Any]:
    expected = victim.case.expected
    for other in islice(others, _DONORS_TRIED):
        is_related = other.family == victim.family or (expected is not None and other.case.expected == expected)
        if not is_related and text_of(other.value).strip() and victim.is_spoilt_as(other.value):
            yield other.value


def _renumbered(victim: Victim) -> Iterator[Any]:
    """A number that the case bears out, so that another is wrong. A free one, such as a confidence, may be any."""
    case, trace, stated = victim.case, victim.trace, quantities(victim.value)
    if not stated:
        return
    expected = set(quantities(case.expected))
    around = [case.inputs, [call.result for call in trace.tool_calls], victim.answer.output_with("")]
    known = expected.union(quantities(around))
    chosen = [number for number in stated if number in expected] or [number for number in stated if number in known]
    # With nothing expected, the number in a sentence is all that there is to go by.
    for number in (chosen or (stated if case.expected is None and not isinstance(victim.value, dict) else []))[:1]:
        for shift in (5, 3, 7, 4, 6):
            changed = map_leaves(victim.value, _changer(number, shift))
            if (new := set(quantities(changed)) - set(stated)) and not new & known:
                yield changed
                return


@lru_cache(maxsize=8)  # Each shift asks again, and numbers are slow to read.
def _mentions(target: Decimal, text: str) -> list[Number]:
    masked = NO_QUANTITY.sub(lambda found: " " * len(found[0]), text)
    return [number for number in numbers_in(masked) if number.value == target]


def _changer(target: Decimal, shift: int) -> Callable[[Any], Any]:
    """It changes the first digit, so that the form stays and no tolerance excuses it."""

    def in_text(text: str) -> str:
        pieces, end = [], 0
        for number in _mentions(target, text):
            written = text[number.start : number.end]
            other = re.sub(r"\d", lambda digit: str((int(digit[0]) + shift - 1) % 9 + 1), written, count=1)
            pieces += [text[end : number.start], other if other != written else str(target * shift)]
            end = number.end
        return "".join([*pieces, text[end:]])

    def change(leaf: Any) -> Any:
        if isinstance(leaf, str):
            return in_text(normalise(leaf))
        return type(leaf)(in_text(str(leaf))) if type(leaf) in (int, float) else leaf

    return change


def _bare(victim: Victim) -> Iterator[Any]:
    """The answer's own citation if it has one, since a check may know which is right."""
    if isinstance(victim.value, str) and gist(victim.value) != ("", []):
        marker = f"[{next(iter(read_answer(normalise(victim.value[:_READ_CHARACTERS])).cites), '1')}]"
        if not victim.expects(marker):
            yield marker
