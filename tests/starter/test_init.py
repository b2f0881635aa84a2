import json
import re
from pathlib import Path

import jsonschema_rs
import pytest
import yaml
from commandline import evaltap, write

from evaltap import InputError, run_suite
from evaltap.starter.init import init


def test_the_stand_in_runs_at_once_and_its_check_can_fail():
    done = evaltap("init")
    assert done.code == 0 and "evaltap run" in done.stdout, done
    steps = re.findall(r"(?m)^  evaltap (.+?) +#", done.stdout)
    assert [evaltap(*step.split()).code for step in steps] == [0] * 4
    assert run_suite("suite.yaml").summary.passed == 4

    write({"app.py": "def route(message): return 'billing'"})
    assert run_suite("suite.yaml").summary.passed == 2


def test_the_suite_fits_its_schema_even_with_every_hint_switched_on():
    init(Path())
    text = Path("suite.yaml").read_text()
    schema = json.loads(Path(re.match(r"# yaml-language-server: \$schema=(.+)", text)[1]).read_text())
    suite = yaml.safe_load(re.sub(r"(?m)^( *)# (?=- |repeats|gate|variants|  terse)", r"\1", text))
    assert len(suite["checks"]) == 4 and suite["variants"]
    jsonschema_rs.validate(schema, suite)


@pytest.mark.parametrize(
    ("source", "received"),
    [
        (
            "def app(genre, count: int, tone='dry'): return [genre, count, tone]",
            ["REPLACE with a real genre", 1, "dry"],
        ),
        ("async def app(*, 질문: str): return 질문", "REPLACE with a real 질문"),
        ("def app(row): return [row['a'], row.get('b')]", ["REPLACE with a real a", "REPLACE with a real b"]),
        ("def app(id, group: bool, names: list[str]): return [id, group, names]", ["REPLACE with a real id", True, []]),
        ("def app(check): return check", "REPLACE with a real check"),
        ("def app(question='Why?'): return question", "REPLACE with a real question"),
        ("app = lambda inputs: inputs", {"input": "REPLACE with a real input"}),
    ],
)
def test_the_columns_match_the_function_and_the_placeholder_does_not_pass(source, received):
    write({"agent.py": f"open('imported', 'w').close()\n{source}"})
    init(Path(), "agent.py:app")
    assert not Path("imported").exists()

    results = run_suite("suite.yaml")
    assert [(row["id"], row["output"]) for row in results.rows()] == [("first-case", received)]
    assert results.summary.passed == 0


def test_a_prompt_suite(server, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", server.url)
    server.script = lambda request: "Billing"
    assert init(Path(), model="ollama/qwen2.5:7b") == ["suite.yaml", "cases.csv", "suite.schema.json"]
    assert run_suite("suite.yaml").summary.passed == 2
    assert server.requests[0].body["model"] == "qwen2.5:7b"
    assert "My parcel has not arrived." in [request.user for request in server.requests]


@pytest.mark.parametrize("name", ["suite.yaml", "cases.csv", "app.py", "suite.schema.json"])
def test_nothing_is_written_if_one_file_is_in_the_way(name):
    write({name: "mine"})
    with pytest.raises(InputError, match=f"already has {name}"):
        init(Path())
    assert [(each.name, each.read_text()) for each in Path().iterdir()] == [(name, "mine")]


@pytest.mark.parametrize(
    ("app", "model", "message"),
    [
        ("agent.py", None, "`agent.py:recommend`"),
        ("empty.py", None, "file.py:function"),
        ("agent.py:recomend", None, "Did you mean `recommend`"),
        ("agent.py:main", None, "takes no input"),
        ("missing.py:app", None, "no file"),
        ("broken.py:app", None, "broken.py:2"),
        (None, "qwen2.5", "ollama/qwen2.5"),
        ("agent.py:recommend", "ollama/qwen2.5", "not both"),
    ],
)
def test_mistakes(app, model, message):
    write({"agent.py": "def recommend(question): ...\ndef main(): ...", "broken.py": "x = 1\ndef app(:"})
    write({"empty.py": "def _private(question): ..."})
    with pytest.raises(InputError, match=message):
        init(Path(), app, model)
    assert not Path("suite.yaml").exists()
