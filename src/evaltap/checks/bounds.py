"""How many of something there must be."""

from typing import Annotated, Self

from msgspec import Meta, Struct

from evaltap.core.errors import InputError

Count = Annotated[int, Meta(ge=0)] | None


class Bounds(Struct, frozen=True):
    exactly: float | None
    least: float | None
    most: float | None

    def __post_init__(self) -> None:
        if self.exactly is not None and (self.least is not None or self.most is not None):
            raise InputError("An exact number cannot go with `min` or `max`.", "Keep one or the other.")
        if self.least is not None and self.most is not None and self.least > self.most:
            raise InputError("`min` is above `max`.", "Swap them.", path=("min",))

    @classmethod
    def needed(cls, exactly: float | None, least: float | None, most: float | None) -> Self:
        if exactly is None and least is None and most is None:
            raise InputError("With no bound, anything would pass.", "Give `min` or `max`.")
        return cls(exactly, least, most)

    def unmet(self, number: float) -> str | None:
        """The bound that the number breaks, in words."""
        if self.exactly is not None and number != self.exactly:
            return f"{self.exactly:.15g}"
        if self.least is not None and not number >= self.least:
            return f"at least {self.least:.15g}"
        if self.most is not None and not number <= self.most:
            return f"at most {self.most:.15g}"
        return None

    def problem(self, count: int, subject: str, noun: str) -> str | None:
        bound = self.unmet(count)
        return bound and f"{subject} has {count} {noun}{'' if count == 1 else 's'}, expected {bound}"
