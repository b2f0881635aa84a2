"""Randomisation tests: how extreme a sum of whole numbers is, among the sums that chance could have given."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from math import erfc, exp, gcd, lgamma, log, sqrt
from typing import NamedTuple

# Value to probability.
Distribution = dict[int, float]

# Multiplications allowed for one exact test: a few hundredths of a second.
_EXACT_WORK = 200_000


class Tails(NamedTuple):
    """The chances of a sum at most, and at least, the one observed."""

    lower: float
    upper: float
    exact: bool


def sign_flip(changes: Mapping[int, int]) -> Tails:
    """The test that each change was as likely to have the other sign. `changes` maps a change to its count."""
    sizes: Counter[int] = Counter()
    for change, count in changes.items():
        if change and count:
            sizes[abs(change)] += count
    observed = sum(change * count for change, count in changes.items())
    return sum_tails([({-size: 0.5, size: 0.5}, count) for size, count in sizes.items()], observed)


def sum_tails(terms: Sequence[tuple[Distribution, int]], observed: int) -> Tails:
    """Tails of a sum of independent draws, given as (distribution, number of draws).

    Exact by convolution where that is affordable; otherwise normal, with a continuity correction.
    """
    step = gcd(*(value - lowest for chances, _ in terms for lowest in [min(chances)] for value in chances)) or 1
    if not _affordable(terms, step):
        return _normal_tails(terms, observed, step)
    total: Distribution = {0: 1.0}
    for distribution, count in terms:
        if len(distribution) == 2:
            total = _convolve(total, _binomial(distribution, count))
        else:
            for _ in range(count):
                total = _convolve(total, distribution)
    lower = sum(chance for value, chance in total.items() if value <= observed)
    upper = sum(chance for value, chance in total.items() if value >= observed)
    return Tails(min(1.0, lower), min(1.0, upper), exact=True)


def hypergeometric(successes: int, trials: int, drawn: int) -> Distribution:
    """How many of the successes fall among `drawn` of the trials."""
    ways = _log_choose(trials, drawn)
    return {
        hits: exp(_log_choose(successes, hits) + _log_choose(trials - successes, drawn - hits) - ways)
        for hits in range(max(0, successes + drawn - trials), min(successes, drawn) + 1)
    }


def _affordable(terms: Sequence[tuple[Distribution, int]], step: int) -> bool:
    if len(terms) == 1 and len(terms[0][0]) == 2:
        return True
    work, values, span = 0, 1, 0
    for distribution, count in terms:
        reach = (max(distribution) - min(distribution)) // step
        passes, width = (1, count + 1) if len(distribution) == 2 else (count, len(distribution))
        for _ in range(passes):
            work += values * width
            span += reach * count // passes
            values = min(values * width, span + 1)
            if work > _EXACT_WORK:
                return False
    return True


def _normal_tails(terms: Sequence[tuple[Distribution, int]], observed: int, step: int) -> Tails:
    mean = variance = 0.0
    for distribution, count in terms:
        centre = sum(value * chance for value, chance in distribution.items())
        mean += count * centre
        variance += count * sum((value - centre) ** 2 * chance for value, chance in distribution.items())
    scale = sqrt(2 * variance)
    return Tails(erfc((mean - observed - step / 2) / scale) / 2, erfc((observed - mean - step / 2) / scale) / 2, False)


def _binomial(distribution: Distribution, count: int) -> Distribution:
    (first, first_chance), (second, second_chance) = distribution.items()
    log_first, log_second = log(first_chance), log(second_chance)
    return {
        first * firsts + second * (count - firsts): exp(
            _log_choose(count, firsts) + firsts * log_first + (count - firsts) * log_second
        )
        for firsts in range(count + 1)
    }


def _convolve(left: Distribution, right: Distribution) -> Distribution:
    total: Distribution = defaultdict(float)
    for shift, weight in right.items():
        for value, chance in left.items():
            total[value + shift] += chance * weight
    return total


def _log_choose(n: int, k: int) -> float:
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)
