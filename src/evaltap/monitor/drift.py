"""How unlike the suite's cases an input is, by the pieces of its text that none of them has."""

import re
from collections import Counter
from collections.abc import Sequence

from evaltap.core.case import Case
from evaltap.core.jsondata import content_hash
from evaltap.stats.watching import Cusum
from evaltap.text.normalise import normalise
from evaltap.text.search import UNSPACED
from evaltap.text.templates import as_text

_LEAST_CASES, _MOST_CASES = 20, 5_000
_CHARACTERS_READ = 500
# An input is unfamiliar if it is newer to the cases than this share of them are to each other.
_FAMILIAR_SHARE = 0.85
# Cases made from one template are hardly new to each other at all.
_LEAST_NOVELTY = 0.25
_RUN = re.compile(rf"([가-힣{UNSPACED}]+)|[^\W\d_가-힣{UNSPACED}]+")


def _pieces(value: object) -> set[str]:
    """Four letters of a word, or two characters where each is a syllable."""
    pieces: set[str] = set()
    for run in _RUN.finditer(normalise(as_text(value)[:_CHARACTERS_READ], ignore_case=True)):
        word, size = (run[0], 2) if run[1] else (f" {run[0]} ", 4)
        pieces.update(word[at : at + size] for at in range(max(1, len(word) - size + 1)))
    return pieces


class GoldenSet:
    def __init__(self, cases: Sequence[Case], name: str) -> None:
        self._name = name
        cases = [case for case in cases if name in case.inputs]
        families: dict[object, list[set[str]]] = {}
        for case in cases[:: len(cases) // _MOST_CASES + 1]:
            if pieces := _pieces(case.inputs[name]):
                # A case's variations would make it look familiar.
                families.setdefault(case.group or frozenset(pieces), []).append(pieces)
        self._known = Counter(piece for family in families.values() for piece in set().union(*family))
        novelties = sorted(self._novelty(family[0], own=1) for family in families.values())
        self._threshold = max([_LEAST_NOVELTY, *novelties[: int(len(novelties) * _FAMILIAR_SHARE) + 1]])
        self.size = len(novelties)
        # By rank, since ties must not make the usual share look smaller than it was chosen to be.
        self._unfamiliar = self.size - int(self.size * _FAMILIAR_SHARE)
        self.identity = content_hash([name, novelties])

    @property
    def problem(self) -> str | None:
        """Why drift cannot be watched."""
        if self.size < _LEAST_CASES:
            return f"it needs {_LEAST_CASES} distinct cases with text in `{self._name}`, and there are {self.size}"
        return "the cases have too few words in common" if self._threshold >= 1 else None

    def detector(self) -> Cusum:
        return Cusum.from_sample(self._unfamiliar, self.size)

    def is_unfamiliar(self, inputs: dict[str, object]) -> bool | None:
        """None if it has no text."""
        pieces = _pieces(inputs.get(self._name))
        return self._novelty(pieces, own=0) > self._threshold if pieces else None

    def _novelty(self, pieces: set[str], own: int) -> float:
        return sum(self._known[piece] <= own for piece in pieces) / len(pieces)
