from random import Random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.api import OLS, add_constant
from statsmodels.stats.inter_rater import cohens_kappa
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint

from evaltap.stats.agreement import Unit, agreement, correlation, difference, kappa, ranks, share, within
from evaltap.stats.threshold import best_threshold


def alone(count):
    return [Unit(index) for index in range(count)]


def rated(table):
    """Two raters' answers, from their table of counts."""
    pairs = [(row, column) for (row, column), count in np.ndenumerate(table) for _ in range(count)]
    return alone(len(pairs)), *zip(*pairs, strict=True)


def rate(hits, total):
    return share((Unit(index), index < hits) for index in range(total))


def width(estimate):
    return estimate.interval[1] - estimate.interval[0]


@pytest.mark.parametrize(
    "table", [[[400, 100], [60, 440]], [[850, 60], [40, 50]], [[300, 40, 10], [60, 200, 30], [20, 50, 90]]]
)
def test_kappa_and_its_interval_match_statsmodels(table):
    ours, theirs = kappa(*rated(table)), cohens_kappa(np.array(table))
    assert ours.value == pytest.approx(theirs.kappa)
    assert ours.interval == pytest.approx((theirs.kappa_low, theirs.kappa_upp), abs=0.01)


def test_a_few_perfect_answers_do_not_prove_perfection():
    units, first, second = rated([[5, 0], [0, 5]])
    for found in kappa(units, first, second), correlation(units, first, second):
        assert found.value == pytest.approx(1)
        assert found.interval[0] < 0.7


def test_what_never_varies_has_no_kappa_or_correlation():
    assert kappa(alone(9), "p" * 9, "p" * 9) is None
    assert correlation(alone(3), [0.1] * 3, [1, 2, 3]) is None
    assert kappa(alone(10), "p" * 10, "p" * 9 + "f").value == pytest.approx(0)


def test_shares_and_their_difference_match_statsmodels():
    assert rate(41, 50).interval == pytest.approx(proportion_confint(41, 50, method="wilson"))
    theirs = confint_proportions_2indep(41, 50, 20, 35, method="newcomb")
    assert difference(rate(41, 50), rate(20, 35)).interval == pytest.approx(theirs)


def test_correlations_match_scipy():
    random, units = np.random.default_rng(0), alone(300)
    x = random.normal(size=300)
    y = (x + random.normal(size=300)).round()
    pearson = correlation(units, x.tolist(), y.tolist())
    assert pearson.value == pytest.approx(stats.pearsonr(x, y).statistic)
    assert pearson.interval == pytest.approx(tuple(stats.pearsonr(x, y).confidence_interval()), abs=0.01)
    spearman = correlation(units, ranks(units, x.tolist()), ranks(units, y.tolist()))
    assert spearman.value == pytest.approx(stats.spearmanr(x, y).statistic)
    classes = (x > 0).tolist()
    residuals = [OLS(values, add_constant(np.array(classes, float))).fit().resid for values in (x, y)]
    partial = correlation(units, *(within(units, values.tolist(), classes) for values in (x, y)))
    assert partial.value == pytest.approx(stats.pearsonr(*residuals).statistic)


@pytest.mark.parametrize("measure", [agreement, kappa, correlation])
def test_copies_within_a_cluster_are_no_more_evidence(measure):
    units, first, second = rated([[20, 4], [6, 10]])
    once, copied = measure(units, first, second), measure(units * 5, first * 5, second * 5)
    assert copied.interval == pytest.approx(once.interval)
    assert width(measure(alone(200), first * 5, second * 5)) < width(once) * 0.6


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 2), st.integers(1, 4)), min_size=1, max_size=25))
def test_a_weight_counts_like_that_many_copies(rows):
    units = [Unit(index, row[2]) for index, row in enumerate(rows)]
    copies = [(Unit(index), a, b) for index, (a, b, weight) in enumerate(rows) for _ in range(weight)]
    for measure in agreement, kappa, correlation:
        weighted = measure(units, [row[0] for row in rows], [row[1] for row in rows])
        copied = measure(*zip(*copies, strict=True))
        assert (weighted is None) == (copied is None)
        if weighted:
            assert (weighted.value, *weighted.interval) == pytest.approx((copied.value, *copied.interval), abs=1e-6)
            assert weighted.interval[0] - 1e-9 <= weighted.value <= weighted.interval[1] + 1e-9


@pytest.mark.parametrize("seed", range(5))
def test_the_threshold_has_the_best_balanced_accuracy(seed):
    random = np.random.default_rng(seed)
    passed = random.random(80) < 0.7
    values = (passed * 1.5 + random.normal(size=80)).round(1)

    def balanced(mark):
        return (values[passed] >= mark).mean() + (values[~passed] < mark).mean()

    best = best_threshold(alone(80), values.tolist(), passed.tolist())
    assert best.passes == "at least"
    assert balanced(best.value) == pytest.approx(max(map(balanced, values)))
    mirrored = best_threshold(alone(80), (-values).tolist(), passed.tolist())
    assert (mirrored.passes, balanced(-mirrored.value)) == ("at most", pytest.approx(balanced(best.value)))


def test_a_threshold_on_noise_does_no_better_than_chance():
    """In its own sample, the best of twenty cuts is right about two times in three, and copies would leak it."""
    random, agreements = Random(0), []
    for _ in range(40):
        values, passed = [random.random() for _ in range(20)], [random.random() < 0.5 for _ in range(20)]
        agreements.append(best_threshold(alone(20) * 3, values * 3, passed * 3).agreement.value)
    assert np.mean(agreements) < 0.56


def test_one_failure_is_too_few_to_test_a_threshold():
    assert best_threshold(alone(20), list(range(20)), [index > 0 for index in range(20)]) is None


def test_a_threshold_from_more_clusters_than_are_resampled(monkeypatch):
    random = Random(0)
    values = [random.random() for _ in range(1000)]
    passed = [value + random.gauss(0, 0.2) > 0.5 for value in values]
    whole = best_threshold(alone(1000), values, passed)
    monkeypatch.setattr("evaltap.stats.threshold._MOST_RESAMPLED", 100)
    part = best_threshold(alone(1000), values, passed)
    assert (part.value, part.agreement) == (whole.value, whole.agreement)
    assert part.interval[0] < 0.5 < part.interval[1] and width(part) > width(whole)
