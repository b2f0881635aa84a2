"""Results in, a summary out, in memory that hardly grows with the run."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from itertools import chain
from math import fsum

from evaltap.core.case import Case
from evaltap.core.score import Result
from evaltap.core.summary import Calls, CheckCounts, Counts, Interval, Latency, Summary
from evaltap.engine.clusters import CaseShape, Clusters, Shape, counts_by, histogram_of, rate_of, share_of
from evaltap.engine.failures import Failures
from evaltap.engine.naming import NOT_RUN, statuses_by_name
from evaltap.stats.numeric import percentiles
from evaltap.stats.rates import pass_at_k, pass_hat_k

_MAX_LABELS = 2_000
_TOP_LABELS = 20
_LARGEST_K = 100
_UNFINISHED: Shape = ("unfinished", (), ())


class _Total:
    """A sum that does not depend on the order of its terms. Most are 0 or 1, and take no memory."""

    __slots__ = ("count", "ones", "others")

    def __init__(self) -> None:
        self.count = self.ones = 0
        self.others = array("d")

    def mean(self) -> float:
        return fsum(chain([self.ones], self.others)) / self.count


class Tally:
    def __init__(self, cases: Sequence[Case], repeats: int) -> None:
        self._cases = cases
        self._repeats = repeats
        self._by_slot: list[Shape] = [_UNFINISHED] * (len(cases) * repeats)
        self._shapes: dict[Shape, Shape] = {}
        self._values: defaultdict[str, _Total] = defaultdict(_Total)
        self._labels: defaultdict[str, Counter[str]] = defaultdict(Counter)
        # By name and check: a number outside 0 to 1 that had no threshold.
        self._off_scale: dict[tuple[str, str], float] = {}
        self._failures = Failures()
        self._seconds = array("d")
        self._flags = Counter[str]()
        self._tools: defaultdict[str, Counter[tuple[float, int]]] = defaultdict(Counter)
        self._calls = Calls()
        self._judge_calls = Calls()
        self._judge_cost: float | None = 0.0
        self._tokens: list[int | None] = []
        self._costs: list[float | None] = []

    def add(self, position: int, repeat: int, result: Result) -> None:
        outcome = "crashed" if result.error is not None else result.outcome
        shape = (outcome, tuple([(s.name, s.status, s.check) for s in result.scores]), tuple(result.not_run))
        self._by_slot[position * self._repeats + repeat] = self._shapes.setdefault(shape, shape)
        for score in result.scores:
            if isinstance(score.value, str):
                if len(labels := self._labels[score.name]) < _MAX_LABELS or score.value in labels:
                    labels[score.value] += 1
            elif score.value is not None:
                total = self._values[score.name]
                total.count += 1
                if score.value == 1:
                    total.ones += 1
                elif score.value:
                    total.others.append(score.value)
                    if score.status == "measured" and not 0 <= score.value <= 1:
                        self._off_scale[score.name, score.check] = score.value
        if outcome != "passed":
            self._failures.add(position, result)
        if result.seconds is not None:
            self._seconds.append(result.seconds)
        if result.live_calls or result.replayed_calls or result.tools or result.flags:
            self._add_usage(result)
        if result.judging:
            self._judge_cost = add_judging(self._judge_calls, self._judge_cost, result.judging)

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

    def mixed_scales(self) -> dict[tuple[str, str], float]:
        """The scores that left the range from 0 to 1 with no threshold, and elsewhere passed or failed within it."""
        scores = (score for shape in self._shapes for score in shape[1]) if self._off_scale else ()
        judged = {(name, check) for name, status, check in scores if status in ("passed", "failed")}
        return {key: value for key, value in self._off_scale.items() if key in judged}

    def summary(self) -> Summary:
        clusters, flaky = self._clusters()
        shapes = Counter(self._by_slot)
        outcomes = Counter[str]()
        for shape, count in shapes.items():
            outcomes[shape[0]] += count
        overall, _ = counts_by(clusters, lambda _, shape: [("", shape[0])])[""]
        statuses = statuses_by_name(shapes)
        check_rate, check_interval = rate_of(
            histogram_of(clusters, lambda case: share_of(statuses[shape].values() for shape in case[1]))
        )
        ks = range(1, min(self._repeats, _LARGEST_K) + 1)
        hat, at = ({k: self._over_repeats(clusters, estimate, k) for k in ks} for estimate in (pass_hat_k, pass_at_k))
        tags = counts_by(clusters, lambda tags, shape: [(tag, shape[0]) for tag in tags])
        return Summary(
            cases=len(self._cases),
            repeats=self._repeats,
            passed=overall.passed,
            failed=overall.failed,
            errors=overall.errors,
            app_errors=outcomes["crashed"],
            check_errors=outcomes["error"],
            unfinished=outcomes["unfinished"],
            unscored=sum(n for shape, n in shapes.items() if _is_unscored(shape)),
            pass_rate=overall.pass_rate or 0.0,
            interval=overall.interval or (0.0, 1.0),
            check_pass_rate=check_rate,
            check_interval=check_interval,
            pass_hat_k={k: rate for k, (rate, _) in hat.items()},
            pass_at_k={k: rate for k, (rate, _) in at.items()},
            pass_hat_k_intervals={k: interval for k, (_, interval) in hat.items()},
            pass_at_k_intervals={k: interval for k, (_, interval) in at.items()},
            flaky=flaky,
            checks=self._checks(clusters, statuses),
            tags={tag: tags[tag][0] for tag in sorted(tags)},
            tools={tool: _tool_counts(histogram) for tool, histogram in sorted(self._tools.items())},
            calls=self._calls,
            judge_calls=self._judge_calls,
            judge_cost=self._judge_cost,
            tokens=None if not self._tokens or None in self._tokens else sum(filter(None, self._tokens)),
            cost=None if not self._costs or None in self._costs else fsum(filter(None, self._costs)),
            latency=_latency(self._seconds) if self._seconds else None,
            failures=self._failures.commonest(self._cases),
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

        rate, interval = rate_of(histogram_of(clusters, of_case))
        return rate or 0.0, interval or (0.0, 1.0)

    def _checks(self, clusters: Clusters, statuses: dict[Shape, dict[str, str]]) -> dict[str, CheckCounts]:
        found = counts_by(clusters, lambda _, shape: statuses[shape].items())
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
                not_run=statuses_seen[NOT_RUN],
                mean=values.mean() if values else None,
                labels=dict(sorted(self._labels[name].items(), key=lambda item: (-item[1], item[0]))[:_TOP_LABELS]),
            )
        return checks


def add_judging(calls: Calls, cost: float | None, judging: tuple[int, int, float | None]) -> float | None:
    """Count one result's judge calls into `calls`, and return the cost with theirs."""
    live, replayed, more = judging
    calls.live += live
    calls.replayed += replayed
    return None if cost is None or more is None else cost + more


def _is_unscored(shape: Shape) -> bool:
    return shape[0] == "failed" and all(status != "failed" for _, status, _ in shape[1])


def _tool_counts(histogram: Counter[tuple[float, int]]) -> Counts:
    rate, interval = rate_of(histogram)
    passed = int(sum(good * count for (good, _), count in histogram.items()))
    failed = sum(calls * count for (_, calls), count in histogram.items()) - passed
    return Counts(passed=passed, failed=failed, pass_rate=rate, interval=interval)


def _latency(seconds: Sequence[float]) -> Latency:
    return Latency(fsum(seconds) / len(seconds), *percentiles(seconds, (50, 95, 100)))
