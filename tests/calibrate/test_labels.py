"""Every label here is invented."""

import csv
import json
import unicodedata
from itertools import pairwise
from pathlib import Path

import pytest
from commandline import evaltap, write
from openpyxl import Workbook
from suites import answers, recorded_run

from evaltap import InputError, calibrate_check, evaluate, import_labels, sample_for_labels, score_run
from evaltap.calibrate.outputs import output_id
from evaltap.core.trace import ToolCall, Trace
from evaltap.store import Store


def stored(check="equals"):
    with Store() as store:
        return store.labels.of(check)


def sheet(name):
    with Path(name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_the_sample_is_stratified_seeded_and_blind():
    outputs = {f"c{n}": {"said": "no" if n < 40 else "yes", "tags": ["ko" if n % 4 else "en"]} for n in range(400)}
    run = recorded_run(outputs)
    for name, seed in ("a.csv", 0), ("b.csv", 0), ("c.csv", 1):
        sample_for_labels(run, out=name, size=80, seed=seed)
    rows = sheet("a.csv")
    assert rows == sheet("b.csv") != sheet("c.csv")
    assert list(rows[0]) == ["id", "inputs", "expected", "output", "label", "note", "output_id"]
    failing = [place for place, row in enumerate(rows) if row["output"] == "no"]
    assert (len(rows), len(failing)) == (80, 20)
    assert sum(int(row["id"][1:]) % 4 == 0 for row in rows) == 20
    assert max(after - before for before, after in pairwise(failing)) > 7


def test_the_sheet_is_safe_in_excel_and_is_never_overwritten():
    run = recorded_run({"a": "=1+1", "b": "😀" * 20_000, "c": "부산"})
    sample_for_labels(run, out="s.csv")
    shown = {row["id"]: row["output"] for row in sheet("s.csv")}
    assert (shown["a"], shown["c"]) == ("'=1+1", "부산")
    assert len(shown["b"].encode("utf-16-le")) // 2 < 32_767
    assert Path("s.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    with pytest.raises(InputError, match="may hold labels"):
        sample_for_labels(run, out="s.csv")


def test_a_larger_sample_leaves_out_what_is_labelled():
    run = recorded_run(answers(200, failing=range(50)))
    sample_for_labels(run, out="first.csv", size=30)
    import_labels(run, [row | {"label": "pass"} for row in sheet("first.csv")], by="A")
    assert sample_for_labels(run, out="more.csv", size=50, by="A").rows == 20
    import_labels(run, [row | {"label": "pass"} for row in sheet("more.csv")], by="A")
    found = calibrate_check(run)
    assert (found.selection, found.labels.total, found.undecided, found.outside_sample) == ("sample", 50, 0, 0)


@pytest.mark.parametrize(
    "spellings",
    [
        ("PASS", " Fail. "),
        ("O", "X"),
        ("Ｏ", "×"),
        ("통과", "실패"),
        (unicodedata.normalize("NFD", "합격"), "불합격"),
        ("ㅇ", "ㄴ"),
        ("✔️", "❌"),
        (True, False),
        (1.0, "0"),
        ("1E+00", "0점"),
        ("예\u200b", "아니요"),
    ],
)
def test_spellings(spellings):
    run = recorded_run(answers(3, failing=[1]))
    rows = [{"id": f"c{n}", "label": label} for n, label in enumerate([*spellings, " "])]
    assert import_labels(run, rows, by="A").blank == 1
    assert calibrate_check(run).confusion == {
        "passed": {"passed": 1, "failed": 0},
        "failed": {"passed": 0, "failed": 1},
    }


def test_files_as_people_save_them():
    run = recorded_run({"가": "yes", "7": "no"})
    Path("l.csv").write_bytes("검수 결과\r\n\r\nID;판정;평가자\r\n가;통과;갑\r\n7;실패;갑\r\n".encode("cp949"))
    book = Workbook()
    for row in ["id", "My Score"], ["가", "4,5"], [7, 2]:
        book.active.append(row)
    book.save("l.xlsx")
    import_labels(run, "l.csv", kind="person")
    import_labels(run, "l.xlsx", by="B", column="my score", pass_mark=4)
    assert {(each.by, each.kind, each.passed, each.value) for each in stored()} == {
        ("갑", "person", True, None),
        ("갑", "person", False, None),
        ("B", "unknown", True, 4.5),
        ("B", "unknown", False, 2),
    }


def test_importing_twice_changes_nothing_and_a_correction_replaces():
    run, rows = recorded_run(answers(2)), [{"id": "c0", "label": "pass"}, {"id": "c1", "label": "pass"}]
    assert import_labels(run, rows, by="A").added == 2
    before, again = stored(), import_labels(run, rows, by="A")
    assert (again.added, again.changed, again.unchanged, stored()) == (0, 0, 2, before)
    assert import_labels(run, [{"id": "c1", "label": "fail"}], by="A").changed == 1
    assert sorted(each.passed for each in stored()) == [False, True]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("c1,maybe,", "l.csv:3: `maybe` is not understood"),
        ("c1,4,", "l.csv:3: `4` is a number on a scale"),
        ("c9,pass,", "l.csv:3: `equals` graded no case `c9`"),
        ("c0,pass,", "l.csv:3: A gave this output another label"),
        ("c1,pass,an older answer", "l.csv:3: This is not the output"),
        (",pass,yes", "l.csv:3: This row fits 2 different outputs"),
        (",pass,", "l.csv:3: Nothing says which output"),
        ("c1,0,", "could mean the letter O"),
    ],
)
def test_a_bad_file_imports_nothing(line, message):
    run = recorded_run(answers(2))
    write({"l.csv": f"id,label,output\nc0,X,\n{line}\n"})
    with pytest.raises(InputError, match=message):
        import_labels(run, "l.csv", by="A")
    assert stored() == []


