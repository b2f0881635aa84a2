"""Production traffic, as blocks."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from evaltap.core.words import counted
from evaltap.report.blocks import Block, Cell, Heading, Line, Table, duration, percent, points, preview, span

if TYPE_CHECKING:
    from evaltap.monitor.status import MonitorStatus, Slice
    from evaltap.tap.proxy_arms import Arm

_ALERTS_SHOWN = 10


def monitor_blocks(status: "MonitorStatus") -> Iterator[Block]:
    yield Heading(f"{status.suite} in production: {counted(status.traces, 'trace')}, {status.scored:,} scored")
    if status.traffic.traces or status.canary:
        yield from _traffic(status)
    if status.checks:
        rows: list[list[str | Cell]] = [
            [name, percent(each.pass_rate), span(each.interval), f"{each.failed:,}", f"{each.errors:,}"]
            for name, each in status.checks.items()
        ]
        yield Table(["Check", "Pass rate", "95% interval", "Failed", "Errors"], rows, right=(1, 3, 4))
    if status.failures:
        rows = [[f"{each.count:,}", each.check, preview(each.example, 120)] for each in status.failures]
        yield Table(["Times", "Check", "Reason"], rows, right=(0,))
    if status.latest:
        yield Line(f"The latest trace was stored at {status.latest}.", "dim")
    if status.models:
        yield Line(f"Models: {', '.join(status.models)}", "dim")
    for name, why in status.left_out.items():
        yield Line(f"`{name}` is left out: {why}.", "dim")
    for kind, why in status.unwatched.items():
        yield Line(f"No {kind} alert can be raised: {why}.", "dim")
    for reason, count in status.skipped.items():
        yield Line(f"{reason[0].upper()}{reason[1:]}: {count:,}.", "warn")
    yield from _verdict(status)


def _traffic(status: "MonitorStatus") -> Iterator[Block]:
    canary = status.canary
    columns = {"Rest": status.traffic, f"Canary {canary.name}": canary.traffic} if canary else {"": status.traffic}
    figures = [_figures(each) for each in columns.values()]
    rows: list[list[str | Cell]] = [[name, *(each[name] for each in figures)] for name in figures[0]]
    yield Table(["Latest traces", *columns], rows)
    if canary and canary.difference is not None and canary.interval:
        low, high = map(points, canary.interval)
        yield Line(f"The canary against the rest: {points(canary.difference)} points (95% interval {low} to {high}).")
    if status.usual_pass_rate is not None:
        yield Line(f"The pass rate in the warm-up was {percent(status.usual_pass_rate)}.")


def _figures(traffic: "Slice") -> dict[str, str]:
    scored = traffic.passed + traffic.failed + traffic.errors
    return {
        "Passed": f"{traffic.passed:,} of {scored:,}",
        "Pass rate": f"{percent(traffic.pass_rate)} ({span(traffic.interval)})" if scored else "–",
        "App errors": f"{traffic.app_errors:,} of {traffic.traces:,}",
        "Latency p50, p95, p99": ", ".join(map(duration, traffic.seconds.values())) or "–",
        "Mean tokens": "–" if traffic.mean_tokens is None else f"{traffic.mean_tokens:,.0f}",
    }


def _verdict(status: "MonitorStatus") -> Iterator[Block]:
    for position, alert in enumerate(status.alerts, -len(status.alerts)):
        if alert.is_open:
            yield Line(f"Alert, {alert.time}: {alert.message}", "bad")
        elif position >= -_ALERTS_SHOWN:
            yield Line(f"Past alert, {alert.time}: {alert.message}", "dim")
    for problem in status.problems:
        yield Line(problem if status.exit_code == 1 else f"No verdict. {problem}", "warn")
    if status.exit_code == 0:
        yield Line("No alert is open.", "good")


def arm_blocks(arms: "list[Arm]") -> Iterator[Block]:
    for arm in arms:
        calls = counted(arm.calls, "model call")
        yield Line(f"`{arm.name}` changed {arm.changed:,} of {calls}." if arm.name else f"{calls} went on unchanged.")
        if arm.problem:
            yield Line(arm.problem, "bad")
