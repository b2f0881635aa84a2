import subprocess
import sys
import unicodedata
from datetime import date
from uuid import UUID

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langsmith.schemas import Example

from evaltap.core.case import Case
from evaltap.core.errors import InputError
from evaltap.core.jsondata import content_hash
from evaltap.core.options import NumberText
from evaltap.datasets import read_cases

FOLD = {"columns": {"id": "task", "repeat": "trial"}, "recorded": ["out"]}


def problems(rows, **options):
    with pytest.raises(InputError) as caught:
        read_cases(rows, **options)
    return caught.value.problems


def test_reserved_columns_never_reach_the_inputs():
    row = {"ID": 7, "q": "a", "expected": 0, "metadata": {"k": 1}, "tags": ["t"], "group": 2.0, "split": "dev"}
    assert read_cases([{**row, "checks": "equals"}]) == [
        Case("7", {"q": "a"}, 0, {"k": 1}, ("t",), "2", "dev", ("equals",))
    ]


def test_ids_follow_the_inputs_alone():
    stem = content_hash({"q": "a"}, 10)
    rows = [{"q": "a", "out": "x"}, {"q": "a", "out": "y", "expected": 1}, {"q": "a", "out": None, "id": ""}]
    cases = read_cases(rows, recorded=["out"])
    assert [(case.id, case.recorded) for case in cases] == [
        (stem, ("x",)),
        (f"{stem}-2", ("y",)),
        (f"{stem}-3", (None,)),
    ]


@given(st.lists(st.sampled_from("ab"), min_size=1), st.sampled_from(["", "-2", "-3"]))
def test_ids_are_unique_even_beside_a_given_id_that_looks_made(questions, suffix):
    rows = [*({"q": q} for q in questions), {"id": content_hash({"q": "a"}, 10) + suffix}]
    assert len({case.id for case in read_cases(rows)}) == len(rows)


@pytest.mark.parametrize("key", ["outputs", "reference_outputs"])
def test_langsmith_rows(key):
    row = {"id": "a", "inputs": {"id": 1}, key: {"answer": 2}, "split": ["dev"], "created_at": "2024"}
    assert read_cases([row]) == [Case("a", {"id": 1}, {"answer": 2}, split="dev")]


def test_examples_and_cases():
    example = Example(id=UUID(int=1), dataset_id=UUID(int=2), inputs={"q": 1}, outputs={"a": 2}, metadata={"k": 3})
    mine = Case("", {"q": 2}, tags=("t",))
    first, second = read_cases(iter([example, mine]))
    assert first == Case(str(UUID(int=1)), {"q": 1}, {"a": 2}, {"k": 3})
    assert (second.id, second.tags, mine.id) == (content_hash({"q": 2}, 10), ("t",), "")


def test_original_is_kept_only_for_values_that_json_cannot_hold():
    day = date(2024, 1, 2)
    rich, plain = read_cases([{"day": day, "expected": (1, 2)}, {"v": NumberText("1.10"), "expected": float("nan")}])
    assert (rich.inputs, rich.expected, rich.original) == ({"day": "2024-01-02"}, [1, 2], ({"day": day}, (1, 2)))
    assert (plain.inputs, plain.expected, plain.original) == ({"v": "1.10"}, None, None)


def test_mapping_and_ignoring():
    row = {unicodedata.normalize("NFD", "질문"): "a", "정답 ": "b", "메모": "c", "id": 4}
    [case] = read_cases([row], columns={"question": "질문", "expected": "정답", "user": "id"}, ignore=["메모"])
    assert (case.inputs, case.expected) == ({"question": "a", "user": 4}, "b")


def test_a_path_keeps_the_answer_from_the_app():
    [case] = read_cases([{"q": "a", "info": {"gold": [5], "hint": 5}}], columns={"expected": "info.gold.0"})
    assert (case.inputs, case.expected) == ({"q": "a"}, 5)
    [case] = read_cases([{"inputs": {"q": "a", "gold": 5}}], columns={"expected": "inputs.gold"})
    assert (case.inputs, case.expected) == ({"q": "a"}, 5)


def test_a_recorded_output_is_never_its_own_expectation():
    [case] = read_cases([{"inputs": {"q": "a"}, "outputs": {"answer": 5}}], recorded=["outputs.answer"])
    assert (case.recorded, case.expected) == ((5,), None)
    assert "is both" in problems([{"a": 1}], columns={"expected": "a"}, recorded=["a"])[0].message


def test_a_near_miss_can_be_declared_an_input():
    assert problems([{"check": 1}, {"check": 2}])[0].path == (0, "check")
    assert read_cases([{"check": 1}], columns={"check": "check"})[0].inputs == {"check": 1}


@pytest.mark.parametrize("options", [{"recorded": ["x"]}, {"columns": {"expected": "x"}}, {"ignore": ["x"]}])
def test_a_missing_column_lists_the_others(options):
    assert list(map(str, problems([{"q": 1, "a": 2}] * 3, **options))) == [
        "There is no column `x`. The columns are: q, a."
    ]


def test_problems_in_python_rows_have_paths_and_are_capped():
    found = problems([{"id": 1}, {"id": 1}, {"metadata": 3}, "text"])
    assert [problem.path for problem in found] == [(1, "id"), (2, "metadata"), (3,)]
    found = problems([{"id": 1}, {"id": 1}, {"metadata": 3}, *["text"] * 100])
    assert (len(found), {problem.place for problem in found}) == (21, {""})


def test_a_value_that_contains_itself():
    loop = []
    loop.append(loop)
    assert "contains itself" in problems([{"q": loop}])[0].message


def test_repeats_fold_in_numeric_order():
    rows = [{"task": task, "trial": trial, "out": trial, "q": task} for trial in (10, 2, 9) for task in "ab"]
    assert read_cases(rows, **FOLD) == [Case(task, {"q": task}, recorded=(2, 9, 10)) for task in "ab"]


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ({"task": "a", "trial": 1, "out": 0}, "`a` has 2 of its repeats where other cases have 1"),
        ({"task": "a", "trial": 0, "out": 0}, "Repeat 0 of `a` is also at case 1"),
        ({"task": "a", "trial": 1, "out": 0, "cost": 2}, "in `cost`. List a column that varies under `ignore`"),
        ({"task": "a", "trial": 1}, "This row has no `out`"),
        ({"task": "a", "out": 0}, "This row has no `repeat`"),
    ],
)
def test_repeats_that_do_not_fold(extra, message):
    [problem] = problems([*({"task": task, "trial": 0, "out": 0} for task in "abc"), extra], **FOLD)
    assert message in str(problem)


def test_tau_bench(reference_data):
    cases = read_cases(
        reference_data / "tau_bench_airline" / "gpt-4o-airline.json",
        columns={"id": "task_id", "repeat": "trial", "expected": "info.task.actions"},
        recorded=["traj", "reward"],
    )
    assert [len(case.recorded) for case in cases] == [4] * 50
    assert cases[0].expected[0]["name"] == "book_reservation"
    assert sum(output["reward"] for case in cases for output in case.recorded) == 84


def test_python_rows_load_no_file_reader():
    code = "import sys; from evaltap.datasets import read_cases; read_cases([{'q': 1}]); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"yaml", "csv", "python_calamine", "charset_normalizer"} & set(loaded)
