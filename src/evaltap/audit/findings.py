"""What the test of one requirement gives."""

from collections.abc import Iterable
from typing import NamedTuple

from evaltap.core.words import some_of


class Finding(NamedTuple):
    name: str
    met: bool
    evidence: str
    # Shown only if it is not met.
    next_step: str = ""


def unless(name: str, problems: Iterable[tuple[str, str]], evidence: str) -> Finding:
    """Met, on this evidence, unless there are problems. Each is a sentence with its next step."""
    if found := list(problems):
        steps = dict.fromkeys(step for _, step in found)
        return Finding(name, False, " ".join(problem for problem, _ in found), " ".join(steps))
    return Finding(name, True, evidence)


def named(names: Iterable[str]) -> str:
    return some_of([f"`{name}`" for name in names], 5)


def share(rate: float) -> str:
    return f"{rate * 100:.3g}%" if not 0.9995 <= rate < 1 else "99.9%"


def in_points(difference: float) -> str:
    return f"{difference * 100:.3g} points"
