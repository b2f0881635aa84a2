from collections import Counter
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.stats.proportion import proportion_confint

from evaltap.stats.rates import pass_at_k, pass_hat_k, rate_interval


@pytest.mark.parametrize("repeats", [1, 5])
@pytest.mark.parametrize(("passed", "cases"), [(0, 1), (1, 1), (0, 30), (20, 30), (30, 30), (99_999, 100_000)])
def test_single_samples_and_identical_repeats_give_wilsons_interval(passed, cases, repeats):
    interval = rate_interval({(repeats, repeats): passed, (0, repeats): cases - passed})
    assert interval == pytest.approx(proportion_confint(passed, cases, method="wilson"), abs=1e-12)


@given(st.lists(st.tuples(st.floats(0, 1), st.integers(1, 50)), min_size=1, max_size=20))
def test_the_interval_has_width_and_holds_the_rate(shares):
    clusters = [(share * trials, trials) for share, trials in shares]
    low, high = rate_interval(Counter(clusters))
    rate = sum(passed for passed, _ in clusters) / sum(trials for _, trials in clusters)
    assert 0 <= low < high <= 1
    assert low - 1e-12 <= rate <= high + 1e-12


def test_no_trials_rule_nothing_out():
    assert rate_interval({}) == (0, 1)


@pytest.mark.parametrize("hopeless", [0.03, 0.07, 0.1])
def test_a_few_hopeless_cases_among_good_ones_are_allowed_for(hopeless):
    random = np.random.default_rng(0)
    passed = random.binomial(5, 0.95 * (random.random((3000, 30)) > hopeless))
    intervals = [rate_interval(Counter((count, 5) for count in row)) for row in passed.tolist()]
    assert np.mean([low <= 0.95 * (1 - hopeless) <= high for low, high in intervals]) >= 0.93


@pytest.mark.parametrize("passed", range(6))
@pytest.mark.parametrize("k", [1, 3, 5])
def test_pass_hat_k_and_pass_at_k_are_shares_of_all_subsets(passed, k):
    subsets = list(combinations([True] * passed + [False] * (5 - passed), k))
    assert pass_hat_k(passed, 5, k) == pytest.approx(np.mean([all(subset) for subset in subsets]))
    assert pass_at_k(passed, 5, k) == pytest.approx(np.mean([any(subset) for subset in subsets]))
