import re
from pathlib import Path

import pytest
from commandline import evaltap, write
from suites import answers, prompt_suite, recorded_run

from evaltap import run_suite

NOISY_APP = """
    import os, subprocess, sys
    print("at import")
    def ask(q):
        print("from Python")
        os.write(1, b"from C")
        subprocess.run([sys.executable, "-c", "print('from a child')"])
        return q
"""


def test_json_is_all_that_standard_output_holds():
    cases = [{"q": "부산", "expected": "부산"}, {"q": "대구", "expected": "부산"}]
    write(
        {"app.py": NOISY_APP, "suite.yaml": {"target": {"python": "app.py:ask"}, "cases": cases, "checks": ["equals"]}}
    )
    done = evaltap("run", "--json", "--junit", "out/junit.xml", "--markdown", "out/report.md")
    fixed = {"cases": 2, "passed": 1, "failed": 1, "errors": 0, "pass_rate": 0.5, "calls": {"live": 0, "replayed": 0}}
    assert (done.code, {key: done.json[key] for key in fixed}) == (1, fixed)
    assert done.json["pass_hat_k"] == done.json["pass_at_k"] == {"1": 0.5}
    assert (
        done.json["checks"]["equals"].items()
        >= {"passed": 1, "failed": 1, "errors": 0, "skipped": 0, "mean": 0.5}.items()
    )
    assert "from a child" in done.stderr
    assert evaltap("show", done.json["run"][:5], "--json").json == done.json == evaltap("report", "--json").json
    assert "대구" in Path("out/junit.xml").read_text() and "대구" in Path("out/report.md").read_text()


def test_looking_at_runs():
    first, second = recorded_run(answers(3)), recorded_run(answers(3, {1}))
    assert [each["run"] for each in evaltap("list", "--json").json] == [second.id, first.id]
    assert "2/3" in evaltap("list").text
    shown = evaltap("show")
    assert (shown.code, set(re.findall(r"\bc\d\b", shown.text))) == (0, {"c1"})
    assert "Expected yes" in evaltap("show", "--case", "c1").text
    assert evaltap("report", first.id, "--out", "report.md").code == 0
    assert "3 of 3 passed" in Path("report.md").read_text()
    assert [row["output"] for row in evaltap("export").rows] == ["yes", "no", "yes"]
    assert evaltap("export", "--format", "csv").stdout.startswith("id,repeat,")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["rnu"], "rnu"),
        (["run", "absent.yaml"], "absent.yaml"),
        (["run", "--ofline"], "--ofline"),
        (["run", "--concurrency", "0"], "concurrency"),
        (["show", "ffff0"], "no run `ffff0`"),
        (["show", "--case", "c9"], "no finished case `c9`"),
        (["report", "--out", "report.pdf"], "no `.pdf` report"),
        (["export", "--format", "recording"], "no model call"),
        (["baseline"], "--name"),
    ],
)
def test_a_wrong_command_exits_with_2(arguments, message):
    recorded_run(answers(2))
    done = evaltap(*arguments)
    assert (done.code, done.stdout, message in done.text, "Traceback" in done.text) == (2, "", True, False), done


def test_prompts_are_listed_with_their_fixed_parts(server):
    run_suite(prompt_suite(server, 4, system="You answer about {{ q }} in one word.", user="{{ q }}"))
    expected = {"role": "system", "owner": "small", "parts": ["You answer about ", None, "in one word."], "cases": 4}
    assert evaltap("prompts", "--json").json == [expected]


def test_expand_writes_cases():
    write({"seeds.jsonl": [{"id": "a", "question": "Which city has the largest port?", "expected": "Busan"}]})
    rows = evaltap("expand", "seeds.jsonl", "--per-seed", "3").rows
    assert [(row["group"], row["expected"]) for row in rows] == [("a", "Busan")] * 3


def test_an_app_that_parses_its_arguments_on_import_does_not_get_ours():
    app = "import argparse\nargparse.ArgumentParser().parse_args()\ndef ask(q):\n    return q\n"
    write(
        {
            "app.py": app,
            "suite.yaml": {"target": {"python": "app.py:ask"}, "cases": [{"q": "a"}], "checks": [{"equals": "a"}]},
        }
    )
    assert evaltap("run", "suite.yaml", "--json").json["passed"] == 1


def test_one_split_runs_alone_and_cannot_stand_for_the_whole_suite():
    whole = recorded_run({"a": {"said": "yes", "split": "Test"}, "b": {"said": "no", "split": "train"}})
    part = evaltap("run", "--split", "test", "--json")
    assert (part.code, part.json["cases"], part.json["suite"]) == (0, 1, "suite (test)")
    assert evaltap("run", "--split", "test", "--against", whole.id).code == 3
    assert evaltap("run", "--against", "latest", "--json").json["comparison"]["base"] == whole.id
    assert "Did you mean `train`" in evaltap("run", "--split", "trian").text
