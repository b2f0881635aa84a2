"""Detectors that may be looked at after every observation: cumulative sums of log-likelihood ratios."""

from math import log, log1p, sqrt

from msgspec import Struct

from evaltap.stats.rates import Z_95, wilson

# Each detector is tuned to the odds of a bad event growing this many times, as from 10% to 25%.
_ODDS = 3.0
_STEP = log(_ODDS)
# Set by simulation. The drop detector has most of the allowance for false alerts, since it must be the quickest.
_DROP_LIMIT = 10.0
_OTHER_LIMIT = 13.0
_MOST_DEVIATIONS = 3.0


class Cusum(Struct):
    """Watches for bad events becoming more common than `usual`."""

    usual: float
    limit: float = _OTHER_LIMIT
    total: float = 0.0
    # From an alert until the evidence for it has drained away.
    is_raised: bool = False
    # The observations since the sum was last zero, and the bad ones among them.
    seen: int = 0
    bad: int = 0

    @classmethod
    def from_sample(cls, bad: int, seen: int, limit: float = _OTHER_LIMIT) -> "Cusum":
        """For a usual rate that is known only from a sample.

        An estimate that is too low multiplies false alerts by more than one that is too high divides them. For a
        normal error in the log odds, the two cancel if it is moved up by `limit / _STEP` variances.
        """
        deviation = sqrt(1 / (bad + 0.5) + 1 / (seen - bad + 0.5))
        deviations = min(_MOST_DEVIATIONS, limit / _STEP * deviation)
        return cls(wilson(bad / seen, seen * (Z_95 / deviations) ** 2)[1], limit)

    def observe(self, is_bad: bool) -> bool:
        """Returns whether this raises an alert."""
        total = self.total + _STEP * is_bad - log1p((_ODDS - 1) * self.usual)
        if total <= 0:
            self.total, self.seen, self.bad, self.is_raised = 0.0, 0, 0, False
            return False
        # Capped, so that recovery from a long incident shows as soon as from a short one.
        self.total = min(total, self.limit)
        self.seen += 1
        self.bad += is_bad
        is_new = total >= self.limit and not self.is_raised
        self.is_raised |= is_new
        return is_new


class DropDetector(Struct):
    """Learns the usual pass rate, then holds it fixed, so that a slow decay is not learned as usual."""

    learned: int = 0
    failures: int = 0
    cusum: Cusum | None = None

    def observe(self, passed: bool, warm_up: int) -> bool:
        if self.cusum:
            return self.cusum.observe(not passed)
        self.learned += 1
        self.failures += not passed
        if self.learned >= warm_up:
            self.cusum = Cusum.from_sample(self.failures, self.learned, _DROP_LIMIT)
        return False


class PairDetector(Struct):
    """Watches for a canary doing worse than the rest.

    Each canary trace is paired with the neighbouring one of the rest. Where only one of a pair passed, either is as
    likely to be the one, whatever the pass rate is and however it moves for both.
    """

    cusum: Cusum
    rest_passed: bool | None = None
    canary_passed: bool | None = None

    @classmethod
    def new(cls) -> "PairDetector":
        return cls(Cusum(0.5))

    def observe(self, passed: bool, is_canary: bool) -> bool:
        if is_canary:
            self.canary_passed = passed
        else:
            self.rest_passed = passed
        canary, rest = self.canary_passed, self.rest_passed
        if canary is None or rest is None:
            return False
        self.canary_passed = self.rest_passed = None
        return canary != rest and self.cusum.observe(rest)


def difference_interval(passed: int, seen: int, other_passed: int, other_seen: int) -> tuple[float, float]:
    """Newcombe's 95% interval for the first rate less the second, from independent samples."""
    one, other = passed / seen, other_passed / other_seen
    (low, high), (other_low, other_high) = wilson(one, seen), wilson(other, other_seen)
    below, above = (one - low) ** 2 + (other_high - other) ** 2, (high - one) ** 2 + (other - other_low) ** 2
    return one - other - sqrt(below), one - other + sqrt(above)
