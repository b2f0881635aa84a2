"""Did the pass rate change? Two runs of the same cases, cluster by cluster."""

from collections import Counter
from collections.abc import Callable, Mapping
from math import ceil, gcd, sqrt
from typing import Literal, NamedTuple

from evaltap.stats.exact import Tails, hypergeometric, sign_flip, sum_tails
from evaltap.stats.rates import Z_95, effective_samples
from evaltap.stats.search import boundary

# One cluster: base successes, base trials, new successes, new trials. Both runs have at least one trial.
Pair = tuple[int, int, int, int]
Verdict = Literal["better", "worse", "same", "inconclusive"]

# One-sided, so that `better` and `worse` together are a two-sided test at 5%.
OVERALL_ALPHA = 0.025
DEFAULT_TOLERANCE = 0.05

# The exact tests need whole numbers. Every number of repeats up to 16 divides this; others are rounded.
_UNITS = 720_720
_LARGEST_GROWTH = 1e9


class RateChange(NamedTuple):
    """New minus base, as fractions."""

    verdict: Verdict
    difference: float
    interval: tuple[float, float]
    # Two-sided, then one-sided.
    p_value: float
    p_worse: float
    # False when the p-values come from the normal approximation.
    exact: bool
    # When `inconclusive`: about how many more clusters like these would give another verdict, if any number would.
    more_clusters: int | None

    @property
    def drop_not_ruled_out(self) -> float:
        return max(0.0, -self.interval[0])


class _Shares(NamedTuple):
    """Weighted means of the clusters' gains and losses, their variance, and the equivalent count of equal clusters."""

    gain: float
    loss: float
    spread: float
    clusters: float


def compare_rates(pairs: Mapping[Pair, int], tolerance: float = DEFAULT_TOLERANCE) -> RateChange:
    """Compare two runs, given the number of clusters with each `Pair`. A `Counter` of pairs will do.

    The test alone decides `better` and `worse`, however small the change. Failing that, the verdict is `same` if
    the 95% interval lies within `tolerance` of zero. The interval never contradicts the test.
    """
    pairs = {pair: count for pair, count in pairs.items() if count}
    if not pairs:
        return RateChange("inconclusive", 0.0, (-1.0, 1.0), 1.0, 1.0, exact=True, more_clusters=None)
    changes: Counter[int] = Counter()
    for pair, count in pairs.items():
        changes[_whole_change(*pair)] += count
    tails = sign_flip(changes)
    if any(base_trials != new_trials for _, base_trials, _, new_trials in pairs):
        # With unequal repeats, chance changes are lopsided and flipping signs alone would raise false alarms.
        shuffled = _shuffle_within_clusters(pairs)
        tails = Tails(max(tails.lower, shuffled.lower), max(tails.upper, shuffled.upper), tails.exact & shuffled.exact)

    shares = _shares(pairs)
    difference = shares.gain - shares.loss
    rejected = _score_test(shares)
    low, high = boundary(rejected, difference, -1.0), boundary(rejected, difference, 1.0)
    verdict: Verdict
    if tails.lower <= OVERALL_ALPHA:
        verdict, high = "worse", min(high, 0.0)
    elif tails.upper <= OVERALL_ALPHA:
        verdict, low = "better", max(low, 0.0)
    else:
        low, high = min(low, 0.0), max(high, 0.0)
        verdict = "same" if max(-low, high) <= tolerance else "inconclusive"
    more = _more_clusters(shares, changes, tolerance) if verdict == "inconclusive" else None
    p_value = min(1.0, 2 * min(tails.lower, tails.upper))
    return RateChange(verdict, difference, (low, high), p_value, tails.lower, tails.exact, more)


def _whole_change(base: int, base_trials: int, new: int, new_trials: int) -> int:
    """A cluster's change in rate times its weight, which is its trials in both runs."""
    change = _UNITS * (base_trials + new_trials) * (new * base_trials - base * new_trials)
    return round(change / (base_trials * new_trials))


def _shuffle_within_clusters(pairs: Mapping[Pair, int]) -> Tails:
    """The test that each cluster's passes were dealt to the two runs at random: a stratified Fisher test."""
    margins: Counter[tuple[int, int, int]] = Counter()
    observed = 0
    for (base, base_trials, new, new_trials), count in pairs.items():
        if 0 < base + new < base_trials + new_trials:
            margins[base + new, base_trials + new_trials, new_trials] += count
            observed += new * count
    return sum_tails([(hypergeometric(*margin), count) for margin, count in margins.items()], observed)


def _shares(pairs: Mapping[Pair, int]) -> _Shares:
    rows = [
        (new / new_trials - base / base_trials, base_trials + new_trials, count)
        for (base, base_trials, new, new_trials), count in pairs.items()
    ]
    weights = sum(weight * count for _, weight, count in rows)
    squares = sum(weight * weight * count for _, weight, count in rows)
    gain = sum(change * weight * count for change, weight, count in rows if change > 0) / weights
    loss = sum(-change * weight * count for change, weight, count in rows if change < 0) / weights
    spread = sum(((change - gain + loss) * weight) ** 2 * count for change, weight, count in rows) / squares
    return _Shares(gain, loss, spread, weights * weights / squares)


def _score_test(shares: _Shares, growth: float = 1.0) -> Callable[[float], bool]:
    """Whether Tango's score test rejects a true difference, given `growth` times as many clusters like these."""
    gain, loss = shares.gain, shares.loss
    difference = gain - loss
    samples = effective_samples(shares.clusters * growth, shares.spread, gain + loss - difference**2)

    def rejected(candidate: float) -> bool:
        # The likeliest share of losses, were the true difference `candidate`, is the root of a quadratic.
        linear = (2 - difference) * candidate - gain - loss
        likeliest_loss = (sqrt(max(0.0, linear**2 + 8 * loss * candidate * (1 - candidate))) - linear) / 4
        variance = 2 * likeliest_loss + candidate * (1 - candidate)
        return samples * (difference - candidate) ** 2 > Z_95**2 * variance

    return rejected


def _more_clusters(shares: _Shares, changes: Counter[int], tolerance: float) -> int | None:
    net = abs(sum(change * count for change, count in changes.items()))
    squares = sum(change * change * count for change, count in changes.items())
    step = gcd(*changes)

    def settled(log_growth: float) -> bool:
        growth = _LARGEST_GROWTH**log_growth
        rejected = _score_test(shares, growth)
        same = abs(shares.gain - shares.loss) < tolerance and rejected(-tolerance) and rejected(tolerance)
        return same or net * growth - step > Z_95 * sqrt(squares * growth)

    if not settled(1.0):
        return None
    return max(1, ceil(changes.total() * (_LARGEST_GROWTH ** boundary(settled, 0.0, 1.0) - 1)))