def test_a_file_needs_a_label_column_and_a_labeller():
    run = recorded_run(answers(1))
    with pytest.raises(InputError, match=r"no column `label`.*--column: id, mine"):
        import_labels(run, [{"id": "c0", "mine": "pass"}], by="A")
    with pytest.raises(InputError, match="Both `grade` and `rating`"):
        import_labels(run, [{"id": "c0", "grade": "pass", "rating": "fail"}], by="A")
    with pytest.raises(InputError, match="who or what"):
        import_labels(run, [{"id": "c0", "label": "pass"}])


def test_a_row_that_says_model_never_counts_as_a_person():
    rows = [{"id": "c0", "label": "pass", "kind": "LLM"}, {"id": "c1", "label": "pass", "kind": "refund"}]
    import_labels(recorded_run(answers(2)), rows, by="A", kind="person")
    assert sorted(each.kind for each in stored()) == ["model", "person"]


def test_a_label_follows_its_output_and_no_other():
    first = recorded_run({"a": "yes", "b": "no", "c": "=1  +\n1"})
    rows = [{"id": "a", "label": "pass"}, {"id": "b", "label": "pass"}, {"output": "'=1 + 1", "label": "fail"}]
    import_labels(first, rows, by="A")
    assert calibrate_check(score_run(first)).labels.total == 3
    later = recorded_run({"a": "yes", "b": "No", "c": {"said": "=1  +\n1", "expected": "2"}})
    assert calibrate_check(later).labels.total == 1
    sample_for_labels(first, out="s.csv")
    with pytest.raises(InputError, match="the run that it was drawn from"):
        import_labels(later, [row | {"label": "pass"} for row in sheet("s.csv")], by="A")


def test_the_same_words_after_other_actions_are_another_output():
    assert output_id("case", Trace("완료")) != output_id("case", Trace("완료", tool_calls=[ToolCall("refund", {})]))


def test_repeats_that_differ_must_be_told_apart():
    said = iter("ab")

    def fine(answer):
        return True

    data = [{"id": "varies", "q": 1}, {"id": "steady", "q": 2}]
    run = evaluate(lambda q: next(said) if q == 1 else "c", data=data, evaluators=[fine], num_repetitions=2)
    with pytest.raises(InputError, match="Add its `repeat`"):
        import_labels(run, [{"id": "varies", "label": "pass"}], by="A")
    import_labels(run, [{"id": "varies", "repeat": 1, "label": "fail"}, {"id": "steady", "label": "pass"}], by="A")
    found = calibrate_check(run)
    assert (found.labels.total, found.confusion["passed"]) == (2, {"passed": 2, "failed": 1})
    assert sample_for_labels(run, out="s.csv").rows == 3


def test_the_commands():
    recorded_run(answers(60, failing=range(20)), ["equals", {"contains": "e"}])
    unclear = evaltap("label", "--sample", 20, "--out", "s.jsonl")
    assert (unclear.code, "Use one of: contains, equals" in unclear.text) == (2, True)
    assert "Wrote 20 of 60" in evaltap("label", "--check", "equals", "--sample", 20, "--out", "s.jsonl").text
    rows = map(json.loads, Path("s.jsonl").read_text().splitlines())
    write({"s.jsonl": [row | {"label": row["output"]} for row in rows]})
    imported = evaltap("label", "--check", "equals", "--from", "s.jsonl", "--by", "big", "--kind", "model", "--json")
    assert (imported.json["added"], imported.json["labellers"]) == (20, {"big": "model"})
    assert "20 labels by models. They are a stratified sample" in evaltap("calibrate", "--check", "equals").text
    other = evaltap("calibrate", "latest", "--check", "contains", "--labels", "s.jsonl", "--json").json
    assert other["corrected_pass_rate"]["value"] == pytest.approx(2 / 3)
    assert stored("contains") == []
