"""What a set of texts says, indexed so that each name or number is looked up at once."""

import re
from bisect import bisect_left
from collections.abc import Iterable
from decimal import Decimal
from itertools import pairwise

from evaltap.text.korean_names import could_be_person, person_in, stems
from evaltap.text.normalise import normalise
from evaltap.text.numbers import Number, numbers_in
from evaltap.text.search import UNSPACED

LETTER = rf"[^\W_가-힣{UNSPACED}]"
# A hyphen joins, so that Kim Min is not found in Kim Min-ji.
_WORD = re.compile(rf"[가-힣]+|[{UNSPACED}]+|{LETTER}+(?:-(?=[a-z]){LETTER}+)*")
_MAX_ROUNDING = Decimal("0.05")


class Sources:
    def __init__(self, texts: Iterable[str]) -> None:
        values = [normalise(text) for text in texts]
        self._values = {value.strip().casefold() for value in values}
        # Neighbouring values make pairs too, as a first name and a last name do.
        self._text = "\n".join(values)
        written = _WORD.findall(self._text)
        self.lower_case = {word for word in written if word.islower()}
        words = [word.casefold() for word in written]
        self._pairs = set(pairwise(words))
        self._words = set(words)
        korean = {stem for word in self._words if _is_korean(word) for stem in stems(word)}
        self._words |= korean
        self._people = {person for word in korean if (person := person_in(word))}
        self._people |= {value for value in self._values if could_be_person(value)}
        self._given_names = {person[1:] for person in self._people if len(person) == 3}
        self._cut_names = {person[:2] for person in self._people}
        self._first_names = {first.casefold() for first in re.findall(r"\b([A-Z][a-z]+) (?=[A-Z][a-z])", self._text)}
        self._numbers = sorted({number.value for number in numbers_in(self._text)})

    def has_name(self, name: str) -> bool:
        """Whether its words are there, whole and side by side. Korean particles do not count."""
        words = [word.casefold() for word in _WORD.findall(name)]
        if any(_is_korean(word) for word in words):
            return all(self._has_word(word) for word in words)
        return all(map(self._has_word, words)) and all(pair in self._pairs for pair in pairwise(words))

    def is_value(self, text: str) -> bool:
        return text.casefold() in self._values

    def is_first_name(self, word: str) -> bool:
        return word.casefold() in self._first_names and not self.is_value(word)

    def resembles_person(self, stem: str) -> bool:
        """A name of the sources cut short, lengthened, or under another surname."""
        if len(stem) == 2:
            return stem in self._cut_names and stem[0] in "김박곽류윤홍황송권"
        return stem[:-1] in self._people or (could_be_person(stem) and stem[1:] in self._given_names)

    def has_number(self, number: Number, percent: bool) -> bool:
        """Whether it is there, or is a rounding, as written, of one that is."""
        slack = min(number.step / 2, abs(number.value) * _MAX_ROUNDING)
        return self._has_near(number.value, slack) or (percent and self._has_near(number.value / 100, slack / 100))

    def _has_near(self, value: Decimal, slack: Decimal) -> bool:
        low, high = (value - slack, value + slack) if slack else (value, value)
        index = bisect_left(self._numbers, low)
        return index < len(self._numbers) and self._numbers[index] <= high

    def _has_word(self, word: str) -> bool:
        if word in self._words:
            return True
        if _is_korean(word):
            return any(len(stem) > 1 and stem in self._words for stem in stems(word))
        return re.match(f"[{UNSPACED}]", word) is not None and word in self._text


def _is_korean(word: str) -> bool:
    return "가" <= word[0] <= "힣"
