"""One run's pass rate: its interval, pass^k and pass@k."""

from collections.abc import Mapping
from math import comb, sqrt

Z_95 = 1.959963984540054

# The squared deviation of two imagined clusters, one all passes and one all failures. A few clusters that happen to
# look alike do not prove their members independent. With less, rare hopeless cases make the interval miss.
_IMAGINED_SPREAD = 0.5


def rate_interval(clusters: Mapping[tuple[float, int], int]) -> tuple[float, float]:
    """A 95% interval for total successes / total trials.

    `clusters` maps (successes, trials) to the number of such clusters; a cluster is a group, or one case with its
    repeats. Successes may be fractional. This is Wilson's interval at the number of independent samples that the
    clusters are worth. With no trials it is (0, 1).
    """
    trials = sum(size * count for (_, size), count in clusters.items())
    if not trials:
        return 0.0, 1.0
    rate = min(1.0, sum(passed * count for (passed, _), count in clusters.items()) / trials)
    squared_sizes = sum(size * size * count for (_, size), count in clusters.items())
    equal_clusters = trials * trials / squared_sizes
    spread = sum((passed - rate * size) ** 2 * count for (passed, size), count in clusters.items()) / squared_sizes
    return wilson(rate, effective_samples(equal_clusters, spread, rate * (1 - rate)))


def effective_samples(clusters: float, spread: float, all_or_nothing: float) -> float:
    """How many independent samples some equal clusters are worth.

    `spread` is the variance seen between them, and `all_or_nothing` what it would be if each cluster's members
    always agreed. When the two are equal, each cluster is worth one sample.
    """
    return clusters * (clusters * all_or_nothing + _IMAGINED_SPREAD) / (clusters * spread + _IMAGINED_SPREAD)


def wilson(rate: float, samples: float) -> tuple[float, float]:
    pull = Z_95 * Z_95 / samples
    centre = (rate + pull / 2) / (1 + pull)
    half = sqrt(pull * rate * (1 - rate) + pull * pull / 4) / (1 + pull)
    return (0.0 if rate == 0 else max(0.0, centre - half)), (1.0 if rate == 1 else min(1.0, centre + half))


def pass_hat_k(passed: int, repeats: int, k: int) -> float:
    """The chance that k samples of one case all pass, estimated without bias. Needs k <= repeats."""
    return comb(passed, k) / comb(repeats, k)


def pass_at_k(passed: int, repeats: int, k: int) -> float:
    """The chance that at least one of k samples of one case passes, estimated without bias. Needs k <= repeats."""
    return 1 - pass_hat_k(repeats - passed, repeats, k)
