"""Results in, a summary out, in memory that hardly grows with the run."""

import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from math import fsum

from evaltap.core.case import Case
from evaltap.core.check import check_name
from evaltap.core.score import Result
from evaltap.core.summary import Calls, CheckCounts, Counts, Failure, Interval, Latency, Summary
from evaltap.stats.numeric import percentiles
from evaltap.stats.rates import pass_at_k, pass_hat_k, rate_interval

_SPECIFICS = re.compile(r'"(?:[^"\\]|\\.)*"|\'[^\']*\'|\d+')
_MAX_DISTINCT = 2_000
_TOP_FAILURES = 10
_TOP_LABELS = 20
_LARGEST_K = 100
UNSCORED = "no check passed or failed this case"

# All that rates depend on: the outcome, each score's (name, status, check), and the checks that did not run.
Shape = tuple[str, tuple[tuple[str, str, str], ...], tuple[str, ...]]
# A case's tags, and the shape of each of its results.
CaseShape = tuple[tuple[str, ...], tuple[Shape, ...]]
# How many independent clusters there are of each kind. A cluster is a group, or a case that has none.
Clusters = Counter[tuple[CaseShape, ...]]

_UNFINISHED: Shape = ("unfinished", (), ())


class Tally:
    def __init__(self, cases: Sequence[Case], repeats: int) -> None:
        self._cases = cases
        self._repeats = repeats
        self._by_slot: list[Shape] = [_UNFINISHED] * (len(cases) * repeats)
        self._shapes: dict[Shape, Shape] = {}
        self._values: defaultdict[str, array[float]] = defaultdict(lambda: array("d"))
        self._labels: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._failures: dict[tuple[str, str], tuple[int, int, str]] = {}
        self._seconds = array("d")
        self._flags = Counter[str]()
        self._tools: defaultdict[str, Counter[tuple[float, int]]] = defaultdict(Counter)
        self._calls = Calls()
        self._tokens: list[int | None] = []
        self._costs: list[float | None] = []

    def add(self, position: int, repeat: int, result: Result) -> None:
        outcome = "crashed" if result.error is not None else result.outcome
        shape = (outcome, tuple([(s.name, s.status, s.check) for s in result.scores]), tuple(result.not_run))
        self._by_slot[position * self._repeats + repeat] = self._shapes.setdefault(shape, shape)
        for score in result.scores:
            if isinstance(score.value, str):
                if len(labels := self._labels[score.name]) < _MAX_DISTINCT or score.value in labels:
                    labels[score.value] += 1
            elif score.value is not None:
                self._values[score.name].append(score.value)
        if outcome != "passed":
            self._add_failures(position, result)
        if result.seconds is not None:
            self._seconds.append(result.seconds)
        if result.live_calls or result.replayed_calls or result.tools or result.flags:
            self._add_usage(result)

    def _add_failures(self, position: int, result: Result) -> None:
        reasons = [(score.name, score.reason) for score in result.scores if score.status in ("failed", "error")]
        for check, reason in reasons or [("(app)", result.error) if result.error is not None else ("", UNSCORED)]:
            key = (check, _SPECIFICS.sub("#", reason[:300]))
            if key not in self._failures and len(self._failures) >= _MAX_DISTINCT:
                key = (check, "")
            count, first, example = self._failures.get(key, (0, position, reason))
            # The earliest case is the example, so that the order in which cases ended does not show.
            self._failures[key] = (count + 1, *min((first, example), (position, reason)))

    def _add_usage(self, result: Result) -> None:
        self._flags.update(result.flags)
        for tool, (calls, failures) in result.tools.items():
            self._tools[tool][calls - failures, calls] += 1
        self._calls.live += result.live_calls
        self._calls.replayed += result.replayed_calls
        # A crash before any reply used nothing, which is not the same as an unknown amount.
        if (result.live_calls or result.replayed_calls) and (result.tokens is not None or result.error is None):
            self._tokens.append(result.tokens)
            self._costs.append(result.cost)

    def summary(self) -> Summary:
        clusters, flaky = self._clusters()
        shapes = Counter(self._by_slot)
        outcomes = Counter[str]()
        for shape, count in shapes.items():
            outcomes[shape[0]] += count
        overall, _ = _counts_by(clusters, lambda _, shape: [("", shape[0])])[""]
        check_rate, check_interval = _rate(_histogram(clusters, lambda case: _share(map(_statuses, case[1]))))
        ks = range(1, min(self._repeats, _LARGEST_K) + 1)
        hat, at = ({k: self._over_repeats(clusters, estimate, k) for k in ks} for estimate in (pass_hat_k, pass_at_k))
        tags = _counts_by(clusters, lambda tags, shape: [(tag, shape[0]) for tag in tags])
        return Summary(
            cases=len(self._cases),
            repeats=self._repeats,
            passed=overall.passed,
            failed=overall.failed,
            errors=overall.errors,
            app_errors=outcomes["crashed"],
            check_errors=outcomes["error"],
            unfinished=outcomes["unfinished"],
            unscored=sum(n for shape, n in shapes.items() if shape[0] == "failed" and "failed" not in _statuses(shape)),
            pass_rate=overall.pass_rate or 0.0,
            interval=overall.interval or (0.0, 1.0),
            check_pass_rate=check_rate,
            check_interval=check_interval,
            pass_hat_k={k: rate for k, (rate, _) in hat.items()},
            pass_at_k={k: rate for k, (rate, _) in at.items()},
            pass_hat_k_intervals={k: interval for k, (_, interval) in hat.items()},
            pass_at_k_intervals={k: interval for k, (_, interval) in at.items()},
            flaky=flaky,
            checks=self._checks(clusters, shapes),
            tags={tag: tags[tag][0] for tag in sorted(tags)},
            tools={tool: _tool_counts(histogram) for tool, histogram in sorted(self._tools.items())},
            calls=self._calls,
            tokens=None if not self._tokens or None in self._tokens else sum(filter(None, self._tokens)),
            cost=None if not self._costs or None in self._costs else fsum(filter(None, self._costs)),
            latency=_latency(self._seconds) if self._seconds else None,
            failures=self._top_failures(),
            flags=dict(self._flags),
        )

    def _clusters(self) -> tuple[Clusters, list[str]]:
        clusters: Clusters = Counter()
        groups: defaultdict[str, list[CaseShape]] = defaultdict(list)
        flaky = []
        for case, shapes in zip(self._cases, zip(*[iter(self._by_slot)] * self._repeats, strict=True), strict=True):
            if case.group is None:
                clusters[((case.tags, shapes),)] += 1
            else:
                groups[case.group].append((case.tags, shapes))
            if self._repeats > 1 and len({shape[0] == "passed" for shape in shapes if shape is not _UNFINISHED}) > 1:
                flaky.append(case.id)
        clusters.update(tuple(members) for members in groups.values())
        return clusters, flaky

    def _over_repeats(
        self, clusters: Clusters, estimate: Callable[[int, int, int], float], k: int
    ) -> tuple[float, Interval]:
        def of_case(case: CaseShape) -> tuple[float, int]:
            return estimate(sum(shape[0] == "passed" for shape in case[1]), self._repeats, k), 1

        rate, interval = _rate(_histogram(clusters, of_case))
        return rate or 0.0, interval or (0.0, 1.0)

    def _checks(self, clusters: Clusters, shapes: Iterable[Shape]) -> dict[str, CheckCounts]:
        # A Python check names its scores when it returns. Where it broke or did not run, it counts under those names.
        names: defaultdict[str, dict[str, None]] = defaultdict(dict)
        for _, scores, _ in shapes:
            for name, status, check in scores:
                if status != "error":
                    names[check][name] = None
        by_name: dict[Shape, dict[str, str]] = {}
        for shape in shapes:
            statuses = by_name[shape] = {name: status for name, status, _ in shape[1] if status != "error"}
            for name, status, check in shape[1]:
                if status == "error":
                    statuses |= dict.fromkeys([n for n in names[check] if n not in statuses] or [name], status)
            for check in shape[2]:
                statuses |= dict.fromkeys(names[check] or [check_name(check)], "not run")
        found = _counts_by(clusters, lambda _, shape: by_name[shape].items())
        checks = {}
        for name, (counts, statuses_seen) in found.items():
            values = self._values.get(name)
            has_verdicts = counts.passed or counts.failed or not statuses_seen["measured"]
            checks[name] = CheckCounts(
                passed=counts.passed,
                failed=counts.failed,
                errors=statuses_seen["error"],
                pass_rate=counts.pass_rate if has_verdicts else None,
                interval=counts.interval if has_verdicts else None,
                skipped=statuses_seen["skipped"],
                measured=statuses_seen["measured"],
                not_run=statuses_seen["not run"],
                mean=fsum(values) / len(values) if values else None,
                labels=dict(sorted(self._labels[name].items(), key=lambda item: (-item[1], item[0]))[:_TOP_LABELS]),
            )
        return checks

    def _top_failures(self) -> list[Failure]:
        ranked = sorted(self._failures.items(), key=lambda item: (-item[1][0], item[1][1], item[0]))
        return [
            Failure(check, count, reason[:500], self._cases[position].id)
            for (check, _), (count, position, reason) in ranked[:_TOP_FAILURES]
        ]


