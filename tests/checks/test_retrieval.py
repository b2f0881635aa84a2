import json
from collections import defaultdict
from pathlib import Path

import pytest
from commandline import evaltap, write
from grading import grade, passes
from hypothesis import given
from hypothesis import strategies as st

from evaltap import checks
from evaltap.core.errors import InputError
from evaltap.core.trace import ToolCall

MEASURES = ["recall", "precision", "hit", "mrr", "map", "ndcg"]
TREC_NAMES = {"P": "precision", "recall": "recall", "ndcg_cut": "ndcg", "map_cut": "map", "success": "hit"}


def by_topic(file, column, number):
    topics = defaultdict(dict)
    for fields in map(str.split, file.read_text().splitlines()):
        topics[fields[0]][fields[2]] = number(fields[column])
    return topics


@pytest.mark.parametrize("run", ["out.test.aq", "out.test.aqc", "out.test.aql"])
def test_every_topic_matches_trec_eval(reference_data, run):
    folder = reference_data / "trec_eval"
    reference = json.loads((folder / "expected.json").read_text())[run]
    grades, results = by_topic(folder / reference["qrels"], 3, int), by_topic(folder / reference["run"], 4, float)
    shared = {"min_grade": 2 if "-l2" in reference["flags"] else 1}
    specs = {"map": {"map": shared}, "recip_rank": {"mrr": shared}, "ndcg": {"ndcg": shared}}
    for name in reference["values"]["301"]:
        measure, _, k = name.rpartition("_")
        if measure in TREC_NAMES:
            specs[name] = {TREC_NAMES[measure]: {"k": int(k), **shared}}
    suite = {
        "target": {"recorded": "run"},
        "cases": "cases.jsonl",
        "checks": [s | {"name": n} for n, s in specs.items()],
    }
    cases = [{"id": topic, "topic": topic, "run": results[topic], "expected": grades[topic]} for topic in grades]
    write({"suite.yaml": suite, "cases.jsonl": cases})
    done = evaltap("run", "suite.yaml", "--json")
    rows = evaltap("export", "latest", "--format", "jsonl").rows

    assert (len(specs), len(rows)) == (42, 3)
    for row in rows:
        values = {name: float(f"{score['value']:.4f}") for name, score in row["scores"].items()}
        assert values == {name: reference["values"][row["id"]][name] for name in specs}
    means = {name: float(f"{counts['mean']:.4f}") for name, counts in done.json["checks"].items()}
    assert means == {name: reference["values"]["all"][name] for name in specs}


def test_values_worked_by_hand():
    values = [grade({name: 3}, ["x", "a", "b", "c"], {"a": 1, "b": 3, "c": 2, "x": -1}).value for name in MEASURES]
    assert values == pytest.approx([2 / 3, 2 / 3, 1, 1 / 2, (1 / 2 + 2 / 3) / 3, 2.13093 / 4.76186], abs=1e-5)


def test_only_a_full_score_passes_without_a_threshold():
    assert grade("recall", ["a"], ["a", "b"]).reason == 'recall is 0.5000, below 1; it misses "b"'
    assert passes(checks.recall(threshold=0.5), ["a"], ["a", "b"])
    assert not passes(checks.precision(5), ["a"], ["a"])


@given(st.lists(st.integers(0, 5)), st.sets(st.integers(0, 5), min_size=1), st.sampled_from(MEASURES))
def test_a_repeated_id_counts_as_an_irrelevant_one(ranking, relevant, name):
    unique = [f"other {at}" if own in ranking[:at] else own for at, own in enumerate(ranking)]
    value = grade(name, ranking, [*relevant]).value
    assert 0 <= value == grade(name, unique, [*relevant]).value <= 1


@pytest.mark.parametrize(
    "output",
    [
        [7, "b"],
        [7.0, "b"],
        '["7", "b"]',
        "7, b",
        {"b": 0.1, "7": 0.9},
        [["7", 0.9], ["b", 0.1]],
        [{"id": None, "page_content": "…", "metadata": {"doc_id": 7}}, {"id": "b"}],
        {"results": [{"id": 7}, {"id": "b"}], "took": 3},
    ],
)
@pytest.mark.parametrize(
    "expected", [[7], "7", 7, "[7]", "['7']", {"7": 2}, '{"7": 1, "b": 0}', {"ids": [7], "text": "x"}]
)
def test_forms_of_rankings_and_judgments(output, expected):
    assert passes("mrr", output, expected)
    assert grade("precision", output, expected).value == 0.5


def test_ids_that_only_look_alike():
    assert not passes("hit", ["007"], [7])
    assert not passes("hit", ["doc-12"], "doc-1; doc-2")
    assert not passes("hit", "doc-12", ["doc-1"])
    assert passes("hit", {"d1": 0.2}, {"d1": 1})


@pytest.mark.parametrize("name", MEASURES)
def test_nothing_relevant_or_nothing_returned_is_no_pass(name):
    assert {grade(name, output, none).status for output in ([], ["a"]) for none in ([], {"a": 0}, "")} == {"skipped"}
    assert (grade(name, [], ["a"]).status, grade(name, [], ["a"]).value) == ("failed", 0)


def test_a_ranking_elsewhere():
    output = {"answer": "Yes.", "found": [{"key": "b"}, {"key": "a"}]}
    assert grade(checks.mrr(path="found[*].key"), output, ["a"]).value == 0.5
    assert grade(checks.mrr(ranking="output.found[*].key"), output, ["a"]).value == 0.5
    assert grade(checks.mrr(path="found"), output, ["a"]).status == "error"
    calls = [
        ToolCall("weather", {}, result='["a"]'),
        *(ToolCall("search", {}, result=r) for r in ('["x"]', ["y", "a"])),
    ]
    check = checks.mrr(ranking="tools.search")
    assert check.needs_calls
    assert grade(check, "Yes.", ["a"], tool_calls=calls).value == pytest.approx(1 / 3)
    assert not passes(checks.not_(check), "Yes.", ["a"], tool_calls=calls[:1])


@pytest.mark.parametrize("expected", [None, {"a": "high", "b": "low"}, [{"title": "x"}], {"a": 0.5}])
def test_unreadable_judgments_stop_the_run(expected):
    with pytest.raises(InputError):
        grade("recall", ["a"], expected)


def test_cells_of_a_csv_file():
    Path("cases.csv").write_text('q,found,expected\none,"[3, 1]",1\ntwo,12,"1,2"\nthree,a|b,"{""b"": 2}"\nfour,1,[]\n')
    write({"suite.yaml": {"target": {"recorded": "found"}, "cases": "cases.csv", "checks": ["recall"]}})
    done = evaltap("run", "suite.yaml", "--json")
    counts = done.json["checks"]["recall"]
    assert (done.json["passed"], counts["failed"], counts["skipped"]) == (2, 1, 1), done
