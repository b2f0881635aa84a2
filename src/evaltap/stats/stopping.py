"""Stopping a run once its full answer to "is it significantly worse?" is all but certain."""

from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest
from math import inf, log, sqrt
from random import Random

from evaltap.stats.paired import Pair, compare_rates
from evaltap.stats.rates import Z_95

# Each stratum starts with one imagined cluster, which changed with this probability: Jeffreys' prior.
_IMAGINED_CHANGE = 0.5
# The exact test needs this many changed clusters to call anything significant.
_FEWEST_CHANGES = 6


def _thresholds(clusters: int, seen: int) -> tuple[float, float]:
    """The standard deviations by which a forecast must be worse, or not worse, to stop. Set by simulation.

    Early forecasts are many and rough, so they must be clearer. In a large suite a drop can be significant and
    still too small to show in the first cases, so "not worse" must be clearer there.
    """
    earliness = log(clusters / seen)
    size = log(min(max(clusters, 30), 1000) / 200)
    return 2.1 + 0.13 * earliness - 0.15 * size, 2.35 + 0.35 * earliness + 0.7 * size


class _Stratum:
    """Clusters that did alike in the baseline. Those seen are a random sample, which forecasts the rest."""

    def __init__(self, sizes: list[int], possible_changes: tuple[float, ...]) -> None:
        self.unseen = sum(sizes)
        self.unseen_squares = sum(size * size for size in sizes)
        typical = self.unseen_squares / self.unseen
        self.seen, self.seen_squares = typical, typical * typical
        # Size-weighted sums of the first four powers of the change in rate.
        weight = typical * _IMAGINED_CHANGE / len(possible_changes)
        self.powers = [weight * sum(change**power for change in possible_changes) for power in (1, 2, 3, 4)]
        self.shuffled = self.powers[1]

    def add(self, change: float, shuffled: float, size: int) -> None:
        self.shuffled += size * shuffled
        self.unseen -= size
        self.unseen_squares -= size * size
        self.seen += size
        self.seen_squares += size * size
        if change:
            self.powers = [total + size * change**power for power, total in enumerate(self.powers, 1)]

    def variance(self, slope: float) -> float:
        """The predictive variance of the sum of x + slope * x², over the unseen clusters' weighted changes x."""
        if not self.unseen:
            return 0.0
        first, second, third, fourth = self.powers
        slope *= self.unseen_squares / self.unseen
        mean = (first + slope * second) / self.seen
        spread = max(0.0, (second + 2 * slope * third + slope * slope * fourth) / self.seen - mean * mean)
        samples = self.seen**2 / self.seen_squares
        return spread * (self.unseen_squares * samples + self.unseen**2) / (samples + 1)


class EarlyStop:
    """Orders the clusters of a run, and forecasts whether `compare_rates` on all of them would say `worse`.

        stop = EarlyStop(baseline, seed=0)
        for index in stop.order:
            stop.record(index, *run_cluster(index))
            if stop.worse is not None:
                break

    `baseline` gives (successes, trials) for each cluster. The order is not a plain random sample, so the pass rate
    of a stopped run is no estimate of the full run's.
    """

    def __init__(self, baseline: Sequence[tuple[int, int]], seed: int = 0) -> None:
        # None until the answer is all but certain. It never changes after that.
        self.worse: bool | None = None
        self._baseline = baseline
        passing: list[int] = []
        failing: list[int] = []
        mixed: list[int] = []
        for index, (passed, trials) in enumerate(baseline):
            (passing if passed == trials else mixed if passed else failing).append(index)
        self._strata: list[_Stratum] = []
        self._stratum_of: dict[int, _Stratum] = {}
        random = Random(seed)
        for members, possible_changes in (passing, (-1.0,)), (mixed, (-0.5, 0.5)), (failing, (1.0,)):
            if members:
                random.shuffle(members)
                self._strata.append(_Stratum([baseline[index][1] for index in members], possible_changes))
                self._stratum_of.update(dict.fromkeys(members, self._strata[-1]))
        # Noise moves as many cases out of a small stratum as out of a large one, so each of its cases tells more.
        self.order = [index for turn in zip_longest(passing, mixed, failing) for index in turn if index is not None]
        self._waiting: dict[int, tuple[int, int]] = {}
        self._pairs: Counter[Pair] = Counter()
        self._seen = self._changed = 0
        self._sum = self._squares = self._shuffled = 0.0
        self._smallest = inf

    def record(self, index: int, successes: int, trials: int) -> None:
        """Take the new result of a whole cluster, by its index in `baseline`.

        Results may come in any order. Each waits for its turn in `order`, since failures often finish first.
        """
        self._waiting[index] = successes, trials
        while self.worse is None and self.order[self._seen] in self._waiting:
            index = self.order[self._seen]
            self._add(index, *self._waiting.pop(index))
            done = self._seen == len(self.order)
            self.worse = compare_rates(self._pairs).verdict == "worse" if done else self._forecast()

    def _add(self, index: int, successes: int, trials: int) -> None:
        base, size = self._baseline[index]
        change = successes / trials - base / size
        # With unequal repeats the full run must also pass the shuffling test, which has this variance instead.
        passes, samples = base + successes, size + trials
        shuffled = change**2 if size == trials else passes * (samples - passes) / (size * trials * (samples - 1))
        self._shuffled += shuffled * size * size
        self._stratum_of[index].add(change, shuffled, size)
        self._pairs[base, size, successes, trials] += 1
        self._seen += 1
        if change:
            self._changed += 1
            self._sum += change * size
            self._squares += (change * size) ** 2
            self._smallest = min(self._smallest, abs(change) * size)

    def _forecast(self) -> bool | None:
        """The full run is worse when sum + step + 1.96 * sqrt(squares), over all its changes, is below zero."""
        total, squares, shuffled = self._sum, self._squares, self._shuffled
        for stratum in self._strata:
            total += stratum.unseen * stratum.powers[0] / stratum.seen
            squares += stratum.unseen_squares * stratum.powers[1] / stratum.seen
            shuffled += stratum.unseen_squares * stratum.shuffled / stratum.seen
        squares = max(squares, shuffled)
        step = self._smallest if self._changed else 1.0
        margin = total + step + Z_95 * sqrt(squares)
        slope = Z_95 / (2 * sqrt(max(squares, _FEWEST_CHANGES * step * step)))
        deviation = sqrt(sum(stratum.variance(slope) for stratum in self._strata))
        sure_worse, sure_not_worse = _thresholds(len(self.order), self._seen)
        if margin > deviation * sure_not_worse:
            return False
        if -margin > deviation * sure_worse:
            return True
        return None
