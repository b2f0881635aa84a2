"""Two runs, case by case. Differences are new minus base."""

from typing import Literal

from msgspec import Struct

from evaltap.core.summary import Interval


class RateDifference(Struct, kw_only=True):
    verdict: Literal["better", "worse", "same", "inconclusive"]
    cases: int
    before: float | None
    after: float | None
    difference: float
    interval: Interval
    # Two-sided. Of a check or a tag, corrected for the number of checks and tags.
    p_value: float


class MeanDifference(Struct):
    before: float
    after: float
    difference: float
    interval: Interval | None
    # Two-sided, corrected for the number of measures.
    p_value: float


class Unshared(Struct, omit_defaults=True):
    """What could not be compared. Cases by id, checks by name."""

    missing_cases: list[str] = []
    added_cases: list[str] = []
    changed_cases: list[str] = []
    # In both runs, but unfinished in one, or with a broken check or no check in common.
    unjudged_cases: list[str] = []
    # These passed before and do not now, but were edited, or fail a check that was.
    stopped_passing: list[str] = []
    removed_checks: list[str] = []
    added_checks: list[str] = []
    changed_checks: list[str] = []


class Rechecked(Struct, kw_only=True):
    """What came of the gate's fresh samples of the cases that broke."""

    confirmed: list[str]
    # These passed again, so they are flaky.
    cleared: list[str]
    samples: int


class Comparison(RateDifference, kw_only=True):
    base: str
    new: str
    # Always passed before and never does now, and the reverse.
    broke: list[str]
    fixed: list[str]
    # Pass on fewer of their repeats than before, or on more, without going all the way.
    less_reliable: list[str]
    more_reliable: list[str]
    # False if the p-value comes from the normal approximation.
    exact: bool
    tolerance: float
    # When inconclusive: about how many more cases like these would settle it.
    more_cases: int | None
    drop_not_ruled_out: float
    checks: dict[str, RateDifference]
    tags: dict[str, RateDifference]
    # The checks and tags whose drop alone fails a gate.
    dropped: list[str]
    # Numeric scores by name, and `seconds`, `tokens` and `cost` for each execution.
    measures: dict[str, MeanDifference]
    unshared: Unshared
    # What was tested differently, a sentence each.
    changes: list[str]
    prompt_diff: str
    # Why the verdict cannot be relied on, such as a partial run.
    doubts: list[str]
    rechecked: Rechecked | None = None

    @property
    def exit_code(self) -> int:
        return 3 if self.doubts else 1 if self.verdict == "worse" else 0
