"""Rates and intervals from executions reduced to their shapes, of which a large run has few."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from math import fsum

from evaltap.core.summary import Counts, Interval
from evaltap.stats.rates import rate_interval

# All that rates depend on: the outcome, each score's (name, status, check), and the checks that did not run.
Shape = tuple[str, tuple[tuple[str, str, str], ...], tuple[str, ...]]
# A case's tags, and the shape of each of its results.
CaseShape = tuple[tuple[str, ...], tuple[Shape, ...]]
# How many independent clusters there are of each kind. A cluster is a group, or a case that has none.
Clusters = Counter[tuple[CaseShape, ...]]


def share_of(statuses: Iterable[Iterable[str]]) -> tuple[float, int]:
    """Passes, and all that could have passed."""
    counted = [status for each in statuses for status in each if status not in ("skipped", "measured")]
    return counted.count("passed"), len(counted)


def histogram_of(clusters: Clusters, of_case: Callable[[CaseShape], tuple[float, int]]) -> Counter[tuple[float, int]]:
    histogram = Counter[tuple[float, int]]()
    for cluster, count in clusters.items():
        shares = [of_case(case) for case in cluster]
        if trials := sum(share[1] for share in shares):
            histogram[sum(share[0] for share in shares), trials] += count
    return histogram


def rate_of(histogram: Counter[tuple[float, int]]) -> tuple[float | None, Interval | None]:
    if not histogram:
        return None, None
    passes = fsum(passed * count for (passed, _), count in histogram.items())
    return passes / sum(trials * count for (_, trials), count in histogram.items()), rate_interval(histogram)


def counts_by(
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
            if (share := share_of([statuses]))[1]:
                histograms[name][share] += count
    found = {}
    for name, statuses_seen in seen.items():
        rate, interval = rate_of(histograms[name])
        passed, failed = statuses_seen["passed"], statuses_seen["failed"]
        errors = statuses_seen.total() - passed - failed
        found[name] = (
            Counts(passed=passed, failed=failed, errors=errors, pass_rate=rate, interval=interval),
            statuses_seen,
        )
    return found
