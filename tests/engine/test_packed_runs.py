"""Very large runs hold their cases packed. Here a few cases count as very many."""

from datetime import date

import pytest
from commandline import write
from echo_suites import counts
from suites import answers, recorded_run

from evaltap import InputError, checks, compare_runs, evaluate, run_suite, score_run
from evaltap.core import packed
from evaltap.datasets import read_cases


@pytest.fixture(autouse=True)
def packing(monkeypatch):
    monkeypatch.setattr(packed, "_MOST_OBJECTS", 2)
    monkeypatch.setattr(packed, "_BLOCK_BYTES", 200)


def test_a_made_id_keeps_clear_of_one_that_is_given_later():
    [alone] = read_cases([{"q": "같은 질문"}])
    cases = read_cases([{"q": "같은 질문"}, {"q": "같은 질문"}, {"q": "other"}, {"id": alone.id, "q": "last"}])
    assert type(cases) is not list
    assert [cases[at].id for at in (0, 1, 3)] == [f"{alone.id}-2", f"{alone.id}-3", alone.id]


def test_two_cases_on_one_line_cannot_share_an_id():
    write({"cases.json": '[{"id": "a"}, {"id": "b"}, {"id": "c"}, {"id": "a"}]'})
    with pytest.raises(InputError, match=r"The id `a` is also at .*cases.json:1"):
        evaluate(lambda inputs: "", "cases.json", [checks.contains("x")])


def test_objects_reach_the_app_as_they_were_given():
    rows = ({"day": date(2024, 5, n), "expected": str(n)} for n in range(1, 6))
    assert counts(evaluate(lambda day: str(day.day), rows, [checks.equals])) == (5, 0, 0)


def test_a_reordered_file_is_resumed_scored_and_compared_by_case():
    base = recorded_run(answers(40, {3}))
    backwards = dict(reversed(answers(40, {3}).items()))
    assert recorded_run(backwards, settings={"resume": True}).id == base.id
    assert [row["id"] for row in score_run(base).rows() if row["status"] != "passed"] == ["c3"]
    new = recorded_run({"extra": "yes", **dict(reversed(answers(39, {7}).items()))})
    change = compare_runs(base, new)
    assert (change.cases, change.broke, change.fixed) == (39, ["c7"], ["c3"])
    assert (change.unshared.added_cases, change.unshared.missing_cases) == (["extra"], ["c39"])
    write({"suite.jsonl": [{"id": f"c{n}", "q": "edited", "expected": "yes", "said": "yes"} for n in range(40)]})
    with pytest.raises(InputError, match="cases changed"):
        run_suite("suite.yaml", resume=True)


def test_the_report_of_a_run_that_was_scored_again_lists_its_own_failures():
    first = recorded_run({"right": "yes", "wrong": "no", "also_right": "yes"})
    recorded_run({"right": "yes", "wrong": "no", "also_right": "yes"}, [{"equals": "no"}], name="strict")
    table = score_run(first, suite="strict.yaml").report().partition("Status")[2]
    assert ("also_right" in table, "wrong" in table) == (True, False)
