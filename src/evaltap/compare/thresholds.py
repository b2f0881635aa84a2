"""The gate's verdict on one run by itself."""

from collections.abc import Iterator, Mapping

from evaltap.core.errors import did_you_mean
from evaltap.core.gate import Decision, Gate
from evaltap.core.run import Run
from evaltap.core.summary import Counts, Summary

# 27 of 30 meets a threshold of 0.9, however the division rounds.
_ROUNDING = 1e-12


def decide_alone(run: Run, summary: Summary, *, has_baseline: bool = False) -> Decision:
    """With no threshold on a rate, and no baseline to hold it to, every case must pass."""
    gate = run.gate or Gate()
    if run.problems:
        return Decision("invalid", run.problems)
    if run.status != "complete":
        total = summary.cases * summary.repeats
        cause = f": {run.stopped.removesuffix('.')}" if run.stopped else ""
        return Decision(
            "no verdict", [f"The run is partial, with {total - summary.unfinished} of {total} done{cause}."]
        )
    if broken := list(_broken_checks(run, summary)):
        return Decision("no verdict", broken)
    if unknown := list(_unknown_names(gate, summary)):
        return Decision("invalid", unknown)
    if missed := list(_missed(gate, summary, has_baseline)):
        return Decision("failed", missed)
    if unmeasured := list(_unmeasured(gate, summary)):
        return Decision("no verdict", unmeasured)
    return Decision("passed")


def _broken_checks(run: Run, summary: Summary) -> Iterator[str]:
    for name, counts in summary.checks.items():
        if counts.errors:
            yield f"`{name}` broke on {counts.errors} of {summary.cases * summary.repeats}."
    for score in run.summary_scores:
        if score.status == "error":
            yield f"`{score.name}` broke: {score.reason}"


def _unknown_names(gate: Gate, summary: Summary) -> Iterator[str]:
    # If the app always crashed, a Python check never said what its scores are called.
    for name in gate.checks.keys() - summary.checks.keys() if summary.passed or summary.failed else ():
        yield f"The gate names the score `{name}`, which the run does not have. {did_you_mean(name, summary.checks)}"


def _missed(gate: Gate, summary: Summary, has_baseline: bool) -> Iterator[str]:
    total = summary.cases * summary.repeats
    if gate.min_pass_rate is not None:
        if summary.pass_rate < gate.min_pass_rate - _ROUNDING:
            yield f"{summary.passed} of {total} passed, below the gate's {gate.min_pass_rate * 100:g}%."
    elif not (gate.checks or gate.tags or has_baseline) and summary.passed < total:
        yield f"{total - summary.passed} of {total} did not pass, and the suite sets no `min_pass_rate`."
    yield from _below("The score", gate.checks, summary.checks)
    yield from _below("The tag", gate.tags, summary.tags)
    if gate.max_p95_seconds and summary.latency and summary.latency.p95 > gate.max_p95_seconds:
        yield f"The 95th percentile of latency is {summary.latency.p95:.3g} s, above {gate.max_p95_seconds:g} s."
    if gate.max_cost and summary.cost is not None and summary.cost > gate.max_cost:
        yield f"The run cost ${summary.cost:.4g}, above ${gate.max_cost:g}."


def _below(kind: str, thresholds: Mapping[str, float], counts: Mapping[str, Counts]) -> Iterator[str]:
    for name, least in thresholds.items():
        rate = counts[name].pass_rate if name in counts else None
        if rate is None:
            yield f"{kind} `{name}` passed nothing, and the gate asks for {least * 100:g}%."
        elif rate < least - _ROUNDING:
            yield f"{kind} `{name}` passed {rate:.1%}, below the gate's {least * 100:g}%."


def _unmeasured(gate: Gate, summary: Summary) -> Iterator[str]:
    if gate.max_p95_seconds and summary.latency is None:
        yield "The gate limits latency, but recorded outputs have none."
    if gate.max_cost and summary.cost is None:
        yield "The gate limits cost, but the cost is unknown: the model has no listed price, or reported no tokens."
