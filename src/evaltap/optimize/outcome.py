"""What an optimisation found."""

import math
from typing import Literal

from msgspec import Struct, structs

from evaltap.core.comparison import Comparison
from evaltap.core.variant import Variant
from evaltap.tap.budget import Amounts


class Tried(Struct):
    """A candidate, and how it did on validation cases."""

    kind: str
    description: str
    cases: int = 0
    share: float | None = None
    # Why it never ran.
    rejected: str | None = None
    is_winner: bool = False


class Optimization(Struct, kw_only=True):
    id: str
    suite: str
    verdict: Literal["improved", "no proven gain"] = "no proven gain"
    reason: str = ""
    # Pass rates on the test cases. None if the budget ended first.
    before: float | None = None
    after: float | None = None
    # Only a proven one.
    variant: Variant | None = None
    calls: int = 0
    calls_by_role: dict[str, int] = {}
    seconds: float = 0.0
    # None if a model's price is unknown.
    dollars: float | None = None
    # The limits that were given, of `calls`, `seconds` and `dollars`.
    budget: dict[str, float]
    # How many cases each split has. Of the test split, how many the budget allowed.
    splits: dict[str, int]
    # How many optimisations, this one included, have tried a candidate on any of these test cases.
    test_uses: int = 0
    comparison: Comparison | None = None
    # By suite. One whose requests the winner does not change is absent.
    guards: dict[str, Comparison] = {}
    tried: list[Tried] = []
    notes: list[str] = []
    # Its own store, which holds every run that it made.
    store: str
    files: list[str] = []
    # False if the final test was cut off or cannot be relied on.
    concluded: bool = True

    @property
    def exit_code(self) -> int:
        return 0 if self.concluded else 3


def limits_of(budget: Amounts) -> dict[str, float]:
    return {name: limit for name, limit in structs.asdict(budget).items() if limit < math.inf}


class Verification(Struct):
    optimization: str
    # Executions whose requests are those that were scored.
    same: int
    # For each other case, how it differs.
    different: dict[str, str]

    @property
    def exit_code(self) -> int:
        return 0 if self.same and not self.different else 1
