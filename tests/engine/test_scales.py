import pytest
from commandline import evaltap, write
from echo_suites import app_suite, counts, echo_cases

from evaltap import checks, compare_runs, evaluate


def run(marks, **options):
    check = checks.python(lambda inputs: marks[int(inputs["q"][1:])], name="stars", **options)
    return evaluate(lambda q: q, echo_cases(len(marks)), [checks.equals(), check])


def test_the_worst_of_five_is_no_pass_anywhere():
    write({"stars.py": "def stars(answer): return {'q0': 1, 'q1': 4, 'q2': 1}[answer]\ndef facts(answer): return 7"})
    keys = {"checks": [{"python": "stars.py:stars"}], "evidence": "stars.py:facts", "gate": {"min_pass_rate": 0.5}}
    done = evaltap("run", app_suite("def app(q): return q", **keys), "--json")
    assert (done.code, done.json["passed"], done.json["checks"]["stars"]["passed"]) == (3, 0, 0)
    rows = evaltap("export", "latest", "--format", "jsonl").rows
    assert [row["scores"]["stars"]["status"] for row in rows] == ["error", "measured", "error"]
    assert [row["evidence"] for row in rows] == [7, 7, 7]
    assert "give the check a `threshold`" in evaltap("show", "latest").text
    assert evaltap("baseline", "--name", "main").code == 2


def test_it_is_no_gain_in_a_comparison():
    marks = [0] * 30
    check = checks.python(lambda inputs: marks[int(inputs["q"][1:])], name="stars")
    before = evaluate(lambda q: q, echo_cases(30), [check])
    marks[:] = [1] * 29 + [5]
    comparison = compare_runs(before, evaluate(lambda q: q, echo_cases(30), [check]))
    assert (comparison.verdict, comparison.fixed) == ("inconclusive", [])


def test_one_stray_number_does_not_hide_failures():
    results = run([0, 0.5, -1])
    assert (counts(results), results.gate.verdict) == ((1, 0, 2), "no verdict")


@pytest.mark.parametrize(
    ("marks", "options", "expected"),
    [([1, 4, 5], {"threshold": 4}, (2, 1, 0)), ([2, 4, 5], {}, (3, 0, 0)), ([1, 0.5, 0], {}, (1, 2, 0))],
)
def test_a_score_on_one_scale_is_left_alone(marks, options, expected):
    assert counts(run(marks, **options)) == expected
