import random
from statistics import median

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evaltap.stats.watching import Cusum, DropDetector, difference_interval


def warmed_up(dice, rate, warm_up):
    drop = DropDetector()
    assert not any(drop.observe(dice.random() < rate, warm_up) for _ in range(warm_up))
    return drop


def test_a_fall_from_90_to_75_percent_is_caught_within_120_at_the_median():
    dice = random.Random(0)
    drops = [warmed_up(dice, 0.9, 2000) for _ in range(150)]
    assert median(next(n for n in range(1, 9999) if d.observe(dice.random() < 0.75, 2000)) for d in drops) <= 120


def test_a_lucky_warm_up_does_not_raise_false_alerts():
    dice, lucky, naive = random.Random(0), Cusum.from_sample(4, 100, limit=10), Cusum(0.04, limit=10)
    failures = [dice.random() < 0.1 for _ in range(50_000)]
    assert (any(map(lucky.observe, failures)), any(map(naive.observe, failures))) == (False, True)


@given(st.integers(20, 5000), st.floats(0, 1))
def test_the_usual_rate_is_never_below_the_sample_and_good_events_raise_nothing(seen, share):
    bad = round(seen * share)
    cusum = Cusum.from_sample(bad, seen)
    assert bad / seen <= cusum.usual <= 1
    assert not any(cusum.observe(False) for _ in range(100))


def test_an_incident_alerts_once_and_again_only_after_recovery():
    cusum = Cusum(0.1)
    assert sum(map(cusum.observe, [True] * 1000 + [False] * 20 + [True] * 50)) == 1
    assert sum(map(cusum.observe, [False] * 100 + [True] * 50)) == 1


def test_the_interval_of_a_difference_is_newcombes():
    assert difference_interval(56, 70, 48, 80) == pytest.approx((0.0524, 0.3339), abs=1e-4)
