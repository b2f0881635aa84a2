"""Tests the tests: spoils passing outputs, and counts what the checks let through."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from heapq import nsmallest
from typing import Any, NamedTuple, get_args

from msgspec import structs

from evaltap.audit.damages import Victim, damaged
from evaltap.audit.findings import Finding, named, unless
from evaltap.audit.regrading import regrade
from evaltap.audit.survey import Survey
from evaltap.core.audit import DamageCounts, DamagedOutput, DamageKind, DamageReport, JudgeBill
from evaltap.core.case import Case
from evaltap.core.errors import Unanswered
from evaltap.core.jsondata import content_hash, to_json
from evaltap.core.limits import MEBIBYTE
from evaltap.core.score import Result
from evaltap.core.trace import Trace, Turn
from evaltap.core.words import counted
from evaltap.suite import Suite
from evaltap.text.normalise import clip
from evaltap.text.templates import as_text

_EXAMPLES, _EXAMPLE_LENGTH = 3, 160
# Of very long outputs, fewer are damaged.
_SAMPLE_BYTES = 4 * MEBIBYTE
_REMEDIES: dict[DamageKind, str] = {
    "empty": "Check what the answer says, and that the text in data is not blank.",
    "cut_short": "Check that the answer is whole, with `ends_with`, `word_count` or a fact from its end.",
    "another_answer": "Check each answer against its own case, with `expected`.",
    "changed_number": "Check numbers, with `number`, `grounded` or `supported`.",
    "bare_marker": "Ask for more than a marker, with `citations` or `contains`.",
}


class _Attempt(NamedTuple):
    kind: DamageKind
    victim: Victim
    value: Any

    def execution(self) -> tuple[Case, Trace]:
        trace, output = self.victim.trace, self.victim.answer.output_with(self.value)
        turns = [*trace.turns[:-1], *(Turn(last.user, output) for last in trace.turns[-1:])]
        return self.victim.case, structs.replace(trace, output=output, turns=turns)


def damage_report(
    survey: Survey, suite: Suite, ask_judges: bool, announce: Callable[[JudgeBill], None]
) -> DamageReport:
    """Judges see only what every other check let through, and `announce` gets their bill first."""
    run, chosen = survey.run, list(_victims(survey, suite))
    # A check that fails the undamaged output too would seem to catch everything.
    controls = regrade(suite, run, [(each.case, each.trace) for each in chosen], judges=False)
    stable = [_passes(suite, each.case, result) for each, result in zip(chosen, controls, strict=True)]
    victims = [each for each, passes in zip(chosen, stable, strict=True) if passes]
    kinds = {kind: DamageCounts() for kind in get_args(DamageKind)}
    attempts = []
    for at, victim in enumerate(victims):
        others = (victims[(at + step) % len(victims)] for step in range(1, len(victims)))
        for kind, values in damaged(victim, others).items():
            kinds[kind].skipped += not values
            kinds[kind].tried += len(values)
            attempts += [_Attempt(kind, victim, value) for value in values]
    for_judges = []
    for attempt, result in zip(
        attempts, regrade(suite, run, [*map(_Attempt.execution, attempts)], judges=False), strict=True
    ):
        passes = _passes(suite, attempt.victim.case, result)
        if passes and _judges(suite, attempt.victim.case):
            for_judges.append(attempt)
        else:
            _count(survey, kinds[attempt.kind], attempt, result, passes)
    bill = _estimate(survey, suite, for_judges) if for_judges else None
    if bill and ask_judges:
        announce(bill)
        bill = _ask(survey, suite, for_judges, kinds)
    else:
        for attempt in for_judges:
            kinds[attempt.kind].undecided += 1
    return DamageReport(
        run=run.id,
        outputs=len(victims),
        unstable=[each.case.id for each, passes in zip(chosen, stable, strict=True) if not passes],
        bare_answers=sorted(each.case.id for each in victims if each.is_bare_marker),
        kinds=kinds,
        judges=bill,
    )


def _victims(survey: Survey, suite: Suite) -> Iterator[Victim]:
    """The same on every audit. Cases take turns by their tags and own checks, so that a rare kind is not missed."""
    present, seen, ranked = {case.id: case for case in suite.cases}, Counter[str](), []
    passing = ((content_hash(survey.cases[at].id), at) for at, passes in enumerate(survey.passes) if passes)
    for order, at in sorted(passing):
        case = survey.cases[at]
        own = [next(iter(spec), "") if isinstance(spec, dict) else spec for spec in case.checks]
        kind = content_hash((case.tags, own))
        seen[kind] += 1
        ranked.append((seen[kind], order, at))
    size = 0
    for taken, (*_, at) in enumerate(nsmallest(survey.settings.damage_sample, ranked)):
        if size > _SAMPLE_BYTES and taken >= survey.settings.min_stratum:
            return
        stored = survey.cases[at]
        case = now if (now := present.get(stored.id)) and now.inputs == stored.inputs else stored
        results = (survey.stored.result(at, repeat) for repeat in range(survey.run.repeats))
        repeat = next(repeat for repeat, result in enumerate(results) if result and result.outcome == "passed")
        if trace := survey.stored.trace(at, repeat, unmask=True):
            size += len(to_json(trace.output))
            with suppress(Unanswered):
                yield Victim(case, trace, survey.family[at])


def _judges(suite: Suite, case: Case) -> int:
    return sum(len(check.judges) for check in suite.checks_of(case))


def _passes(suite: Suite, case: Case, result: Result) -> bool:
    """Where a judge is still to come, it is enough that nothing failed."""
    if _judges(suite, case):
        return all(score.status not in ("failed", "error") for score in result.scores)
    return result.outcome == "passed"


def _count(survey: Survey, counts: DamageCounts, attempt: _Attempt, result: Result, passes: bool) -> None:
    failed = [score.name for score in result.scores if score.status == "failed"]
    for name in failed:
        counts.caught_by[name] = counts.caught_by.get(name, 0) + 1
    if passes:
        counts.let_through += 1
        if len(counts.examples) < _EXAMPLES:
            texts = (survey.store.secrets.mask_text(as_text(each)) for each in (attempt.victim.value, attempt.value))
            counts.examples.append(
                DamagedOutput(attempt.victim.case.id, *(clip(each, _EXAMPLE_LENGTH) for each in texts))
            )
    elif result.outcome == "error" and not failed:
        counts.broke += 1
    else:
        counts.caught += 1


def _estimate(survey: Survey, suite: Suite, attempts: list[_Attempt]) -> JudgeBill:
    """At what the judges' calls cost in the run."""
    calls, summary = sum(_judges(suite, each.victim.case) for each in attempts), survey.summary
    if survey.run.traces_from and not summary.judge_calls.live and (first := survey.store.get(survey.run.traces_from)):
        summary = first.summary or summary
    paid = summary.judge_calls.live
    return JudgeBill(
        False, calls, calls * summary.judge_cost / paid if paid and summary.judge_cost is not None else None
    )


