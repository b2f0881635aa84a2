"""Which cases and checks two runs share, and how each shared case did in both."""

from array import array
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import starmap, zip_longest
from operator import eq
from typing import NamedTuple

from msgspec import structs

from evaltap.compare.side import Grades, Side, SideCase
from evaltap.core.check import check_name
from evaltap.core.comparison import Unshared
from evaltap.core.score import Status
from evaltap.stats.paired import Pair

_ALONE = -1


class Judged(NamedTuple):
    """One case in both runs, on the checks that are the same in both."""

    shared: frozenset[str]
    overall: Pair | None
    by_score: dict[str, Pair]
    # It passed before and does not now, for a reason that the shared checks cannot show.
    fails_edited_check: bool


class Paired:
    """The cases that can be compared. It holds only their positions, since the sides may be packed."""

    def __init__(self, base: Side, new: Side) -> None:
        self._base, self._new = base.cases, new.cases
        self._in_base, self._in_new = array("q"), array("q")
        self.judged: list[Judged] = []

    def add(self, in_base: int, in_new: int, judged: Judged) -> None:
        self._in_base.append(in_base)
        self._in_new.append(in_new)
        self.judged.append(judged)

    def __len__(self) -> int:
        return len(self.judged)

    def __iter__(self) -> Iterator[tuple[SideCase, SideCase, Judged]]:
        """Each case before and now, and how it did."""
        return zip(_at(self._base, self._in_base), _at(self._new, self._in_new), self.judged, strict=True)


def _at(cases: Sequence[SideCase], positions: "array[int]") -> Iterator[SideCase]:
    is_all = len(positions) == len(cases) and all(map(eq, positions, range(len(cases))))
    return iter(cases) if is_all else map(cases.__getitem__, positions)


def match_cases(base: Sequence[SideCase], new: Sequence[SideCase]) -> tuple[Iterator[tuple[int, int]], Unshared]:
    """The position of each shared case in both.

    By id where the content is the same too, and otherwise by content alone, since ids may be renumbered.
    """
    partners = array("q", [_ALONE]) * len(new)
    # Most cases stay in their place, and need no index.
    left: dict[str, int] = {}
    for at, (old, case) in enumerate(zip_longest(base, new)):
        if old and case and old.id == case.id and old.hash == case.hash:
            partners[at] = at
        elif old:
            left[old.id] = at

    def alone() -> Iterator[tuple[int, SideCase]]:
        return ((at, new[at]) for at, partner in enumerate(partners) if partner == _ALONE)

    for at, case in alone():
        if case.id in left and base[left[case.id]].hash == case.hash:
            partners[at] = left.pop(case.id)
    by_hash: dict[str, list[str]] = {}
    for old_id in reversed(left) if _ALONE in partners else ():
        by_hash.setdefault(base[left[old_id]].hash, []).append(old_id)
    for at, case in alone():
        if by_hash.get(case.hash):
            partners[at] = left.pop(by_hash[case.hash].pop())
    unshared = Unshared()
    for _, case in alone():
        (unshared.added_cases if left.pop(case.id, None) is None else unshared.changed_cases).append(case.id)
    unshared.missing_cases = list(left)
    return ((partner, at) for at, partner in enumerate(partners) if partner != _ALONE), unshared


def pair_runs(base: Side, new: Side) -> tuple[Paired, Unshared]:
    matched, unshared = match_cases(base.cases, new.cases)
    stale = stale_checks(base, new.run.evidence)
    known: dict[tuple[tuple[int, ...], ...], Judged] = {}
    only_before: set[str] = set()
    only_now: set[str] = set()
    paired = Paired(base, new)
    for in_base, in_new in matched:
        before, now = base.cases[in_base], new.cases[in_new]
        key = (tuple([sample.grades for sample in before.samples]), tuple([sample.grades for sample in now.samples]))
        if (judged := known.get(key)) is None:
            old, fresh = base.grades_for(before), new.grades_for(now)
            judged = known[key] = _judge(old, fresh, frozenset(checks_in(old) & checks_in(fresh) - stale))
            if old and fresh:
                only_before |= checks_in(old) - judged.shared
                only_now |= checks_in(fresh) - judged.shared
        if judged.fails_edited_check:
            unshared.stopped_passing.append(now.id)
        if judged.overall is None:
            unshared.unjudged_cases.append(now.id)
        else:
            paired.add(in_base, in_new, judged)
    if edited := set(unshared.changed_cases):
        olds = {case.id: base.grades_for(case) for case in base.cases if case.id in edited}
        unshared.stopped_passing += [
            case.id for case in new.cases if case.id in edited and _stopped_passing(olds[case.id], new.grades_for(case))
        ]
    names_before, names_now = set(map(check_name, only_before)), set(map(check_name, only_now))
    unshared.changed_checks = sorted(names_before & names_now)
    unshared.removed_checks = sorted(names_before - names_now)
    unshared.added_checks = sorted(names_now - names_before)
    return paired, unshared


