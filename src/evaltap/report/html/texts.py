"""Long texts cut to size, and split into the pieces that are marked and those that are not."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher
from typing import Any

from evaltap.core.score import Score
from evaltap.text.templates import as_json

Pieces = list[tuple[str, bool]]

_MOST_FIELDS = 20
_COMPARED_CHARACTERS = 3_000
_CONTEXT_CHARACTERS = 300
_WORD = re.compile(r" ?\w+|\W")
_CLAIM = re.compile(r'(?:unsupported[a-z ]*:|\);) "(.{1,120}?)…?" \(', re.DOTALL)
_INVENTED = re.compile(r'not in any tool result or input: "(.{1,120})"')


def readable(value: Any) -> str:
    if isinstance(value, str):
        return value
    is_short = isinstance(value, list) and len(value) <= 10 and not any(isinstance(v, dict | list) for v in value)
    return as_json(value, 0 if is_short else 2)


def fields(value: Any) -> list[tuple[str, str]]:
    """A small mapping by key, so that its texts keep their line breaks. Anything else is one field with no name."""
    if isinstance(value, dict) and 0 < len(value) <= _MOST_FIELDS:
        return [(key, readable(item)) for key, item in value.items()]
    return [("", readable(value))]


def unsupported_claims(scores: Iterable[Score]) -> list[str]:
    """Those that the grounding checks quote in their reasons."""
    reasons = [score.reason[:5_000] for score in scores if score.status == "failed"]
    invented = [name for reason in reasons for names in _INVENTED.findall(reason) for name in names.split(", ")]
    return [*(claim for reason in reasons for claim in _CLAIM.findall(reason)), *invented]


def marked(text: str, phrases: Sequence[str]) -> Pieces:
    """A phrase is found whatever stands between its words, since checks quote it without Markdown."""
    spelled = [r"\W+".join(words) for phrase in phrases if (words := re.findall(r"\w+", phrase))]
    if not spelled:
        return [(text, False)]
    # A Korean particle may follow a name, but 20 is not part of 2024.
    pattern = rf"(?<!\w)({'|'.join(sorted(spelled, key=len, reverse=True))})(?!\d)"
    return [(piece, index % 2 == 1) for index, piece in enumerate(re.split(pattern, text)) if piece]


def differences(before: str, after: str) -> tuple[Pieces, Pieces]:
    """Both texts with the words that differ marked. Long ones are shown from where they part."""
    start = 0
    if max(len(before), len(after)) > _COMPARED_CHARACTERS and before != after:
        parting = bisect_left(range(len(before) + 1), True, key=lambda end: not after.startswith(before[:end]))
        start = max(0, parting - _CONTEXT_CHARACTERS)
    end = start + _COMPARED_CHARACTERS
    old, new = (_WORD.findall(text[start:end]) for text in (before, after))
    changes = SequenceMatcher(None, old, new).get_opcodes()

    def side(text: str, pieces: Pieces) -> Pieces:
        shown = [("…" * bool(start), False), *pieces, ("…" * (len(text) > end), False)]
        return [piece for piece in shown if piece[0]]

    return (
        side(before, [("".join(old[low:high]), change != "equal") for change, low, high, _, _ in changes]),
        side(after, [("".join(new[low:high]), change != "equal") for change, _, _, low, high in changes]),
    )