def _statuses(shape: Shape) -> list[str]:
    return [status for _, status, _ in shape[1]] + ["not run"] * len(shape[2])


def _share(statuses: Iterable[Iterable[str]]) -> tuple[float, int]:
    """Passes, and all that could have passed."""
    counted = [status for each in statuses for status in each if status not in ("skipped", "measured")]
    return counted.count("passed"), len(counted)


def _histogram(clusters: Clusters, of_case: Callable[[CaseShape], tuple[float, int]]) -> Counter[tuple[float, int]]:
    histogram = Counter[tuple[float, int]]()
    for cluster, count in clusters.items():
        shares = [of_case(case) for case in cluster]
        if trials := sum(share[1] for share in shares):
            histogram[sum(share[0] for share in shares), trials] += count
    return histogram


def _rate(histogram: Counter[tuple[float, int]]) -> tuple[float | None, Interval | None]:
    if not histogram:
        return None, None
    passes = fsum(passed * count for (passed, _), count in histogram.items())
    return passes / sum(trials * count for (_, trials), count in histogram.items()), rate_interval(histogram)


def _counts_by(
    clusters: Clusters, statuses_of: Callable[[tuple[str, ...], Shape], Iterable[tuple[str, str]]]
) -> dict[str, tuple[Counts, Counter[str]]]:
    """Counts for each name, from the (name, status) pairs of each execution, in one pass."""
    seen: defaultdict[str, Counter[str]] = defaultdict(Counter)
    histograms: defaultdict[str, Counter[tuple[float, int]]] = defaultdict(Counter)
    for cluster, count in clusters.items():
        in_cluster: defaultdict[str, list[str]] = defaultdict(list)
        for tags, shapes in cluster:
            for shape in shapes:
                for name, status in statuses_of(tags, shape):
                    in_cluster[name].append(status)
                    seen[name][status] += count
        for name, statuses in in_cluster.items():
            if (share := _share([statuses]))[1]:
                histograms[name][share] += count
    found = {}
    for name, statuses_seen in seen.items():
        rate, interval = _rate(histograms[name])
        passed, failed = statuses_seen["passed"], statuses_seen["failed"]
        errors = statuses_seen.total() - passed - failed
        found[name] = (
            Counts(passed=passed, failed=failed, errors=errors, pass_rate=rate, interval=interval),
            statuses_seen,
        )
    return found


def _tool_counts(histogram: Counter[tuple[float, int]]) -> Counts:
    rate, interval = _rate(histogram)
    passed = int(sum(good * count for (good, _), count in histogram.items()))
    failed = sum(calls * count for (_, calls), count in histogram.items()) - passed
    return Counts(passed=passed, failed=failed, pass_rate=rate, interval=interval)


def _latency(seconds: Sequence[float]) -> Latency:
    return Latency(fsum(seconds) / len(seconds), *percentiles(seconds, (50, 95, 100)))
