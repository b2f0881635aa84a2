from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from evaltap.stats import exact
from evaltap.stats.exact import hypergeometric, sign_flip, sum_tails


@given(st.lists(st.integers(-9, 9), min_size=2, max_size=8))
def test_sign_flip_agrees_with_scipy(changes):
    reference = stats.permutation_test([changes], np.sum, permutation_type="samples", alternative="less")
    upper = np.mean(reference.null_distribution >= sum(changes))
    assert sign_flip(Counter(changes)) == pytest.approx((reference.pvalue, upper, True))


def test_one_stratum_is_fishers_test():
    lower = sum_tails([(hypergeometric(11, 25, 15), 1)], 3).lower
    assert lower == pytest.approx(stats.fisher_exact([[3, 12], [8, 2]], alternative="less").pvalue)


def test_draws_from_many_strata_add_up():
    assert sum_tails([({0: 0.25, 1: 0.5, 2: 0.25}, 20)], 14).lower == pytest.approx(stats.binom.cdf(14, 40, 0.5))


def test_the_approximation_is_close_where_it_takes_over(monkeypatch):
    changes = dict.fromkeys(range(1, 6), 60) | {-size: 71 for size in range(1, 6)}
    approximate = sign_flip(changes)
    monkeypatch.setattr(exact, "_EXACT_WORK", 10**7)
    reference = sign_flip(changes)
    assert (approximate.exact, reference.exact) == (False, True)
    assert approximate[:2] == pytest.approx(reference[:2], rel=0.01)
