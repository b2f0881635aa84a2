"""The gate against a baseline: no significant drop, and no case confirmed to have broken."""

from collections.abc import Iterator

from evaltap.compare.comparing import compare_sides
from evaltap.compare.pairing import Paired, passes
from evaltap.compare.side import Side, grades_of, side_of
from evaltap.compare.thresholds import decide_alone
from evaltap.core.comparison import Comparison, Rechecked
from evaltap.core.gate import Decision, Gate
from evaltap.core.summary import Summary
from evaltap.core.words import counted, some_of
from evaltap.engine.session import Session
from evaltap.engine.tally import add_judging
from evaltap.stats.confirmation import Confirmation


async def decide_against(
    session: Session, summary: Summary, base: Side, forecast_worse: bool | None = None
) -> Decision:
    """Also puts the comparison on the run. `forecast_worse` is what a run that was stopped early would have shown."""
    run, gate = session.run, session.run.gate or Gate()
    new = side_of(session.store, run)
    comparison, paired = compare_sides(session.store, base, new, gate.tolerance)
    run.comparison = comparison
    alone = decide_alone(run, summary, has_baseline=True)
    if forecast_worse and not summary.check_errors:
        done = summary.cases * summary.repeats - summary.unfinished
        return Decision("failed", [f"Stopped after {counted(done, 'execution')}: it is all but certainly worse."])
    if alone.verdict in ("invalid", "no verdict"):
        return alone
    if reasons := [*alone.reasons, *_drops(comparison)]:
        return Decision("failed", reasons)
    if obstacles := [*comparison.doubts, *_missing(comparison)]:
        return Decision("no verdict", obstacles)
    confirmed, unexplained = comparison.broke, comparison.unshared.stopped_passing
    if len({*confirmed, *unexplained}) > gate.allow_broken and confirmed:
        comparison.rechecked = await _recheck(session, summary, new, paired, gate.allow_broken)
        if comparison.rechecked is None:
            return Decision("no verdict", ["A check broke on a fresh sample of a case that had stopped passing."])
        if len(confirmed := comparison.rechecked.confirmed) > gate.allow_broken:
            allowed = f", and the gate allows {gate.allow_broken}" if gate.allow_broken else ""
            return Decision(
                "failed", [f"{counted(len(confirmed), 'case')} confirmed broken{allowed}: {some_of(confirmed)}."]
            )
    if len({*confirmed, *unexplained}) > gate.allow_broken:
        return Decision("no verdict", [_unexplained(unexplained, base)])
    if comparison.verdict == "inconclusive":
        return Decision(
            "passed", [f"A drop of up to {comparison.drop_not_ruled_out * 100:.1f} points is not ruled out."]
        )
    return Decision("passed")


def _drops(comparison: Comparison) -> Iterator[str]:
    if comparison.verdict == "worse":
        yield f"The pass rate fell significantly, by {-comparison.difference * 100:.1f} points."
    else:
        yield from (f"The {name} fell significantly." for name in comparison.dropped)


def _missing(comparison: Comparison) -> Iterator[str]:
    if missing := comparison.unshared.missing_cases:
        yield (
            f"This run lacks {counted(len(missing), 'case')} of the baseline: {some_of(missing)}. "
            "If that is meant, make a new baseline."
        )


def _unexplained(cases: list[str], base: Side) -> str:
    rescore = f", or give it the present checks with `evaltap score {base.run.id}`" * (base.prompts is None)
    return (
        f"{counted(len(cases), 'case')} stopped passing after an edit to the case or its checks, "
        f"which may hide a break: {some_of(cases)}. If that is meant, make a new baseline{rescore}."
    )


async def _recheck(session: Session, summary: Summary, new: Side, paired: Paired, allowed: int) -> Rechecked | None:
    """None if a check broke."""
    confirmation = Confirmation({now.id: judged.overall for _, now, judged in paired if judged.overall}, allowed)
    if session.app is None or not session.app.target.is_live or session.run.replay == "offline":
        return Rechecked(confirmed=list(confirmation.unsettled), cleared=[], samples=0)
    positions = {case.id: at for at, case in enumerate(new.cases) if case.id in confirmation.unsettled}
    shared = {now.id: judged.shared for _, now, judged in paired if now.id in positions}
    samples = 0
    while batch := confirmation.pending():
        wanted = {case: (positions[case], confirmation.unsettled[case]) for case in batch}
        results = await session.sample(wanted.values())
        samples += len(results)
        for case, key in wanted.items():
            summary.calls.live += results[key].live_calls
            summary.calls.replayed += results[key].replayed_calls
            if judging := results[key].judging:
                summary.judge_cost = add_judging(summary.judge_calls, summary.judge_cost, judging)
            if (passed := passes(grades_of(results[key]), shared[case])) is None:
                return None
            confirmation.record(case, passed=passed)
    return Rechecked(confirmed=confirmation.confirmed, cleared=confirmation.cleared, samples=samples)
