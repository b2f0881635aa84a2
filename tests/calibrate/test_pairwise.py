"""The labels written here are invented. LLMBar's are its authors'."""

import json

import pytest
from commandline import evaltap, write

from evaltap import InputError, calibrate_pairwise


def verdicts(*rows):
    names = "first", "swapped", "base_length", "new_length"
    return [{"id": f"c{number}", **dict(zip(names, row, strict=False))} for number, row in enumerate(rows)]


def labels(*winners):
    return [{"id": f"c{number}", "label": winner} for number, winner in enumerate(winners)]


def test_llmbar_is_reproduced(reference_data):
    folder = reference_data / "llmbar"
    items, judgments = (
        list(map(json.loads, (folder / name).read_bytes().splitlines())) for name in ("items.jsonl", "judgments.jsonl")
    )
    expected, winners = json.loads((folder / "expected.json").read_text()), {1: "base", 2: "new", None: None}
    assert len(expected) == 40
    for name, published in expected.items():
        subset, judge = name.split("/", 1)
        gold = {item["id"]: item["human_label"] for item in items if item["subset"] == subset}
        rows = [
            {"id": each["id"], "first": winners[each["winner_original"]], "swapped": winners[each["winner_swapped"]]}
            for each in judgments
            if each["judge"] == judge and each["id"] in gold
        ]
        write({"verdicts.jsonl": rows, "labels.jsonl": [{"id": id, "label": label} for id, label in gold.items()]})
        found = calibrate_pairwise("verdicts.jsonl", "labels.jsonl")
        del published["published"]
        assert published == pytest.approx(
            {
                "n": found.pairs,
                "correct_original": found.first.accuracy.count,
                "correct_swapped": found.swapped.accuracy.count,
                "correct_both": found.right_in_both.count,
                "orders_agree": found.order_agreement_with_unreadable.count,
                "accuracy_mean": found.overall.accuracy.value,
                "unparsed": found.unreadable,
                "kappa_original": found.first.kappa.value,
                "kappa_swapped": found.swapped.kappa.value,
            },
            abs=1e-9,
        ), name


def test_a_judge_that_always_picks_the_first_shown():
    found = calibrate_pairwise(verdicts(*[("base", "new")] * 6), labels("base", "new", 1, 2.0, "A", "ｂ"))
    assert (found.position_bias.value, found.order_agreement.value, found.overall.accuracy.value) == (1, 0, 0.5)
    assert found.confusion["tie"] == {"base": 3, "new": 3, "tie": 0}


def test_length_bias_is_not_mistaken_for_longer_being_better():
    truth = labels(*["new"] * 16, *["base"] * 4)
    fair = calibrate_pairwise(verdicts(*[(row["label"], row["label"], 10, 99) for row in truth]), truth)
    biased = calibrate_pairwise(verdicts(*[("new", "new", 10, 99)] * 20), truth)
    assert (fair.length_bias.value, biased.length_bias.value) == (0, 1)
    assert biased.length_bias.interval[0] > 0


def test_unreadable_verdicts_are_never_right_and_never_agree():
    found = calibrate_pairwise(verdicts((None, None), ("tie", None), ("tie", "tie")), labels("tie", "tie", "무승부"))
    assert (found.unreadable, found.combined.accuracy.count, found.order_agreement.count) == (3, 1, 1)


def test_what_has_no_partner_is_counted_and_left_out():
    rows = verdicts(("new", "new"), ("tie", "tie"), ("new", "new"), ("new", "new"))
    rows[1]["judged"] = False
    given = [*labels("new", "tie", "", "new", "new"), {"id": "c3", "label": "base", "by": "other"}]
    found = calibrate_pairwise(rows, given)
    assert (found.pairs, found.unlabelled, found.unjudged, found.undecided) == (1, 1, 2, 1)


@pytest.mark.parametrize(
    ("rows", "given", "message"),
    [
        (verdicts(("new",)), labels("new"), "no `swapped`"),
        (verdicts(("new", "left")), labels("new"), "`left` is not understood"),
        (verdicts(("new", "new")) * 2, labels("new"), "earlier row"),
        (verdicts(("new", "new")), labels("new") + labels("base"), "another label"),
        (verdicts(("new", "new")), labels("0"), "`0` is not understood"),
        (verdicts(("new", "new", "long", 3)), labels("new"), "must be a number"),
        (verdicts(("new", "new")), labels("", "new"), "No judged pair has a label"),
    ],
)
def test_bad_rows(rows, given, message):
    with pytest.raises(InputError, match=message):
        calibrate_pairwise(rows, given)


def test_the_command():
    write({"v.jsonl": verdicts(("new", "new", 1, 2), ("new", None, 1, 2)), "l.csv": "ID;Label\nc0;B\nc1;A\n"})
    arguments = "calibrate", "--pairwise", "v.jsonl", "--labels", "l.csv"
    assert evaltap(*arguments, "--json").json["overall"]["accuracy"]["value"] == 0.5
    assert "Unreadable verdicts, which count as wrong: 1." in evaltap(*arguments).text
