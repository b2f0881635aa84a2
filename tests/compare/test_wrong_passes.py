"""Ways in which a run that got worse could slip through the gate."""

import json
import signal
from pathlib import Path
from xml.etree import ElementTree

import pytest
from commandline import evaltap, write
from suites import answers, recorded_run

from evaltap import InputError, checks, compare_runs, evaluate, get_run, run_suite, save_baseline, score_run

# It breaks on one case while the file `broken` exists, and sends itself the signal in `stop` on that call.
APP = """
    import os, pathlib
    calls = []
    def app(q):
        calls.append(q)
        stop = pathlib.Path("stop")
        if stop.exists() and str(len(calls)) == stop.read_text().split()[0]:
            number = int(stop.read_text().split()[1])
            stop.unlink()
            os.kill(os.getpid(), number)
        return "no" if q in ("a3", "c3") and os.path.exists("broken") else "yes"
"""


def app_suites(*names):
    write({"app.py": APP})
    for name in names:
        cases = [{"id": f"{name}{n}", "q": f"{name}{n}", "expected": "yes"} for n in range(5)]
        write(
            {f"{name}.yaml": {"name": name, "target": {"python": "app.py:app"}, "cases": cases, "checks": ["equals"]}}
        )
    return [f"{name}.yaml" for name in names]


def stop_on_call(call, number):
    write({"stop": f"{call} {int(number)}"})


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_run_stopped_during_its_fresh_samples_is_not_resumed_against_itself(number):
    [suite] = app_suites("a")
    assert evaltap("run", suite).code == 0
    write({"broken": ""})
    stop_on_call(8, number)
    assert evaltap("run", suite, "--against", "latest").code != 0
    assert get_run().exit_code == 3
    done = evaltap("run", suite, "--against", "latest", "--resume", "--json")
    assert (done.code, done.json["comparison"]["rechecked"]["confirmed"]) == (1, ["a3"])


def test_a_run_is_never_its_own_baseline():
    def is_yes(answer):
        return answer == "yes"

    def run(**options):
        return evaluate(lambda q: Path("said").read_text(), [{"q": 1}], [is_yes], **options)

    write({"said": "yes"})
    run()
    write({"said": "no"})
    worse = run()
    assert run(resume=True, against="latest").exit_code == 1
    with pytest.raises(InputError, match="its own baseline"):
        run(resume=True, against=worse)
    recorded_run(answers(5)), recorded_run(answers(5, {1}))
    assert [score_run(against="latest").exit_code for _ in range(2)] == [1, 1]


def test_a_stopped_command_reports_the_suites_that_ended_and_resumes_into_those_that_never_began():
    suites = app_suites("b", "d", "c")
    evaltap("run", *suites)
    save_baseline(*(run["run"] for run in evaltap("list", "--json").json), out="base.json")
    write({"broken": ""})
    stop_on_call(7, signal.SIGINT)
    done = evaltap("run", *suites, "--against", "base.json", "--json", "--junit", "out.xml")
    assert (done.code, [each["gate"]["verdict"] for each in done.json["suites"]]) == (3, ["passed", "no verdict"])
    assert "Not started: c." in done.stderr and len(ElementTree.parse("out.xml").getroot()) == 2
    done = evaltap("run", *suites, "--against", "base.json", "--json", "--resume")
    assert (done.code, [each["gate"]["verdict"] for each in done.json["suites"]]) == (1, ["passed", "passed", "failed"])


@pytest.mark.parametrize("name", ["equals", "python"])
def test_a_renamed_check_is_the_same_check(name):
    write({"code.py": "def is_yes(answer):\n    return answer == 'yes'\n"})
    check = {"equals": "yes"} if name == "equals" else {"python": "code.py:is_yes"}
    base = recorded_run(answers(10), [check, {"regex": "."}])
    new = recorded_run(answers(10, {2}), [{**check, "name": "right"}, {"regex": "."}], settings={"against": base})
    assert (new.exit_code, new.comparison.broke, new.comparison.checks["right"].after) == (1, ["c2"], 0.9)


@pytest.mark.parametrize(
    ("row", "suite_checks", "code"),
    [
        ({"said": "no"}, [{"contains": "ye"}], 3),
        ({"said": "no"}, [{"starts_with": "y"}], 3),
        ({"said": "no", "q": "reworded"}, [{"contains": "y"}], 3),
        ({"said": "no", "metadata": {"by": "x"}}, [{"contains": "y"}], 3),
        ({"said": "yes", "q": "reworded"}, [{"contains": "ye"}], 0),
        ({"said": "yes"}, [{"contains": "y"}, {"starts_with": "z"}], 0),
    ],
)
def test_an_edit_cannot_hide_a_case_that_stopped_passing(row, suite_checks, code):
    base = recorded_run(answers(10), [{"regex": "."}, {"contains": "y"}])
    new = recorded_run({**answers(10), "c2": row}, [{"regex": "."}, *suite_checks], settings={"against": base})
    assert (new.exit_code, new.comparison.broke) == (code, [])
    assert new.comparison.unshared.stopped_passing == ["c2"] * bool(code)


@pytest.mark.parametrize(("allowed", "code"), [(0, 3), (1, 0)])
def test_nor_can_an_edit_to_a_cases_own_checks(allowed, code):
    def run(said, wanted, **keys):
        own = {"a": ("x", "x"), "b": (said, wanted)}
        return recorded_run({id: {"said": s, "checks": [{"contains": w}]} for id, (s, w) in own.items()}, [], **keys)

    new = run("no", "ye", gate={"allow_broken": allowed}, settings={"against": run("yes", "y")})
    assert new.exit_code == code


def test_runs_are_not_better_or_the_same_on_the_cases_that_a_broken_check_left():
    def fragile(answer):
        return 1 / len(answer) < 0.4

    data = [{"q": number} for number in range(20)]
    base = evaluate(lambda q: "no" if q < 8 else "yes", data, [fragile])
    comparison = compare_runs(base, evaluate(lambda q: "yes" if q < 8 else "", data, [fragile]))
    assert (len(comparison.fixed), comparison.verdict, comparison.exit_code) == (8, "inconclusive", 3)


@pytest.mark.parametrize(
    "damage",
    [lambda run: run["cases"][1].update(samples=[]), lambda run: run["grades"][0]["scores"][0].__setitem__(2, "pass")],
)
def test_a_baseline_file_that_lost_a_verdict_is_refused(damage):
    save_baseline(recorded_run(answers(3)), out="base.json")
    document = json.loads(Path("base.json").read_text())
    damage(document["runs"][0])
    write({"base.json": document})
    with pytest.raises(InputError, match="baseline"):
        run_suite("suite.yaml", against="base.json")


def test_a_baseline_file_needs_no_ending_and_keeps_no_summary_reason():
    def overall(outputs):
        return {"score": 1, "comment": f"saw {outputs}"}

    def run(said, **options):
        data = [{"q": 1, "expected": "private"}]
        return evaluate(lambda q: said, data, [checks.equals], summary_evaluators=[overall], **options)

    save_baseline(run("private"), out="kept")
    assert ("private" in Path("kept").read_text(), run("no", against="kept").exit_code) == (False, 1)
