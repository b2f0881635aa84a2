import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from evaltap.stats.numeric import compare_means, percentiles


@given(st.lists(st.floats(0, 1e6), min_size=1, max_size=30))
def test_percentiles_agree_with_numpy(values):
    percents = [0, 50, 95, 99.9, 100]
    assert percentiles(values, percents) == pytest.approx(np.percentile(values, percents))


@pytest.mark.parametrize("cases", [2, 3, 10, 200, 20_000])
@pytest.mark.parametrize("shift", [-2, 0, 0.5])
def test_equal_clusters_get_the_paired_t_test(cases, shift):
    base, new = np.random.default_rng(cases).normal(size=(2, cases))
    new += shift / cases**0.5
    result, reference = compare_means(base.tolist(), new.tolist()), stats.ttest_rel(new, base)
    assert result.interval == pytest.approx(tuple(reference.confidence_interval()))
    assert result.p_value == pytest.approx(max(reference.pvalue, 2 * 0.5**cases))


def test_groups_count_by_their_size():
    assert compare_means([0, 0], [1, 5], weights=[3, 1]).difference == pytest.approx(2)


def test_a_few_clusters_that_agree_prove_nothing():
    assert compare_means([1, 1, 1], [2, 2.001, 2.002]).p_value == 0.25


def test_without_spread_there_is_no_interval():
    assert compare_means([], []) == compare_means([1, 2], [1, 2]) == (0, None, 1)
    assert compare_means([1], [3]) == (2, None, 1)
    assert compare_means([1] * 8, [0] * 8) == (-1, None, 2 / 2**8)
