"""The checks here return what each case tells them to, and every label is invented."""

import json
from pathlib import Path

import pytest
from msgspec import structs
from scipy import stats
from suites import answers, recorded_run

from evaltap import InputError, calibrate_check, evaluate, get_run, import_labels, sample_for_labels
from evaltap.store import Store


def app(n, says, length):
    if says == "crash":
        raise RuntimeError("down")
    return "가" * length


def judge(inputs):
    if inputs["says"] == "error":
        raise ValueError("unreadable")
    return {"key": "good", "skip": True} if inputs["says"] == "skip" else {"key": "good", "score": inputs["says"]}


def judged(verdicts, lengths=None, group=None):
    data = [
        {"id": str(n), "n": n, "says": says, "length": lengths[n] if lengths else 1, "group": group and n // group}
        for n, says in enumerate(verdicts)
    ]
    return evaluate(app, data=data, evaluators=[judge])


def rows(labels, **more):
    return [{"id": n, "label": label, **more} for n, label in enumerate(labels)]


def drawn(run, size):
    sample_for_labels(run, out="sample.jsonl", size=size)
    return [int(json.loads(line)["id"]) for line in Path("sample.jsonl").read_text().splitlines()]


def width(estimate):
    return estimate.interval[1] - estimate.interval[0]


def test_errors_never_agree_and_crashes_never_pass():
    run = judged([True] * 4 + [False] * 2 + ["error"] * 2 + ["crash"] * 2 + ["skip"])
    found = calibrate_check(run, "judge", labels=rows([1, 1, 1, 0, 0, 0, 0, 1]))
    assert (found.check, found.selection, found.errors, found.disagreements) == ("good", "all", 2, ["3"])
    assert (found.agreement.value, found.agreement_without_errors.value) == (5 / 8, 5 / 6)
    assert found.kappa.value == pytest.approx((5 / 8 - 3 / 8) / (1 - 3 / 8))
    assert (found.wrong_passes.value, found.wrong_fails.value) == (1 / 3, 0)
    assert found.confusion["error"] == {"passed": 1, "failed": 1}
    assert found.pass_rate.value == run.summary.checks["good"].pass_rate == 0.4
    assert found.corrected_pass_rate.value == pytest.approx(0.4)


def test_a_stratified_sample_is_weighted_back_to_the_run():
    """Every failure by the judge is wrong, and failures are a tenth of the run but a quarter of the sample."""
    run = judged([True] * 360 + [False] * 40)
    import_labels(run, [{"id": n, "label": "pass"} for n in drawn(run, 40)], by="A")
    found = calibrate_check(run)
    assert (found.agreement.count, found.agreement.total, found.agreement.value) == (30, 40, pytest.approx(0.9))
    assert (found.pass_rate.value, found.corrected_pass_rate.value) == (0.9, pytest.approx(1))


def test_labels_chosen_some_other_way_give_no_corrected_rate():
    run = judged([True, False] * 100)
    drawn(run, 100)
    picked = rows([1, 0, 0, 0] * 10)
    found = calibrate_check(run, labels=picked)
    assert (found.selection, found.corrected_pass_rate, found.agreement.value) == ("unknown", None, 0.75)
    assert calibrate_check(run, labels=picked, random=True).corrected_pass_rate.value == pytest.approx(0.25)


def test_extra_labels_do_not_bend_a_sample():
    run = judged([True] * 100)
    sample = drawn(run, 30)
    import_labels(run, [{"id": n, "label": n in sample} for n in {*sample, *range(60)}], by="A")
    found = calibrate_check(run)
    assert found.corrected_pass_rate.value == pytest.approx(1)
    assert found.outside_sample == len(found.disagreements) == len(set(range(60)) - set(sample))


def test_stopping_early_is_harmless_but_passing_over_rows_widens_the_interval():
    run = judged([True] * 300)
    sample = drawn(run, 60)
    stopped = calibrate_check(run, labels=[{"id": n, "label": 1} for n in sample[:40]])
    skipped = calibrate_check(run, labels=[{"id": n, "label": 1} for n in sample[20:]])
    assert (stopped.undecided, skipped.undecided) == (0, 20)
    assert stopped.corrected_pass_rate.interval[0] > 0.9
    assert skipped.corrected_pass_rate.interval[0] < 2 / 3


def test_groups_widen_every_interval():
    verdicts, labels = [n % 20 < 10 for n in range(100)], rows([n % 20 < 10 and n >= 20 for n in range(100)])
    apart, grouped = (calibrate_check(judged(verdicts, group=group), labels=labels) for group in (None, 10))
    for name in "agreement", "kappa", "spearman", "corrected_pass_rate":
        assert width(getattr(grouped, name)) > 2 * width(getattr(apart, name)), name


def test_people_outrank_models_and_labellers_are_compared():
    run = judged([True, True, False, False])
    import_labels(run, rows([0, 0, 0, 0], by="m1") + rows([0, 0, 0, 1], by="m2"), kind="model")
    import_labels(run, rows([1]), by="A", kind="person")
    found = calibrate_check(run)
    assert (found.labels.people, found.labels.models, found.undecided, found.disagreements) == (1, 2, 1, ["1"])
    shared = {(pair.first, pair.second): (pair.agreement.count, pair.agreement.total) for pair in found.labellers}
    assert shared == {("A", "m1"): (0, 1), ("A", "m2"): (0, 1), ("m1", "m2"): (3, 4)}


def test_a_check_with_no_pass_mark_gets_one():
    scores = [2 + n % 7 for n in range(70)]
    stars = [min(5, score - 1) - (n % 10 == 0 and score > 6) for n, score in enumerate(scores)]
    found = calibrate_check(judged(scores), labels=rows(stars), pass_mark=4)
    assert (found.agreement, found.kappa, found.pass_rate) == (None, None, None)
    assert (found.threshold.passes, found.threshold.value, found.threshold.agreement.value) == ("at least", 5, 1)
    assert found.spearman.value == pytest.approx(stats.spearmanr(scores, stars).statistic)
    assert found.pearson.value == pytest.approx(stats.pearsonr(scores, stars).statistic)


def test_length_bias_is_not_mistaken_for_longer_being_better():
    lengths, good = list(range(1, 101)), [n >= 50 for n in range(100)]
    noisy = calibrate_check(judged([ok != (n % 5 == 2) for n, ok in enumerate(good)], lengths), labels=rows(good))
    biased = calibrate_check(judged(good, lengths), labels=rows([n % 2 for n in range(100)]))
    assert noisy.length_bias.value == pytest.approx(0, abs=1e-6)
    assert biased.length_bias.interval[0] > 0.7


def test_no_labels():
    with pytest.raises(InputError, match="no labels for `good`"):
        calibrate_check(judged([True]))


def as_judged(text, suite="suite"):
    """A run whose one check counts as a judge."""
    run = recorded_run(answers(12, failing=range(4)), [{"contains": text}], name=suite).run
    with Store() as store:
        store.save(structs.replace(run, judges=run.checks))
    return run.id


def test_a_calibration_lapses_with_the_version_and_the_labels_do_not():
    def standing(run):
        results = get_run(run)
        return results.to_dict()["calibration"][0]["state"], " ".join(results.report().split())

    first = as_judged("yes")
    assert standing(first)[0] == "never"
    import_labels(first, [{"id": f"c{n}", "label": n >= 4} for n in range(12)], by="big", kind="model")
    calibrate_check(first)
    state, text = standing(as_judged("yes"))
    assert state == "calibrated"
    assert "Judge contains: calibrated, kappa 1.00 (0.45 to 1.00) on 12 labels by models." in text
    reworded = as_judged("no")
    assert standing(reworded)[0] == "lapsed"
    assert standing(as_judged("y", suite="other"))[0] == "never"
    calibrate_check(reworded)
    assert "It agrees poorly with them" in standing(reworded)[1]
