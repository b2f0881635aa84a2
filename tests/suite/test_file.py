import re
from pathlib import Path

import jsonschema_rs
import pytest
import yaml
from commandline import evaltap, write
from echo_suites import prompt_suite

from evaltap import run_suite
from evaltap.core.errors import InputError
from evaltap.suite.file import suite_json_schema

ROOT = Path(__file__).parents[2]
SOUND = """\
target:
  python: app.py:app
cases:
  - {q: a, expected: a}
checks:
  - equals
"""


def problems(text):
    write({"suite.yaml": text, "app.py": "def app(q):\n    open('called', 'w').close()\n    return q"})
    with pytest.raises(InputError) as refusal:
        run_suite("suite.yaml")
    assert not Path("called").exists()
    return refusal.value.problems


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        (SOUND + "repeat: 2", 7, "Did you mean `repeats`?"),
        (SOUND + "repeats: 0", 7, ">= 1"),
        (SOUND + "repeats: true", 7, "whole number"),
        (SOUND + "concurrency: 100000", 7, "<= 1024"),
        (SOUND + "timeout: soon", 7, "a number"),
        (SOUND + "timeout: .nan", 7, "timeout"),
        (SOUND + "gate:\n  min_pass_rate: 90", 8, "<= 1"),
        (SOUND + "gate:\n  tags: {hard: 1}", 8, "no case has"),
        (SOUND + "gate:\n  checks: {equal: 1}", 8, "Did you mean `equals`?"),
        (SOUND + "variants:\n  idle: {}", 8, "changes nothing"),
        (SOUND + "variants:\n  terse:\n    sytem: x", 9, "Did you mean `system`?"),
        (SOUND + "evidence: app.py:facts", 7, "has no `facts`"),
        (SOUND + "model: {name: openai/x}", 7, "only with `prompt`"),
        (SOUND + "checks: []", 7, "checks"),
        (SOUND + "  - contians: a", 7, "Did you mean `contains`?"),
        (SOUND + "  - contains: '{{ genre }}'", 7, "genre"),
        (SOUND + "  - regex: '('", 7, "not valid"),
        (SOUND + "\t- equals", 7, ""),
        (SOUND.replace("app.py:app", "gone.py:app"), 2, "no file `gone.py`"),
        (SOUND.replace("python:", "pyton:"), 2, "Did you mean `python`?"),
        (SOUND.replace("{q: a", "{q: a, expected: a}\n  - {question: a"), 1, "takes `q`"),
        (SOUND.replace("- {q: a, expected: a}", "- {id: 1, q: a}\n  - {id: 1, q: b}"), 5, "id"),
        (SOUND.replace("\n  - {q: a, expected: a}", " 5"), 3, "a file's name"),
        (SOUND.replace("\n  - equals", " []"), 5, "no checks"),
        (SOUND.replace("\n  - equals", " equals"), 5, "a list"),
        ("cases: [{q: a}]\nchecks: [json]", 1, "`target` is missing"),
        ("target: {python: 'app.py:app'}\nchecks: [json]", 1, "`cases` is missing"),
        ("- a list", 1, "A suite is a mapping"),
    ],
)
def test_a_mistake_has_its_line_and_a_fix(text, line, words):
    [problem] = problems(text)
    assert re.match(rf"suite\.yaml:{line}\b", problem.place), problem
    assert words in str(problem)
    assert problem.fix, problem


def test_every_mistake_is_reported_at_once_with_exit_2_and_no_call(server):
    text = f"""
        target:
          prompt: {{user: "{{{{ q }}}}"}}
          model: {{name: llama, url: "{server.url}"}}
        cases: 5
        checks: [equal]
        repeats: many
        gates: {{}}
    """
    write({"suite.yaml": text})
    done = evaltap("run")
    assert (done.code, server.requests) == (2, [])
    assert re.findall(r"suite\.yaml:(\d+)", done.stderr) == ["3", "4", "5", "6", "7"]


def test_what_the_cases_lack_for_checks_and_prompt_is_reported_together(server):
    with pytest.raises(InputError, match=r"(?s)(?=.*tone)(?=.*genre)"):
        run_suite(prompt_suite(server, system="{{ tone }}", checks=[{"contains": "{{ genre }}"}]))


def test_paths_are_relative_to_the_suite_and_its_folder_names_it():
    write({"films/suite.yaml": SOUND, "films/app.py": "def app(q):\n    return q"})
    results = run_suite("films")
    assert (results.run.suite, results.exit_code) == ("films", 0)


def test_the_schema_accepts_every_example():
    validator = jsonschema_rs.validator_for(evaltap("schema").json)
    documents = {path: yaml.safe_load(path.read_text()) for path in (ROOT / "examples").rglob("*.yaml")}
    suites = {path: each for path, each in documents.items() if isinstance(each, dict) and "target" in each}
    assert len(suites) > 5
    assert {path: [e.message for e in validator.iter_errors(s)] for path, s in suites.items()} == {
        p: [] for p in suites
    }


@pytest.mark.parametrize(
    "typo",
    ["repeat: 2", "repeats: 0", "gate: {min_rate: 1}", "variants: {a: {sytem: x}}", "  - contians: a", "  - jsn"],
)
def test_the_schema_rejects_typos(typo):
    assert jsonschema_rs.is_valid(suite_json_schema(), yaml.safe_load(SOUND))
    assert not jsonschema_rs.is_valid(suite_json_schema(), yaml.safe_load(SOUND + typo))
