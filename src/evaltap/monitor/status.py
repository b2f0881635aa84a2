"""A suite's production traffic in numbers. Rates are fractions and intervals are 95%."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

import msgspec
from msgspec import Struct

from evaltap.core.check import check_name
from evaltap.core.score import Result
from evaltap.core.summary import Counts, Interval
from evaltap.core.words import counted
from evaltap.engine.failures import kind_of, reasons_of
from evaltap.monitor.applicable import LEFT_OUT
from evaltap.monitor.observed import utc_time
from evaltap.monitor.state import LATELY, MODELS_KEPT, Alert, State, erase_expired, load_state
from evaltap.stats.numeric import percentiles
from evaltap.stats.rates import wilson
from evaltap.stats.watching import difference_interval
from evaltap.store.traffic import Traffic, TrafficRow

WINDOW = 10_000
_POINTS = 50
_LEAST_POINT = 50
_FAILURES_SHOWN = 5


class Slice(Counts, kw_only=True):
    """`passed`, `failed` and `errors` are of the scored traces, and the rest of all."""

    traces: int
    app_errors: int
    # By percentile: p50, p95 and p99.
    seconds: dict[str, float]
    mean_tokens: float | None


class Canary(Struct):
    name: str
    traffic: Slice
    # Its pass rate less that of the rest over the same time.
    difference: float | None
    interval: Interval | None


class Point(Struct):
    """For a chart: the pass rate of some consecutive scored traces."""

    # When the last of them was stored, in Unix time.
    time: float
    counts: Counts


class Reason(Struct):
    check: str
    count: int
    example: str


class MonitorStatus(Struct, kw_only=True):
    suite: str
    # Since the monitor first began.
    traces: int
    scored: int
    skipped: dict[str, int]
    # When the latest trace was stored.
    latest: str | None
    # The rest of the figures are of the latest traces that are stored. These leave out a canary's.
    traffic: Slice
    canary: Canary | None
    checks: dict[str, Counts]
    failures: list[Reason]
    history: list[Point]
    # By name, why each check was not used, or not always.
    left_out: dict[str, str]
    # By kind of alert, why it cannot be raised now.
    unwatched: dict[str, str]
    usual_pass_rate: float | None
    models: list[str]
    alerts: list[Alert]
    # Why the lack of an alert says nothing.
    problems: list[str]
    # 1 after an alert, 3 if there are problems, and otherwise 0.
    exit_code: int = 0


def stored_status(name: str, traffic: Traffic) -> MonitorStatus:
    """From the store alone, once expired traces are erased."""
    erase_expired(traffic)
    return status_of(name, traffic, load_state(traffic))


def status_of(
    name: str, traffic: Traffic, state: State, faults: Iterable[str] = (), alerted: bool = False
) -> MonitorStatus:
    rows = traffic.latest(WINDOW)
    scored = traffic.latest(min(WINDOW, state.scored - state.scored_by_earlier_checks), scored=True)
    rest = [row for row in scored if not row.canary]
    results = [msgspec.json.decode(row.result or b"", type=Result) for row in rest]
    checks, drop = _checks(results), state.drop
    status = MonitorStatus(
        suite=name,
        traces=state.traces,
        scored=state.scored,
        skipped=state.skipped,
        latest=utc_time(rows[0].stored) if rows else None,
        traffic=_slice([row for row in rows if not row.canary], rest),
        canary=_canary(state.canary, rows, scored) if state.canary else None,
        checks=checks,
        failures=_failures(results),
        history=_history(rest[::-1]),
        left_out=state.terms.left_out | _left_out(results),
        unwatched=_unwatched(state),
        usual_pass_rate=1 - drop.failures / drop.learned if drop.cusum else None,
        models=sorted({model for known in state.models.values() for model in known}),
        alerts=state.alerts,
        problems=list(dict.fromkeys([*faults, *_troubles(state)])),
    )
    if alerted or any(alert.is_open for alert in state.alerts):
        status.exit_code = 1
    else:
        status.problems += filter(None, [_doubt(status, state.terms.floor)])
        status.exit_code = 3 if status.problems else 0
    return status


def _troubles(state: State) -> Iterator[str]:
    """Earlier good figures must not stand in for a monitor that has stopped working."""
    yield from (fault.message for fault in state.faults.values() if state.scored - fault.scored < LATELY)
    if state.uptake.lost > state.uptake.used > 0:
        yield "Most of the latest traffic could not be read or scored."
    if state.terms.has_webhook and (unsent := sum(alert.is_unsent for alert in state.alerts)):
        yield f"The webhook has yet to take {counted(unsent, 'alert')}."


def _doubt(status: MonitorStatus, floor: float | None) -> str | None:
    """Why the pass rate cannot be called healthy, although it has raised no alert."""
    rate, interval, is_warm = status.traffic.pass_rate, status.traffic.interval, status.usual_pass_rate is not None
    if rate is None or interval is None:
        return "No stored trace has been scored by these checks." if status.scored else "No trace has been scored."
    if not any(counts.passed or counts.failed for counts in status.checks.values()):
        return "No check has graded a trace."
    if floor is not None and (interval[1] if is_warm else rate) < floor:
        return f"The pass rate of the latest traces is below {floor:.1%}, though no alert is open."
    if floor is None and is_warm and not rate:
        return "No trace has passed, so the pass rate cannot drop."
    if floor is None and not is_warm:
        return "A low pass rate would raise no alert yet. Wait for the warm-up, or set `min_pass_rate` under `monitor`."
    return None


def _counts(outcomes: Iterable[str | None]) -> Counts:
    tally = Counter(outcomes)
    counts = Counts(passed=tally["passed"], failed=tally["failed"], errors=tally["error"])
    if total := counts.passed + counts.failed + counts.errors:
        counts.pass_rate = counts.passed / total
        counts.interval = wilson(counts.pass_rate, total)
    return counts


def _slice(rows: list[TrafficRow], scored: list[TrafficRow]) -> Slice:
    seconds = [row.seconds for row in rows if row.seconds is not None]
    tokens = [row.tokens for row in rows if row.tokens is not None]
    return Slice(
        **msgspec.structs.asdict(_counts(row.outcome for row in scored)),
        traces=len(rows),
        app_errors=sum(row.is_error for row in rows),
        seconds=dict(zip(("p50", "p95", "p99"), percentiles(seconds, (50, 95, 99)), strict=True)) if seconds else {},
        mean_tokens=sum(tokens) / len(tokens) if tokens else None,
    )


def _canary(name: str, rows: list[TrafficRow], scored: list[TrafficRow]) -> Canary | None:
    places = [place for place, row in enumerate(scored) if row.canary == name]
    own = _slice([row for row in rows if row.canary == name], [scored[place] for place in places])
    if not places:
        return None
    # A little beyond both ends, so that a canary of a few traces has neighbours too.
    reach = _LEAST_POINT
    rest = _counts(row.outcome for row in scored[max(0, places[0] - reach) : places[-1] + reach] if not row.canary)
    if own.pass_rate is None or rest.pass_rate is None:
        return Canary(name, own, None, None)
    interval = difference_interval(own.passed, len(places), rest.passed, rest.passed + rest.failed + rest.errors)
    return Canary(name, own, own.pass_rate - rest.pass_rate, interval)


def _checks(results: list[Result]) -> dict[str, Counts]:
    statuses: defaultdict[str, list[str]] = defaultdict(list)
    names_by_check: defaultdict[str, set[str]] = defaultdict(set)
    for score in (score for result in results for score in result.scores if score.status != "skipped"):
        statuses[score.name].append(score.status)
        names_by_check[check_name(score.check)].add(score.name)
    # A trace that failed before its checks stays in their denominators.
    for identity in (identity for result in results for identity in result.not_run):
        for name in names_by_check[check_name(identity)]:
            statuses[name].append("error")
    return {name: _counts(each) for name, each in statuses.items() if set(each) != {"measured"}}


def _left_out(results: list[Result]) -> dict[str, str]:
    scores = [score for result in results for score in result.scores if score.reason.startswith(LEFT_OUT)]
    counts = Counter(score.name for score in scores)
    return {
        name: f"{reason.removeprefix(LEFT_OUT)} ({counts[name]:,} of {len(results):,} traces)"
        for name, reason in {score.name: score.reason for score in scores}.items()
    }


def _failures(results: list[Result]) -> list[Reason]:
    found: dict[tuple[str, str], Reason] = {}
    for check, reason in (each for result in results if result.outcome != "passed" for each in reasons_of(result)):
        found.setdefault((check, kind_of(reason)), Reason(check, 0, reason[:500])).count += 1
    return sorted(found.values(), key=lambda reason: -reason.count)[:_FAILURES_SHOWN]


def _history(scored: list[TrafficRow]) -> list[Point]:
    size = max(_LEAST_POINT, -(-len(scored) // _POINTS))
    runs = (scored[start : start + size] for start in range(0, len(scored), size))
    return [Point(run[-1].stored, _counts(row.outcome for row in run)) for run in runs]


def _unwatched(state: State) -> dict[str, str]:
    terms, unwatched = state.terms, {}
    if state.drop.cusum is None:
        unwatched["drop"] = f"the warm-up has had {state.drop.learned:,} of its {terms.warm_up:,} scored traces"
    if terms.drift_problem:
        unwatched["drift"] = terms.drift_problem
    if sum(map(len, state.models.values())) >= MODELS_KEPT:
        unwatched["model"] = f"{MODELS_KEPT} models have answered, and no more are remembered"
    if terms.has_probes and (varying := list(state.probes.values()).count(None)):
        unwatched["probe"] = f"the answers to {varying} of the probes vary"
    return unwatched