def following_renames(base: Side, checks_now: set[str]) -> Side:
    """The base with the present name of each check that was only renamed."""
    before = checks_in(base.grades)
    by_version = {check.rpartition("@")[2]: check for check in sorted(checks_now - before)}
    renamed = {old: now for old in before - checks_now if (now := by_version.get(old.rpartition("@")[2]))}
    if not renamed:
        return base

    def score(check: str, name: str, status: Status) -> tuple[str, str, Status]:
        now, (stem, dot, part) = renamed.get(check, check), name.partition(".")
        return now, check_name(now) + dot + part if stem == check_name(check) else name, status

    grades = [
        Grades(tuple(starmap(score, g.scores)), tuple(renamed.get(check, check) for check in g.not_run), g.crashed)
        for g in base.grades
    ]
    readers = [renamed.get(check, check) for check in base.run.evidence_readers]
    return structs.replace(base, grades=grades, run=structs.replace(base.run, evidence_readers=readers))


def stale_checks(base: Side, evidence_now: str | None) -> set[str]:
    """A check that may read the evidence is not the same check once the evidence function has changed."""
    return set() if base.run.evidence == evidence_now else set(base.run.evidence_readers)


def checks_in(samples: Iterable[Grades]) -> set[str]:
    # The evidence function's own failure is a score with no version.
    return {check for grades in samples for check in grades.checks() if not check.endswith("@")}


def passes(grades: Grades, shared: Collection[str]) -> bool | None:
    """None if a check broke, which says nothing about the app."""
    if not shared:
        return None
    if grades.crashed:
        return False
    statuses = {status for check, _, status in grades.scores if check in shared or check.endswith("@")}
    return None if "error" in statuses else "passed" in statuses and "failed" not in statuses


def counts(outcomes: Iterable[bool | None]) -> tuple[int, int]:
    """Passes and trials."""
    judged = [outcome for outcome in outcomes if outcome is not None]
    return sum(judged), len(judged)


def _judge(old: list[Grades], fresh: list[Grades], shared: frozenset[str]) -> Judged:
    overall = _pair(old, fresh, shared)
    fails_another = any(status == "failed" and check not in shared for g in fresh for check, _, status in g.scores)
    # A check that was only added says nothing about what the app did before.
    was_edited = bool(checks_in(old) - shared) and (fails_another or overall is None)
    return Judged(shared, overall, _by_score(old, fresh, shared), was_edited and _stopped_passing(old, fresh))


def _stopped_passing(old: list[Grades], fresh: list[Grades]) -> bool:
    """Each run by its own checks."""
    before, now = ({passes(grades, grades.checks()) for grades in side} for side in (old, fresh))
    return before == {True} and bool(now) and True not in now


def _pair(old: list[Grades], fresh: list[Grades], shared: frozenset[str]) -> Pair | None:
    # Checks that only measure cannot tell a good run from a bad one.
    verdicts = (status for g in (*old, *fresh) for check, _, status in g.scores if check in shared)
    if not any(g.crashed or g.not_run for g in (*old, *fresh)) and not {"passed", "failed"} & set(verdicts):
        return None
    return _joined(counts(passes(g, shared) for g in old), counts(passes(g, shared) for g in fresh))


def _joined(before: tuple[int, int], now: tuple[int, int]) -> Pair | None:
    return (*before, *now) if before[1] and now[1] else None


def _by_score(old: list[Grades], fresh: list[Grades], shared: frozenset[str]) -> dict[str, Pair]:
    (before, crashes_before), (now, crashes_now) = _outcomes(old), _outcomes(fresh)
    pairs = {}
    for check in filter(shared.__contains__, now):
        olds = before[check]
        for name in now[check] or olds or [check_name(check)]:
            # A lone score is the same score even if it was numbered differently, as `contains_2`.
            was = next(iter(olds.values())) if len(olds) == 1 and len(now[check]) <= 1 else olds.get(name, [])
            fresh_outcomes = now[check].get(name, [])
            if pair := _joined(
                (sum(was), len(was) + crashes_before), (sum(fresh_outcomes), len(fresh_outcomes) + crashes_now)
            ):
                pairs[name] = pair
    return pairs


def _outcomes(samples: list[Grades]) -> tuple[dict[str, dict[str, list[bool]]], int]:
    """The passes and failures of each check's scores by name, and the crashes, which count against every score."""
    found: dict[str, dict[str, list[bool]]] = {}
    for grades in samples:
        for check in grades.not_run:
            found.setdefault(check, {})
        for check, name, status in grades.scores:
            scores = found.setdefault(check, {})
            if status != "error":
                scores.setdefault(name, []).extend([status == "passed"] * (status in ("passed", "failed")))
    return found, sum(grades.crashed for grades in samples)
