"""Which parts of a case's text its expectations rely on."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import Any

from evaltap.core.case import Case
from evaltap.core.jsondata import json_text
from evaltap.expand.hangul import is_syllable

_WORD = re.compile(r"[가-힣]+|[^\W\d_가-힣]+")
_NUMBER = re.compile(r"[-+]?\d+(?:[.,:/-]\d+)*")
# Quoted text is to be taken literally, and so is a token with a digit or the marks of an address or of code.
_LITERAL = re.compile(
    r"""```.*?```|`[^`\n]+`|"[^"\n]+"|“[^“”\n]+”|‘[^‘’\n]+’|「[^「」\n]+」|(?<!\w)'[^'\n]+'"""
    r"|(?<!\S)\S*?(?:[\d@_/\\<>{}=]|\w\.\w)\S*",
    re.DOTALL,
)
_NEGATION = re.compile(
    r"\b(?:no|not|nor|none|never|neither|nothing|nobody|cannot|without|except|unless)\b|\b[a-z]+n['’]t\b"
    r"|\b(?:안|못|말고|빼고|마세요)\b|[않없]|아[니닌닙]|제외",
    re.IGNORECASE,
)
_NUMBER_WORD = re.compile(
    r"\b(?:zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|[a-z]+teen|(?:twen|thir|for|fif|six"
    r"|seven|eigh|nine)ty|hundred|thousand|[mb]illion|dozen|half|once|twice|first|second|third|fourth|fifth)\b"
    r"|\b(?:[한두세네]|[일이삼사오육칠팔구]?[십백천만억][일이삼사오육칠팔구십백천만억]*)(?=[개명번원시살권잔장]|\b)"
    r"|\b(?:하나|둘|셋|넷|다섯|여섯|일곱|여덟|아홉|열[한두세네]|스물|스무|서른|마흔|첫)",
    re.IGNORECASE,
)
# An input of fewer words is a name, a label or a key, which a suite's checks may well compare with the answer.
_PROSE_WORDS = 3


class Protection:
    """The terms of one case that no variation may alter."""

    def __init__(self, case: Case, terms: Iterable[Any]) -> None:
        checked = list(_texts([_arguments(check) for check in case.checks]))
        labels = [value for value in case.inputs.values() if isinstance(value, str) and not _is_prose(value)]
        self._answers = [_fold(text) for text in (*_texts(case.expected), *checked) if text.strip()]
        self._terms = [text for text in _texts([*terms, *(labels if len(case.inputs) > 1 else ())]) if text.strip()]
        self._templates = " ".join(text for text in checked if "{{" in text or "{%" in text)
        words = [_fragments(word) for text in (*self._answers, *self._terms) for word in _words(text)]
        self._stems = {fragments[0] for fragments in words}
        self._fragments = {fragment for fragments in words for fragment in fragments}

    def holds_whole(self, name: str, text: str) -> bool:
        """Whether an expectation quotes this input, or a check's template reads it."""
        return name in re.findall(r"\w+", self._templates) or any(_fold(text) in each for each in self._answers)

    def free_words(self, text: str) -> list[re.Match[str]]:
        """The words that may be mistyped or put in another case."""
        held = bytearray(len(text))
        for pattern in (_LITERAL, _NEGATION, _NUMBER_WORD):
            for found in pattern.finditer(text):
                held[found.start() : found.end()] = b"\1" * len(found[0])
        words = _WORD.finditer(text)
        return [word for word in words if not any(held[word.start() : word.end()]) and not self._relies_on(word[0])]

    def _gives_away(self, added: str, text: str) -> bool:
        """Whether `added` names an answer or a term that `text` does not."""
        return any(_mentions(added, term) and not _mentions(text, term) for term in (*self._answers, *self._terms))

    def clashes_with(self, distractor: str) -> bool:
        words = [word for word in _words(distractor) if len(word) >= _stem_length(word)]
        return self._gives_away(distractor, "") or any(map(self._relies_on, words))

    def terms_in(self, text: str) -> list[str]:
        """What a rewrite of `text` has to keep."""
        phrases = [term for term in (*self._terms, *self._answers) if _mentions(text, term)]
        words = [word for answer in self._answers for word in _words(answer) if len(word) >= _stem_length(word)]
        # Korean endings change with the sentence.
        words = [word[:2] if is_syllable(word[0]) else word for word in words]
        literals = [found[0].strip(".,;:!?") for found in _LITERAL.finditer(text) if not _NUMBER.search(found[0])]
        return list(dict.fromkeys([*phrases, *(word for word in words if _mentions(text, word)), *literals]))

    def survives(self, text: str, rewrite: str) -> bool:
        """Whether a rewrite keeps every term, number and negation, and gives no answer away."""
        return (
            all(_mentions(rewrite, term) for term in self.terms_in(text))
            and _quantities(rewrite) == _quantities(text)
            and bool(_NEGATION.search(rewrite)) == bool(_NEGATION.search(text))
            and not self._gives_away(rewrite, text)
        )

    def _relies_on(self, word: str) -> bool:
        # By its stem, so that "refunds" and "서울에서" are held by "refund" and "서울".
        folded = _fold(word)
        fragments = _fragments(folded)
        short_words = list(folded) if is_syllable(folded[0]) else [folded[:3]]
        return fragments[0] in self._fragments or not self._stems.isdisjoint(fragments + short_words)


def prose_inputs(inputs: dict[str, Any]) -> list[str]:
    """The inputs that hold sentences, or else the only input."""
    texts = {name: value for name, value in inputs.items() if isinstance(value, str) and value.strip()}
    return [name for name, text in texts.items() if len(inputs) == 1 or _is_prose(text)]


def _is_prose(text: str) -> bool:
    return len(text.split(maxsplit=_PROSE_WORDS)) >= _PROSE_WORDS


def _arguments(check: Any) -> Any:
    """A check without its names: "equals" is no text that it looks for."""
    if not isinstance(check, dict):
        return None
    return [
        {**value, "name": None} if isinstance(value, dict) else value for key, value in check.items() if key != "name"
    ]


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
    elif value is not None and not isinstance(value, bool):
        yield value if isinstance(value, str) else json_text(value)


def _fold(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().strip()


def _words(text: str) -> list[str]:
    # In a pattern, \bparis\b looks for "paris".
    return _WORD.findall(re.sub(r"\\[bsdwaz]", " ", _fold(text)))


def _stem_length(word: str) -> int:
    return 2 if is_syllable(word[0]) else 4


def _fragments(word: str) -> list[str]:
    size = _stem_length(word)
    return [word[start : start + size] for start in range(max(1, len(word) - size + 1))]


def _mentions(text: str, term: str) -> bool:
    """Whether the term is there, and not as part of a longer English word or number."""
    return re.search(rf"(?<![a-z0-9]){re.escape(_fold(term))}(?![a-z0-9])", _fold(text)) is not None


def _quantities(text: str) -> list[str]:
    return sorted(_NUMBER.findall(text) + _NUMBER_WORD.findall(text.casefold()))
