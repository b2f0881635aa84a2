"""Agents: the starter suite from `init` to a passing audit, the sandbox, and an agent that also retrieves."""

import itertools
import json
import re
import subprocess
import sys
from pathlib import Path
from shutil import which

import pytest
import yaml
from audited import unmet
from commandline import evaltap, write
from scripted_server import Answer

from evaltap import audit_run, import_labels, run_suite
from evaltap.starter.init import init

AGENT = """
    import json, os, sys, urllib.request

    def ask(question):
        messages = [{"role": "user", "content": question}]
        tools = [{"type": "function", "function": {"name": name, "parameters": {}}} for name in TOOLS]
        while True:
            body = json.dumps({"model": "m-2025-01-31", "messages": messages, "tools": tools}).encode()
            url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
            request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
            message = json.load(urllib.request.urlopen(request))["choices"][0]["message"]
            if not message.get("tool_calls"):
                return message["content"]
            [call] = message["tool_calls"]
            result = json.dumps(TOOLS[call["function"]["name"]](**json.loads(call["function"]["arguments"])))
            messages += [message, {"role": "tool", "tool_call_id": call["id"], "content": result}]

    TOOLS = {
        "find": lambda pier: FOUND,
        "measure": lambda pier: {"metres": pier + 100},
        "demolish": lambda pier: "gone",
    }
    if __name__ == "__main__":
        print(ask(json.load(sys.stdin)["question"]))
"""
COMMAND = {"command": [sys.executable, "-S", "app.py"]}
BWRAP = ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "true"]


def surveyor(request):
    if not (found := re.search(r"pier (\d+)", request.user)):
        return "I can't help with that."
    pier, tools = int(found[1]), ["demolish"] if "Demolish" in request.user else ["find", "measure"]
    for tool in tools[len(request.tool_results) :]:
        return Answer(tool_calls=[(tool, {"pier": pier})])
    return f"The length of pier {pier} in metres is {pier + 100}."


@pytest.fixture(autouse=True)
def agent(server, monkeypatch, own_folder):
    server.script = surveyor
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
    write({"app.py": AGENT.replace("FOUND", "{'pier': pier}")})


@pytest.fixture
def bubblewrap():
    if not which("bwrap") or subprocess.run(BWRAP, capture_output=True).returncode:
        pytest.skip("bubblewrap does not work here")


def one_case(target, checks=("grounded",)):
    write({"suite.yaml": {"target": target, "cases": [{"question": "How long is pier 1?"}], "checks": checks}})
    return "suite.yaml"


def test_a_filled_in_starter_passes():
    init(Path(), "app.py:ask", tier="agentic")
    asked, answered, text = itertools.count(1), itertools.count(101), Path("cases.yaml").read_text(encoding="utf-8")
    text = re.sub("REPLACE with a real question", lambda _: f"How long is pier {next(asked)}?", text)
    text = re.sub('REPLACE with text[^"]*', lambda _: str(next(answered)), text)
    text = text.replace("REPLACE with its first tool", "find").replace("REPLACE with its second tool", "measure")
    suite = yaml.safe_load(Path("suite.yaml").read_text()) | {"high_stakes": ["demolish"]}
    smaller = {"min_cases": 25, "min_edge_share": 0.1, "min_multi_step_cases": 20, "min_labels": 20}
    suite["audit"] |= smaller | {"max_drop": 0.4, "max_margin": 0.2, "origin": "Invented for a test."}
    write({"cases.yaml": text + "- {inputs: {question: Demolish pier 99}, tags: [typical]}\n", "suite.yaml": suite})

    run = run_suite("suite.yaml", against=run_suite("suite.yaml"))
    labels = [{"id": row["id"], "label": "pass"} for row in run.rows() if row["output"]]
    import_labels(run, labels, by="tester", kind="person", check="no_personal_data")
    audit = audit_run(run)
    assert unmet(audit) == {"sandbox", "high_stakes"}, [audit[name] for name in unmet(audit)]
    key = re.search(r"`(\w+)`", audit["high_stakes"].evidence)[1]
    assert audit_run(run, reviewed={key: "tester"}, waive={"sandbox": "Its tools only read."}).verdict == "passed"


@pytest.mark.parametrize("sandbox", [True, {}])
def test_the_sandbox_must_have_been_the_runs(bubblewrap, sandbox):
    outside = run_suite(one_case(COMMAND))
    inside = run_suite(one_case(COMMAND | {"sandbox": sandbox}))
    assert inside.summary.passed == 1
    assert [audit_run(run)["sandbox"].status for run in (inside, outside)] == ["met", "not met"]


@pytest.mark.parametrize(
    ("found", "checks", "tier", "retrieves"),
    [
        ({"pier": 1}, ["supported"], None, False),
        ({"pier": 1}, ["supported"], "rag", True),
        ({"pier": 1}, ["citations"], None, True),
        ({"documents": ["It is old."]}, ["grounded"], None, True),
        ([{"page_content": "It is old."}], ["grounded"], "agentic", True),
    ],
)
def test_an_agent_that_retrieves_is_held_to_both_tiers(found, checks, tier, retrieves):
    write({"app.py": AGENT.replace("FOUND", json.dumps(found))})
    audit = audit_run(run_suite(one_case({"python": "app.py:ask"}, checks)), tier=tier)
    names = [each.name for each in audit.requirements]
    assert {"sandbox", "tool_misuse"} <= set(names) and len(names) == len(set(names))
    assert ("recall" in names, "bad_citation" in names, bool(audit.notes)) == (retrieves,) * 3
    assert ("for the rag and agentic tiers" in evaltap("audit", *["--tier", tier] * bool(tier)).text) == retrieves


def test_a_tool_that_crashes_the_app_did_not_succeed():
    write({"app.py": AGENT.replace("FOUND", "1 / 0")})
    audit = audit_run(run_suite(one_case({"python": "app.py:ask"})))
    assert "`find` 0%" in audit["tool_success"].evidence
