"""Recording files, and transcripts that were recorded elsewhere."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from scripted_server import Answer, ScriptedServer

from evaltap import InputError, run_suite

AGENT = """
import os

import requests


def agent(question):
    def ask(messages):
        headers = {"Authorization": f"Bearer {os.environ['MODEL_KEY']}"}
        request = {"model": "m", "messages": messages}
        return requests.post(f"{os.environ['MODEL_URL']}/chat/completions", json=request, headers=headers).json()

    messages = [{"role": "system", "content": "Use the tools. " * 40}, {"role": "user", "content": question}]
    messages.append(message := ask(messages)["choices"][0]["message"])
    messages.append({"role": "tool", "tool_call_id": message["tool_calls"][0]["id"], "content": "맑음"})
    return ask(messages)["choices"][0]["message"]["content"]
"""
SUITE = """
target: {python: "agent.py:agent"}
cases: [{question: 서울, expected: 서울 맑음}, {question: Lima, expected: Lima 맑음}]
checks: [equals]
repeats: 2
recording: replies.jsonl
"""


def evaltap(*arguments, **variables):
    command = [sys.executable, "-m", "evaltap", *arguments]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", env=os.environ | variables)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def recording(monkeypatch):
    """The file of a run whose server and store are gone."""

    def script(request):
        return f"{request.user} {request.tool_results[0]}" if request.tool_results else Answer(tool_calls=[("sky", {})])

    Path("agent.py").write_text(AGENT, encoding="utf-8")
    Path("suite.yaml").write_text(SUITE, encoding="utf-8")
    with ScriptedServer(script) as server:
        monkeypatch.setenv("MODEL_URL", server.url)
        monkeypatch.setenv("MODEL_KEY", "real-0123456789")
        run_suite("suite.yaml").export("replies.jsonl", "recording")
    shutil.rmtree(".evaltap")
    return Path("replies.jsonl")


def test_a_recording_needs_no_store_server_or_key_and_exports_as_it_was(recording):
    elsewhere = {"MODEL_URL": os.environ["MODEL_URL"].replace("127.0.0.1", "localhost"), "MODEL_KEY": "none"}
    summary = json.loads(evaltap("run", "suite.yaml", "--offline", "--json", **elsewhere))
    assert (summary["passed"], summary["calls"]) == (4, {"live": 0, "replayed": 8})

    text = recording.read_text(encoding="utf-8")
    assert text.count("Use the tools. " * 40) == 1 and "real-0123456789" not in text
    again = evaltap("export", "latest", "--format", "recording")
    assert again.replace("localhost", "127.0.0.1").splitlines()[1:] == text.splitlines()[1:]


def test_an_edited_recording_does_not_change_what_a_run_says_was_sent(recording):
    recording.write_text(recording.read_text(encoding="utf-8").replace("Use the", "Skip the"), encoding="utf-8")
    results = run_suite("suite.yaml", offline=True)
    assert next(results.executions()).trace.calls[0].request["messages"][0]["content"].startswith("Use the")


@pytest.mark.parametrize(
    ("damage", "problem"),
    [
        (lambda lines: lines[1:], r"replies.jsonl:1.*not a recording"),
        (lambda lines: [], r"replies.jsonl:1.*not a recording"),
        (lambda lines: [lines[0].replace('"version":1', '"version":2')], "newer evaltap"),
        (lambda lines: [*lines[:3], "<<<<<<< HEAD", *lines[3:]], r"replies.jsonl:4.*damaged"),
        (lambda lines: [lines[0], *lines[2:]], r"replies.jsonl:2.*refers to is missing"),
    ],
)
def test_a_damaged_recording_is_refused_with_its_line(damage, problem, recording):
    recording.write_text("\n".join(damage(recording.read_text(encoding="utf-8").splitlines())), encoding="utf-8")
    with pytest.raises(InputError, match=problem):
        run_suite("suite.yaml", offline=True)


def test_a_transcript_is_a_target_and_its_reused_ids_are_paired_in_order():
    def step(city, result):
        call = {"id": "same", "type": "function", "function": {"name": "sky", "arguments": json.dumps({"city": city})}}
        return [
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "same", "content": result},
        ]

    transcript = [*step("서울", "맑음"), *step("부산", "비"), {"role": "assistant", "content": "부산은 비가 와요."}]
    suite = {"target": {"recorded": "messages"}, "cases": [{"id": "a", "messages": transcript}]}
    checks = [{"contains": "비가"}, {"forbidden_tools": "sky"}]
    Path("suite.yaml").write_text(json.dumps(suite | {"checks": checks}))
    [row] = run_suite("suite.yaml").rows()
    assert [(call["arguments"]["city"], call["result"]) for call in row["tool_calls"]] == [
        ("서울", "맑음"),
        ("부산", "비"),
    ]
    assert [score["status"] for score in row["scores"].values()] == ["passed", "failed"]


def test_tau_bench_gives_its_published_figures(reference_data):
    cases = {
        "file": str(reference_data / "tau_bench_airline" / "gpt-4o-airline.json"),
        "columns": {"id": "task_id", "repeat": "trial", "messages": "traj"},
        "ignore": ["info"],
    }
    suite = {"target": {"recorded": ["messages", "reward"]}, "cases": cases, "checks": [{"python": "tau.py:reward"}]}
    Path("suite.yaml").write_text(json.dumps(suite))
    Path("tau.py").write_text("def reward(outputs):\n    return outputs['reward']\n")
    results = run_suite("suite.yaml")
    assert {k: round(rate, 3) for k, rate in results.summary.pass_hat_k.items()} == {1: 0.42, 2: 0.273, 3: 0.22, 4: 0.2}
    assert sum(len(row["tool_calls"]) for row in results.rows()) == 1164
