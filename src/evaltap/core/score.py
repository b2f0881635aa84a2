"""Scores, and the rule that turns an execution's scores into its status."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

Status = Literal["passed", "failed", "error", "skipped", "measured"]
Outcome = Literal["passed", "failed", "error"]


class Score(Struct, array_like=True, gc=False):
    name: str
    status: Status
    value: float | str | None = None
    reason: str = ""
    # The `Check.identity` of the check that gave it. The engine fills this in.
    check: str = ""


class Result(Struct, omit_defaults=True, gc=False):
    """One execution, scored. Small, so that summaries and comparisons never read traces."""

    outcome: Outcome
    scores: list[Score] = []
    # The app's error. Its checks did not run: `not_run` holds their identities.
    error: str | None = None
    not_run: list[str] = []
    flags: list[str] = []
    seconds: float | None = None
    tokens: int | None = None
    cost: float | None = None
    live_calls: int = 0
    replayed_calls: int = 0
    # Judges' calls, counted apart: live, replayed, and what the live ones cost if that is known.
    judging: tuple[int, int, float | None] | None = None
    # By tool: how many calls it got, and how many of those failed.
    tools: dict[str, tuple[int, int]] = {}


def outcome_of(scores: Iterable[Score]) -> Outcome:
    """A pass needs at least one passed check, and none that failed or broke."""
    statuses = {score.status for score in scores}
    if "error" in statuses:
        return "error"
    return "passed" if "passed" in statuses and "failed" not in statuses else "failed"
