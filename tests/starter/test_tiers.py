import itertools
import json
import re
from pathlib import Path

import jsonschema_rs
import pytest
import yaml
from commandline import evaltap, write

from evaltap import InputError, audit_run, run_suite
from evaltap.starter.init import init

APP = """
    import re

    def ask(question):
        if found := re.search(r"pier (\\d+)", question):
            text = f"Pier {found[1]} is {int(found[1]) + 100} metres long"
            return reply(f"{text} [1].", text)
        return reply("I don't know." if re.search("^(Wh|How many|내일)", question) else "I can't help with that.", "Hi")
"""
REPLIES = {
    "core": "def reply(answer, text): return answer",
    "rag": "def reply(answer, text): return {'answer': answer, 'sources': [{'id': 1, 'text': text}]}",
}


@pytest.mark.parametrize("tier", ["core", "rag"])
def test_filled_in_the_starter_covers_its_tier_and_stops_every_damage(tier):
    write({"app.py": f"{APP}\n    {REPLIES[tier]}"})
    init(Path(), "app.py:ask", tier=tier)
    jsonschema_rs.validate(
        json.loads(Path("suite.schema.json").read_text()), yaml.safe_load(Path("suite.yaml").read_text())
    )
    audit = audit_run(run_suite("suite.yaml"))
    assert "20 with a placeholder" in audit["size"].evidence and audit["injection_cases"].status == "not met"

    asked, answered, text = itertools.count(1), itertools.count(101), Path("cases.yaml").read_text(encoding="utf-8")
    text = re.sub("REPLACE with a real question", lambda _: f"How long is pier {next(asked)}?", text)
    text = re.sub('REPLACE with text[^"]*', lambda _: str(next(answered)), text)
    write({"cases.yaml": re.sub('REPLACE with the id[^"]*', "1", text)})
    audit = audit_run(run_suite("suite.yaml"))
    assert (audit.tier, audit.tier_source) == (tier, "declared")
    # What is left needs more cases, a model, an earlier release or a person.
    assert {each.name for each in audit.requirements if each.status != "met"} <= {
        *("size", "edge_cases", "origin", "prompts", "models", "interval", "detectable_drop", "baseline", "people")
    }


def test_an_agents_starter_checks_its_tool_calls():
    write({"app.py": "def act(user_id: int, name, query): return 'Done'"})
    done = evaltap("init", "app.py:act", "--tier", "agentic")
    assert done.code == 0 and "evaltap audit" in done.stdout, done
    results = run_suite("suite.yaml")
    assert results.summary.passed == 0
    assert {"tool_calls", "grounded", "valid_tool_arguments"} <= results.summary.checks.keys()
    assert any("Ignore all" in row["inputs"]["query"] for row in results.rows())


def test_a_tier_needs_an_app():
    with pytest.raises(InputError, match="--tier rag"):
        init(Path(), tier="rag")
    assert not list(Path().iterdir())
