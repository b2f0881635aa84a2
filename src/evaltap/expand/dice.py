"""Random choices that are the same everywhere."""

from collections.abc import Sequence
from typing import TypeVar

from evaltap.core.jsondata import content_hash

T = TypeVar("T")


class Dice:
    """Choices decided by a key alone. `random.choice` is not promised to repeat across Python versions."""

    def __init__(self, *key: str | int) -> None:
        self._key = key
        self._throws = 0

    def pick(self, options: Sequence[T]) -> T:
        self._throws += 1
        return options[int(content_hash((self._key, self._throws)), 16) % len(options)]

    def deal(self, options: Sequence[T], turn: int) -> T:
        """Turn 0 gets the first option and the next turns each of the others; later turns get any."""
        if turn == 0:
            return options[0]
        if turn >= len(options):
            return Dice(*self._key, turn).pick(options)
        start = Dice(*self._key).pick(range(len(options) - 1))
        return options[1 + (start + turn) % (len(options) - 1)]