def _ask(survey: Survey, suite: Suite, attempts: list[_Attempt], kinds: dict[DamageKind, DamageCounts]) -> JudgeBill:
    results = regrade(suite, survey.run, [*map(_Attempt.execution, attempts)], judges=True)
    for attempt, result in zip(attempts, results, strict=True):
        statuses = {score.status for score in result.scores}
        if "error" in statuses and "failed" not in statuses:
            kinds[attempt.kind].undecided += 1
        else:
            _count(survey, kinds[attempt.kind], attempt, result, "failed" not in statuses)
    used = [result.judging for result in results if result.judging]
    costs = [cost for *_, cost in used]
    return JudgeBill(True, sum(live for live, *_ in used), None if None in costs else sum(filter(None, costs)))


def bill_text(bill: JudgeBill) -> str:
    price = "at an unknown price" if bill.cost is None else f"for {'' if bill.asked else 'about '}${bill.cost:.2g}"
    return f"{counted(bill.calls, 'judge call')}, {price}"


def damage_finding(survey: Survey, report: DamageReport | None) -> Finding:
    if report is None:
        step = "Name the suite with --suite. For a run made by `evaluate`, call `audit_run(run, evaluators=...)`."
        return Finding("damage", False, "The run's checks are not at hand, so they were not tested.", step)
    tried = sum(counts.tried for counts in report.kinds.values())
    stopped = sum(counts.caught + counts.broke for counts in report.kinds.values())
    evidence = f"The checks stopped {stopped:,} of {tried:,} damaged copies of {counted(report.outputs, 'output')}."
    return unless("damage", _holes(survey, report), evidence)


def _holes(survey: Survey, report: DamageReport) -> Iterator[tuple[str, str]]:
    most, least = survey.settings.max_let_through, min(survey.settings.min_stratum, survey.settings.damage_sample)
    if holes := {kind: each for kind, each in report.kinds.items() if each.let_through > most * each.tried}:
        listed = ", ".join(f"`{kind}` {each.let_through} of {each.tried}" for kind, each in holes.items())
        yield f"The checks let damaged outputs through: {listed}.", " ".join(_REMEDIES[kind] for kind in holes)
    if bare := report.bare_answers:
        yield f"{counted(len(bare), 'answer')} passed with only a marker: {named(bare)}.", _REMEDIES["bare_marker"]
    if report.judges and (undecided := sum(each.undecided for each in report.kinds.values())):
        ask = f"Add --ask-judges, which makes {bill_text(report.judges)}."
        step = "Use a judge that gives a verdict." if report.judges.asked else ask
        yield f"No judge has graded the {undecided:,} damaged outputs that only a judge could catch.", step
    if report.unstable:
        step = "Make the checks depend only on the case and the stored output."
        yield f"These passed in the run, but not when scored again: {named(report.unstable)}.", step
    if report.outputs < least:
        yield f"Only {counted(report.outputs, 'passing output')} could be damaged.", f"Get {least} cases to pass."
    if survey.checks_changed:
        yield "The checks that were tested are not those of the run.", "Score or run it again with the present ones."
