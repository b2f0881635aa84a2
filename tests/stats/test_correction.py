import runpy
from collections import Counter
from pathlib import Path
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.stats.proportion import proportion_confint

from evaltap.stats.correction import corrected_rate, labelling_order

simulate = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "simulations.py"))["correction"]


@pytest.mark.parametrize("stratified", [True, False])
def test_the_corrected_interval_covers_and_is_narrower_than_the_labels_alone(stratified):
    """A judge that is wrong a fifth of the time, 2,000 judged cases and 100 labels."""
    result = simulate(0.75, runs=400, stratified=stratified)
    assert result.corrected >= 0.93
    assert result.width < 0.95
    assert result.judge_alone < 0.05


def test_each_verdict_counts_by_its_share_of_the_run():
    verdicts = ["passed"] * 80 + ["failed"] * 10 + [None] * 10
    labels = {index: (8.0, index < 9) for index in range(10)} | {index: (1.0, index < 82) for index in range(80, 90)}
    assert corrected_rate(verdicts, range(100), labels).value == pytest.approx(0.8 * 0.9 + 0.1 * 0.2)


def test_a_judge_that_passes_everything_adds_nothing_to_the_labels():
    found = corrected_rate(["passed"] * 5000, range(5000), {index: (1.0, index < 70) for index in range(100)})
    assert found.interval == pytest.approx(proportion_confint(70, 100, method="wilson"), abs=1e-4)


def test_a_verdict_with_no_label_could_hide_anything():
    found = corrected_rate(["passed"] * 600 + ["error"] * 400, range(1000), dict.fromkeys(range(100), (1.0, True)))
    assert found.interval[0] <= 0.6


@given(st.lists(st.tuples(st.sampled_from("pfe"), st.sampled_from("abc")), min_size=1, max_size=40), st.integers())
def test_the_order_has_everything_once_and_every_verdict_first(rows, seed):
    verdicts, tags = zip(*rows, strict=True)
    order = labelling_order(verdicts, tags, Random(seed))
    assert sorted(order) == list(range(len(rows)))
    assert {verdicts[index] for index in order[: len(set(verdicts))]} == set(verdicts)


def test_a_rare_verdict_gets_more_than_its_share_and_a_rare_tag_just_its_own():
    verdicts, tags = ["passed"] * 180 + ["failed"] * 20, ["rare"] * 2 + ["a"] * 88 + ["b"] * 90 + ["a"] * 20
    samples = [labelling_order(verdicts, tags, Random(seed))[:40] for seed in range(600)]
    for sample in samples:
        counts = Counter((verdicts[index], tags[index]) for index in sample)
        assert abs(counts["failed", "a"] - 10) <= 1
        assert abs(counts["passed", "b"] - 15) <= 1
    assert sum(index < 2 for sample in samples for index in sample) / 1200 == pytest.approx(30 / 180, abs=0.03)
