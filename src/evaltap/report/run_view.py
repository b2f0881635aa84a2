"""One run, and the list of runs."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from itertools import islice
from typing import Any

import msgspec

from evaltap.core.gate import Decision
from evaltap.core.run import Run
from evaltap.core.summary import CheckCounts, Counts, Summary
from evaltap.core.words import counted, some_of
from evaltap.report.blocks import Block, Cell, Heading, Line, Table, Tone, duration, percent, preview, span

_MAX_ROWS = 30
_VERDICTS: dict[str, tuple[str, Tone]] = {
    "passed": ("Gate passed.", "good"),
    "failed": ("Gate failed.", "bad"),
    "invalid": ("This run is not valid.", "bad"),
    "no verdict": ("No verdict.", "warn"),
}


def run_document(run: Run, summary: Summary, decision: Decision) -> dict[str, Any]:
    """For `--json`."""
    details = msgspec.to_builtins(msgspec.structs.replace(run, summary=None, applied=set()))
    for name in ("id", "number", "summary", "decision", "applied", "checks", "evidence_readers"):
        del details[name]
    details["summary_scores"] = {
        score.name: {"status": score.status, "value": score.value, "reason": score.reason}
        for score in run.summary_scores
    }
    return {
        "run": run.id,
        **msgspec.to_builtins(summary),
        "gate": {"verdict": decision.verdict, "reasons": decision.reasons, "thresholds": details.pop("gate")},
        "check_versions": run.checks,
        **{name: value for name, value in details.items() if name not in ("cases", "repeats")},
    }


def run_blocks(run: Run, summary: Summary) -> Iterator[Block]:
    yield Heading(title(run))
    total = summary.cases * summary.repeats
    parts = [
        f"{summary.passed:,} of {total:,} passed: {percent(summary.pass_rate)} (95% interval {span(summary.interval)})"
    ]
    parts += [f"{summary.failed:,} failed"] * bool(summary.failed)
    parts += [counted(summary.app_errors, "app error")] * bool(summary.app_errors)
    parts += [counted(summary.check_errors, "check error")] * bool(summary.check_errors)
    parts += [f"{summary.unfinished:,} not run"] * bool(summary.unfinished)
    yield Line(" · ".join(parts))
    if len(summary.checks) > 1 and summary.check_pass_rate is not None:
        yield Line(f"Single checks passed: {percent(summary.check_pass_rate)} ({span(summary.check_interval)})")
    yield Line(_usage(run, summary), "dim")
    if run.judges:
        judged, cost = (
            summary.judge_calls,
            _cost(summary.judge_cost),
        )
        yield Line(f"Judge calls: {judged.live:,} live, {judged.replayed:,} replayed · {cost}", "dim")
    yield from _rate_table("Check", summary.checks)
    yield from _rate_table("Tag", summary.tags)
    yield from _rate_table("Tool", summary.tools)
    for name, counts in summary.checks.items():
        if counts.labels:
            labels = ", ".join(f"{preview(label, 30)} {count}" for label, count in islice(counts.labels.items(), 8))
            yield Line(f"{name}: {labels}")
    for score in run.summary_scores:
        yield Line(f"{score.name}: {score.status if score.value is None else score.value} {score.reason}".strip())
    if summary.repeats > 1:
        yield from _repeats(summary)
    if summary.failures:
        rows: list[list[str | Cell]] = [
            [f"{each.count:,}", each.check, preview(each.reason, 200), each.case] for each in summary.failures[:5]
        ]
        yield Table(["Count", "Check", "For example", "In case"], rows, (0,))
    yield from _warnings(run, summary)


def title(run: Run) -> str:
    scored = f", scoring {run.traces_from} again" if run.traces_from else ""
    return f"{run.label} · run {run.id}{scored}"


def decision_blocks(decision: Decision) -> Iterator[Line]:
    text, tone = _VERDICTS[decision.verdict]
    yield Line(" ".join([text, *decision.reasons]), tone)


def list_blocks(runs: list[tuple[Run, Summary]], baselines: list[tuple[str, str]]) -> Iterator[Block]:
    if not runs:
        yield Line("No runs yet. Try `evaltap demo`, or start a suite with `evaltap init`.")
        return
    rows: list[list[str | Cell]] = []
    for run, summary in runs:
        names = [name for name, run_id in baselines if run_id == run.id]
        verdict = run.status if run.status != "complete" else run.decision.verdict if run.decision else "no verdict"
        rows.append(
            [
                " ".join([run.id, *names]),
                datetime.fromisoformat(run.created).astimezone().strftime("%Y-%m-%d %H:%M"),
                run.label,
                ", ".join(dict.fromkeys(model.name for model in run.models)),
                f"{summary.passed:,}/{summary.cases * summary.repeats:,}",
                f"{percent(summary.pass_rate)} ({span(summary.interval)})",
                Cell(verdict, _VERDICTS.get(verdict, ("", "warn"))[1]),
            ]
        )
    yield Table(["Run", "Started", "Suite", "Model", "Passed", "Rate", "Gate"], rows, (4,))


def _cost(dollars: float | None) -> str:
    return "cost unknown" if dollars is None else f"${dollars:.4f}"


def _usage(run: Run, summary: Summary) -> str:
    calls = summary.calls
    parts = [f"Model calls: {calls.live:,} live, {calls.replayed:,} replayed"]
    if run.traces_from:
        parts = [f"The app was not called ({calls.live + calls.replayed:,} model calls in the stored traces)"]
    parts += dict.fromkeys(model.name for model in run.models)
    if summary.tokens is not None:
        parts.append(counted(summary.tokens, "token"))
    if calls.live or calls.replayed:
        parts.append(_cost(summary.cost))
    if summary.latency:
        parts.append(f"median {duration(summary.latency.p50)}, p95 {duration(summary.latency.p95)}")
    return " · ".join(parts)


def _rate_table(kind: str, counts: Mapping[str, Counts]) -> Iterator[Block]:
    if not counts:
        return
    shown = list(counts.items())
    if len(shown) > _MAX_ROWS:
        shown = sorted(shown, key=lambda item: 2 if item[1].pass_rate is None else item[1].pass_rate)[:_MAX_ROWS]
    columns: dict[str, list[str]] = {"Succeeded" if kind == "Tool" else "Passed": [f"{c.passed:,}" for _, c in shown]}
    for header, field in (("Failed", "failed"), ("Errors", "errors"), ("Not run", "not_run"), ("Skipped", "skipped")):
        if header == "Failed" or any(getattr(each, field, 0) for _, each in shown):
            columns[header] = [f"{getattr(each, field):,}" for _, each in shown]
    columns["Rate"] = [percent(each.pass_rate) for _, each in shown]
    columns["95% interval"] = [span(each.interval) for _, each in shown]
    if any(means := [_telling_mean(each) for _, each in shown]):
        columns["Mean"] = means
    rows: list[list[str | Cell]] = [[name, *cells] for (name, _), *cells in zip(shown, *columns.values(), strict=True)]
    yield Table([kind, *columns], rows, tuple(range(1, len(columns) + 1)))
    if len(shown) < len(counts):
        yield Line(f"These are the lowest {len(shown)} of {len(counts)}. --json has them all.", "dim")


def _telling_mean(counts: Counts) -> str:
    """Nothing for a mean of ones and zeros, which only repeats the rate."""
    if not isinstance(counts, CheckCounts) or counts.mean is None:
        return ""
    scored = counts.passed + counts.failed
    return "" if scored and not counts.measured and counts.mean == counts.passed / scored else f"{counts.mean:.4g}"


def _repeats(summary: Summary) -> Iterator[Block]:
    ks = [k for k in summary.pass_hat_k if k <= 5 or k == max(summary.pass_hat_k)]
    rows: list[list[str | Cell]] = [
        [
            str(k),
            f"{percent(summary.pass_hat_k[k])} ({span(summary.pass_hat_k_intervals[k])})",
            f"{percent(summary.pass_at_k[k])} ({span(summary.pass_at_k_intervals[k])})",
        ]
        for k in ks
    ]
    yield Table(["k", "All k pass (pass^k)", "Any of k passes (pass@k)"], rows, (0,))
    if summary.flaky:
        yield Line(f"{counted(len(summary.flaky), 'flaky case')}: {some_of(summary.flaky)}")


def _warnings(run: Run, summary: Summary) -> Iterator[Block]:
    for flag, count in summary.flags.items():
        yield Line(f"{counted(count, 'execution')}: {flag}.", "warn")
    if run.unseen_tools:
        yield Line(f"No request offered the high-stakes tool {some_of(run.unseen_tools)}. Is that its name?", "warn")
    for url, count in run.stray_calls.items():
        yield Line(f"{counted(count, 'model call')} to {url} belonged to no case, and went unrecorded.", "warn")
    for url, count in run.unknown_calls.items():
        yield Line(f"{counted(count, 'model call')} to {url} had an unknown format, and went unrecorded.", "warn")
