"""Scores, latency and cost: percentiles of one run, and the paired difference of two."""

from array import array
from collections.abc import Iterable, Sequence
from functools import lru_cache
from math import exp, fsum, hypot, lgamma, log, log1p, pi, sqrt, tan
from typing import NamedTuple

from evaltap.stats.search import boundary


class MeanChange(NamedTuple):
    """New minus base, in the values' own unit."""

    difference: float
    # None when there is no spread to estimate it from: under two clusters, or the same change in all of them.
    interval: tuple[float, float] | None
    # Two-sided.
    p_value: float


def percentiles(values: Iterable[float], percents: Iterable[float]) -> list[float]:
    """Each percentile (0 to 100) of at least one value, interpolated linearly between neighbours."""
    ordered = sorted(values)
    results = []
    for percent in percents:
        index, part = divmod((len(ordered) - 1) * percent / 100, 1)
        below = ordered[int(index)]
        results.append(below + part * (ordered[int(index) + 1] - below) if part else below)
    return results


def compare_means(base: Sequence[float], new: Sequence[float], weights: Sequence[float] | None = None) -> MeanChange:
    """The paired t test and 95% interval, on each cluster's mean in the two runs. Values must be finite.

    `weights` gives each cluster's number of cases, when groups differ in size.
    """
    changes = array("d", (after - before for before, after in zip(base, new, strict=True)))
    if not any(changes):
        return MeanChange(0.0, None, 1.0)
    total = len(changes) if weights is None else fsum(weights)
    shares = [1 / total] * len(changes) if weights is None else [weight / total for weight in weights]
    difference = fsum(share * change for share, change in zip(shares, changes, strict=True))
    # No paired test can be surer than every changed cluster moving the same way; t claims more when few changed.
    tail = 0.5 ** (len(changes) - changes.count(0))
    interval = None
    if min(changes) < max(changes):
        # Dividing by 1 - share undoes each cluster's pull on the mean.
        error = hypot(*(s * (c - difference) / sqrt(1 - s) for s, c in zip(shares, changes, strict=True)))
        freedom = max(1.0, 1 / fsum(share * share for share in shares) - 1)
        half = _t_95(freedom) * error
        interval = difference - half, difference + half
        tail = max(tail, _t_tail(abs(difference) / error, freedom))
    return MeanChange(difference, interval, 2 * tail)


@lru_cache
def _t_95(freedom: float) -> float:
    # Searching over the angle gives the unbounded range of t two finite ends.
    return tan(boundary(lambda angle: _t_tail(tan(angle), freedom) <= 0.025, 0.0, pi / 2))


def _t_tail(t: float, freedom: float) -> float:
    """The chance that Student's t exceeds `t`, which is not negative."""
    return _incomplete_beta(freedom / (freedom + t * t), freedom / 2, 0.5) / 2


def _incomplete_beta(x: float, a: float, b: float) -> float:
    """The regularised incomplete beta function, by its continued fraction."""
    if x <= 0:
        return 0.0
    if x > (a + 1) / (a + b + 2):
        return 1 - _incomplete_beta(1 - x, b, a)
    fraction = 1.0
    # With one parameter at a half, this depth reaches full precision at any degrees of freedom.
    for m in range(100, 0, -1):
        fraction = 1 + m * (b - m) * x / ((a + 2 * m - 1) * (a + 2 * m)) / fraction
        fraction = 1 - (a + m - 1) * (a + b + m - 1) * x / ((a + 2 * m - 2) * (a + 2 * m - 1)) / fraction
    return exp(lgamma(a + b) - lgamma(a) - lgamma(b) + a * log(x) + b * log1p(-x)) / (a * fraction)
