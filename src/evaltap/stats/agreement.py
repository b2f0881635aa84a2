"""How well two raters agree, on weighted observations that come in clusters."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from math import atanh, fsum, hypot, sqrt, tanh
from typing import NamedTuple, cast

from evaltap.core.calibration import Estimate, Share
from evaltap.stats.rates import Z_95, effective_samples, rate_interval, wilson


class Unit(NamedTuple):
    """Where an observation belongs, and how many others it stands for."""

    cluster: Hashable
    weight: float = 1.0


def cluster_sums(units: Iterable[Unit], values: Iterable[float]) -> dict[Hashable, float]:
    sums: defaultdict[Hashable, float] = defaultdict(float)
    for (cluster, weight), value in zip(units, values, strict=True):
        sums[cluster] += weight * value
    return sums


def mean_rate(units: Sequence[Unit], values: Sequence[float]) -> Estimate:
    """The weighted mean of at least one value from 0 to 1."""
    sums, sizes = cluster_sums(units, values), _sizes(units)
    # The interval depends on the clusters' sizes only through their ratios, so they need not be whole.
    clusters = cast(Mapping[tuple[float, int], int], Counter(zip(sums.values(), sizes, strict=True)))
    return Estimate(fsum(sums.values()) / fsum(sizes), rate_interval(clusters))


def share(observations: Iterable[tuple[Unit, bool]]) -> Share | None:
    if not (seen := list(observations)):
        return None
    hits = [hit for _, hit in seen]
    rate = mean_rate([unit for unit, _ in seen], hits)
    return Share(rate.value, rate.interval, sum(hits), len(hits))


def agreement(units: Sequence[Unit], first: Sequence[object], second: Sequence[object]) -> Share:
    same = [one == other for one, other in zip(first, second, strict=True)]
    rate = mean_rate(units, same)
    return Share(rate.value, rate.interval, sum(same), len(same))


def difference(first: Estimate, second: Estimate) -> Estimate:
    """Newcombe's interval for the difference of two independent rates."""
    value = first.value - second.value
    below = hypot(first.value - first.interval[0], second.interval[1] - second.value)
    above = hypot(first.interval[1] - first.value, second.value - second.interval[0])
    return Estimate(value, (value - below, value + above))


def kappa(units: Sequence[Unit], first: Sequence[Hashable], second: Sequence[Hashable]) -> Estimate | None:
    """Cohen's kappa. None if both raters only ever gave one and the same answer.

    The interval is Wilson's for the disagreement, at the number of samples that kappa's cluster-robust variance
    implies. So perfect agreement on a few labels still has a wide one.
    """
    if len({*first, *second}) < 2:
        return None
    total = fsum(unit.weight for unit in units)
    shares_first, shares_second = (_shares(units, answers, total) for answers in (first, second))
    chance = fsum(part * shares_second[answer] for answer, part in shares_first.items())
    pairs = list(zip(first, second, strict=True))
    missed = fsum(unit.weight for unit, (one, other) in zip(units, pairs, strict=True) if one != other) / total
    ratio = missed / (1 - chance)
    pulls = ((a != b) - missed + ratio * (shares_second[a] + shares_first[b] - 2 * chance) for a, b in pairs)
    clusters, variance = _equal_clusters(units), _variance_of_mean(units, pulls)
    low, high = wilson(missed, effective_samples(clusters, clusters * variance, missed * (1 - missed)))
    return Estimate(1 - ratio, (max(-1.0, 1 - high / (1 - chance)), 1 - low / (1 - chance)))


def correlation(units: Sequence[Unit], first: Sequence[float], second: Sequence[float]) -> Estimate | None:
    """Pearson's r, with Fisher's interval, widened where the cluster-robust variance is larger.

    None if either side never varies.
    """
    if len(set(first)) < 2 or len(set(second)) < 2:
        return None
    pairs = list(zip(_standardised(units, first), _standardised(units, second), strict=True))
    value = max(-1.0, min(1.0, _mean(units, [x * y for x, y in pairs])))
    clusters = _equal_clusters(units)
    if clusters < 4:
        return Estimate(value, (-1.0, 1.0))
    # A perfect correlation in a sample does not prove one, and has no Fisher transform.
    centre = max(1 / clusters - 1, min(1 - 1 / clusters, value))
    variance = _variance_of_mean(units, (x * y - value * (x * x + y * y) / 2 for x, y in pairs))
    half = Z_95 * sqrt(max(1, clusters * variance / (1 - centre * centre) ** 2) / (clusters - 3))
    return Estimate(value, (min(value, tanh(atanh(centre) - half)), max(value, tanh(atanh(centre) + half))))


def ranks(units: Sequence[Unit], values: Sequence[float]) -> list[float]:
    """The weight below each value, plus half of that equal to it. Their correlation is Spearman's."""
    weights = _shares(units, values, 1)
    below, rank_of = 0.0, {}
    for value in sorted(set(values)):
        rank_of[value] = below + weights[value] / 2
        below += weights[value]
    return [rank_of[value] for value in values]


def within(units: Sequence[Unit], values: Sequence[float], classes: Sequence[Hashable]) -> list[float]:
    """Each value less the mean of its class. Their correlation is the partial one, given the class."""
    by_class = [Unit(name, unit.weight) for name, unit in zip(classes, units, strict=True)]
    sums, sizes = cluster_sums(by_class, values), _shares(units, classes, 1)
    # Rounded, or a class of equal values would seem to vary.
    return [round(value - sums[name] / sizes[name], 9) for value, name in zip(values, classes, strict=True)]


def _sizes(units: Sequence[Unit]) -> list[float]:
    return list(cluster_sums(units, [1] * len(units)).values())


def _shares(units: Sequence[Unit], answers: Sequence[Hashable], total: float) -> defaultdict[Hashable, float]:
    shares: defaultdict[Hashable, float] = defaultdict(float)
    for unit, answer in zip(units, answers, strict=True):
        shares[answer] += unit.weight / total
    return shares


def _mean(units: Sequence[Unit], values: Sequence[float]) -> float:
    return fsum(cluster_sums(units, values).values()) / fsum(unit.weight for unit in units)


def _standardised(units: Sequence[Unit], values: Sequence[float]) -> list[float]:
    largest = max(map(abs, values))
    scaled = [value / largest for value in values]  # Squares of the values themselves could overflow.
    mean = _mean(units, scaled)
    deviation = sqrt(_mean(units, [(value - mean) ** 2 for value in scaled]))
    return [(value - mean) / deviation for value in scaled]


def _equal_clusters(units: Sequence[Unit]) -> float:
    sizes = _sizes(units)
    return fsum(sizes) ** 2 / fsum(size * size for size in sizes)


def _variance_of_mean(units: Sequence[Unit], centred: Iterable[float]) -> float:
    return (hypot(*cluster_sums(units, centred).values()) / fsum(unit.weight for unit in units)) ** 2
