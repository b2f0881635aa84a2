"""Which cases and checks two runs share, and how each shared case did in both."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from evaltap.compare.side import Grades, Side, SideCase
from evaltap.core.check import check_name
from evaltap.core.comparison import Unshared
from evaltap.stats.paired import Pair


class Judged(NamedTuple):
    """One case in both runs, on the checks that are the same in both."""

    shared: frozenset[str]
    overall: Pair | None
    by_score: dict[str, Pair]


class PairedCase(NamedTuple):
    base: SideCase
    new: SideCase
    judged: Judged


def match_cases(base: Sequence[SideCase], new: Sequence[SideCase]) -> tuple[list[tuple[SideCase, SideCase]], Unshared]:
    """By id where the content is the same too, and otherwise by content alone, since ids may be renumbered."""
    left = {case.id: case for case in base}
    partners = {case.id: left.pop(case.id) for case in new if case.id in left and left[case.id].hash == case.hash}
    if len(partners) == len(new):
        return [(partners[case.id], case) for case in new], Unshared(missing_cases=list(left))
    by_hash: dict[str, list[SideCase]] = {}
    for case in reversed(left.values()):
        by_hash.setdefault(case.hash, []).append(case)
    for case in new:
        if case.id not in partners and by_hash.get(case.hash):
            partners[case.id] = left.pop(by_hash[case.hash].pop().id)
    unshared = Unshared()
    for case in new:
        if case.id not in partners:
            (unshared.changed_cases if left.pop(case.id, None) else unshared.added_cases).append(case.id)
    unshared.missing_cases = list(left)
    return [(partners[case.id], case) for case in new if case.id in partners], unshared


def pair_runs(base: Side, new: Side) -> tuple[list[PairedCase], Unshared]:
    matched, unshared = match_cases(base.cases, new.cases)
    stale = stale_checks(base, new.run.evidence)
    known: dict[tuple[tuple[int, ...], ...], Judged] = {}
    only_before: set[str] = set()
    only_now: set[str] = set()
    paired = []
    for before, now in matched:
        key = (tuple([sample.grades for sample in before.samples]), tuple([sample.grades for sample in now.samples]))
        if (judged := known.get(key)) is None:
            old, fresh = [base.grades[index] for index in key[0]], [new.grades[index] for index in key[1]]
            shared = frozenset(checks_in(old) & checks_in(fresh) - stale)
            judged = known[key] = Judged(shared, _pair(old, fresh, shared), _by_score(old, fresh, shared))
            if old and fresh:
                only_before |= checks_in(old) - shared
                only_now |= checks_in(fresh) - shared
        if judged.overall is None:
            unshared.unjudged_cases.append(now.id)
        else:
            paired.append(PairedCase(before, now, judged))
    names_before, names_now = set(map(check_name, only_before)), set(map(check_name, only_now))
    unshared.changed_checks = sorted(names_before & names_now)
    unshared.removed_checks = sorted(names_before - names_now)
    unshared.added_checks = sorted(names_now - names_before)
    return paired, unshared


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


def _pair(old: list[Grades], fresh: list[Grades], shared: frozenset[str]) -> Pair | None:
    # Checks that only measure cannot tell a good run from a bad one.
    verdicts = (status for g in (*old, *fresh) for check, _, status in g.scores if check in shared)
    if not any(g.crashed or g.not_run for g in (*old, *fresh)) and not {"passed", "failed"} & set(verdicts):
        return None
    return _joined(counts(passes(g, shared) for g in old), counts(passes(g, shared) for g in fresh))


def _joined(before: tuple[int, int], now: tuple[int, int]) -> Pair | None:
    return (*before, *now) if before[1] and now[1] else None


def _by_score(old: list[Grades], fresh: list[Grades], shared: frozenset[str]) -> dict[str, Pair]:
    pairs = {}
    in_order = dict.fromkeys(check for g in (*fresh, *old) for check in (*(s[0] for s in g.scores), *g.not_run))
    for check in filter(shared.__contains__, in_order):
        names_before, names_now = (_score_names(side, check) for side in (old, fresh))
        # A lone score is the same score even if it was numbered differently, as `contains_2`.
        lone = len(names_before) <= 1 and len(names_now) <= 1
        for name in names_now or names_before or [check_name(check)]:
            before, now = (counts(_status(g, check, None if lone else name) for g in side) for side in (old, fresh))
            if pair := _joined(before, now):
                pairs[name] = pair
    return pairs


def _score_names(samples: list[Grades], check: str) -> list[str]:
    return list({name: None for g in samples for each, name, status in g.scores if each == check and status != "error"})


def _status(grades: Grades, check: str, name: str | None) -> bool | None:
    if grades.crashed:
        return False
    for each, score, status in grades.scores:
        if each == check and name in (None, score):
            return {"passed": True, "failed": False}.get(status)
    return None
