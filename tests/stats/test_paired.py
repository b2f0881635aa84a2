from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special, stats
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.proportion import proportion_confint

from evaltap.stats.paired import compare_rates


def table(broke, fixed, unchanged, base=1, new=1):
    return {(base, base, 0, new): broke, (0, base, new, new): fixed, (base, base, new, new): unchanged}


@pytest.mark.parametrize(("broke", "fixed"), [(0, 18), (8, 0), (0, 0), (5, 5), (9, 2), (20_400, 20_000)])
def test_single_samples_get_the_exact_mcnemar_test(broke, fixed):
    result = compare_rates(table(broke, fixed, 7))
    assert result.exact
    assert result.p_value == pytest.approx(mcnemar([[7, broke], [fixed, 0]], exact=True).pvalue)
    assert result.p_worse == pytest.approx(stats.binom.cdf(fixed, broke + fixed, 0.5))
    assert result.difference == pytest.approx((fixed - broke) / (broke + fixed + 7))


@pytest.mark.parametrize("counts", [(3, 5, 22), (12, 1, 40), (30, 70, 900)])
def test_the_intervals_ends_are_where_the_score_test_rejects(counts):
    broke, fixed, _ = counts
    for end in compare_rates(table(*counts)).interval:
        loss = optimize.minimize_scalar(
            lambda loss, end=end: -special.xlogy(counts, [loss, loss + end, 1 - 2 * loss - end]).sum(),
            bounds=(max(0, -end), (1 - end) / 2),
            options={"xatol": 1e-10},
        ).x
        score = (fixed - broke - sum(counts) * end) / np.sqrt(sum(counts) * (2 * loss + end * (1 - end)))
        assert abs(score) == pytest.approx(stats.norm.ppf(0.975), abs=1e-5)


@pytest.mark.parametrize(
    ("counts", "verdict"),
    [
        ((6, 0, 24), "worse"),
        ((0, 6, 24), "better"),
        ((5, 0, 25), "inconclusive"),
        ((0, 0, 30), "inconclusive"),
        ((0, 0, 73), "same"),
        ((100, 0, 99_900), "worse"),
        ((0, 0, 0), "inconclusive"),
    ],
)
def test_verdicts(counts, verdict):
    assert compare_rates(table(*counts)).verdict == verdict


def test_identical_results_on_30_cases_leave_room_for_a_drop():
    result = compare_rates(table(0, 0, 30))
    assert result.drop_not_ruled_out == pytest.approx(proportion_confint(0, 30, method="wilson")[1])
    assert result.more_clusters == 43
    assert compare_rates(table(0, 0, 30), tolerance=0.12).verdict == "same"
    assert compare_rates(table(0, 0, 30), tolerance=0).more_clusters is None


@pytest.mark.parametrize("counts", [(30, 20, 150), (20, 20, 160), (20, 24, 300)])
def test_about_the_promised_number_of_further_cases_settles_it(counts):
    growth = 1 + compare_rates(table(*counts)).more_clusters / sum(counts)
    fewer, more = (compare_rates(table(*(round(n * growth * factor) for n in counts))) for factor in (0.9, 1.1))
    assert fewer.verdict == "inconclusive" != more.verdict


@pytest.mark.parametrize("repeats", [(5, 5), (1, 5), (17, 2)])
@pytest.mark.parametrize("counts", [(8, 0, 22), (3, 0, 27), (0, 7, 23)])
def test_identical_repeats_add_no_evidence(counts, repeats):
    once, repeated = compare_rates(table(*counts)), compare_rates(table(*counts, *repeats))
    assert repeated.p_value == pytest.approx(once.p_value)
    assert repeated.interval == pytest.approx(once.interval)


def test_more_repeats_in_the_new_run_do_not_look_like_a_drop():
    # What an unchanged app that passes 95% of the time often gives. Flipping signs alone would say p = 0.008.
    result = compare_rates({(1, 1, 5, 5): 22, (1, 1, 4, 5): 8})
    assert result.p_worse == pytest.approx((5 / 6) ** 8)


@st.composite
def pairs(draw):
    base, new = draw(st.integers(1, 20)), draw(st.integers(1, 20))
    return draw(st.integers(0, base)), base, draw(st.integers(0, new)), new


@given(st.dictionaries(pairs(), st.integers(1, 12), min_size=1, max_size=4))
def test_results_are_consistent_and_mirror_when_the_runs_swap(histogram):
    result = compare_rates(histogram)
    low, high = result.interval
    assert -1 <= low < high <= 1
    assert low <= result.difference <= high
    assert {"worse": high <= 0, "better": low >= 0}.get(result.verdict, low <= 0 <= high)
    assert (result.p_value <= 0.05) == (result.verdict in ("better", "worse"))
    swapped = compare_rates(Counter({pair[2:] + pair[:2]: count for pair, count in histogram.items()}))
    assert swapped.interval == pytest.approx((-high, -low), abs=1e-7)
    assert swapped.p_value == pytest.approx(result.p_value)
