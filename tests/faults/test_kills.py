import json
import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from random import Random

import pytest
from commandline import PATIENCE_SECONDS, write
from echo_suites import write_suite
from faults import victim
from faults.sizes import KILLS
from scripted_server import Answer

from evaltap import list_runs, run_suite
from evaltap.store import Store

CONCURRENCY = 2
AGENT = """
    import json, urllib.request

    def app(q):
        messages = [dict(role="system", content="Look it up. " * 50), dict(role="user", content=q)]
        while True:
            body = json.dumps(dict(model="agent", messages=messages)).encode()
            request = urllib.request.Request("URL/v1/chat/completions", body, {"Content-Type": "application/json"})
            said = json.load(urllib.request.urlopen(request))["choices"][0]["message"]
            if not said.get("tool_calls"):
                return said["content"] if q != "q4" else 1 / 0
            messages += [said, dict(role="tool", tool_call_id=said["tool_calls"][0]["id"], content="찾음")]
"""


def script(request):
    if request.body is None:  # The sender was killed between the head and the body.
        return Answer(status=400)
    if request.model == "judge":
        return json.dumps({"reason": "판단", "verdict": "fail" if "q1" in request.user else "pass"})
    if len(request.tool_results) < 2:
        return Answer(tool_calls=[("find", {"step": len(request.tool_results)})], input_tokens=400)
    return Answer("wrong" if request.user == "q2" else request.user, input_tokens=400)


def run_victim(phase, nth):
    command = [sys.executable, victim.__file__, phase, str(nth), "run"]
    return subprocess.run(command, capture_output=True, timeout=PATIENCE_SECONDS, check=False).returncode


def outcome():
    """All that is exported and summed up, except times."""
    [results] = list_runs()
    rows = [row | {"seconds": 0, "error": bool(row["error"])} for row in results.rows()]
    summary = results.summary
    calls = summary.calls.live + summary.calls.replayed
    return rows, summary.passed, summary.failed, summary.errors, summary.interval, calls, results.gate


def replies_stored():
    with Store() as store:
        with closing(sqlite3.connect(store.home / "store.db")) as connection:
            assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        return sum(store.upkeep.replies().values())


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_a_run_that_is_killed_anywhere_and_resumed_equals_a_clean_one(server, monkeypatch):
    server.script = script
    judge = {"judge": {"rubric": "It is right.", "model": {"name": "openai/judge", "url": server.url}}}
    write({"app.py": AGENT.replace("URL", server.url)})
    write_suite({"python": "app.py:app"}, 6, checks=["equals", judge], repeats=2, concurrency=CONCURRENCY)
    assert run_victim("none", 0) == 1
    clean, price, steps = outcome(), len(server.requests), json.loads(Path("steps.json").read_text())
    assert (clean[1:4], price) == ((6, 4, 2), 6 * 2 * 3 + 5 * 2)

    random, paid_twice = Random(0), []
    for attempt in range(3 * KILLS):
        monkeypatch.setenv("EVALTAP_HOME", f"store{attempt}")
        server.requests.clear()
        phase = list(victim.PHASES)[len(paid_twice) % len(victim.PHASES)]
        point = phase, random.randint(1, steps[phase])
        if run_victim(*point) != -signal.SIGKILL:
            continue  # Threads make the number of steps vary a little.
        kept, paid = replies_stored(), len(server.requests)
        resumed = run_suite("suite.yaml", resume=True)
        assert (outcome(), resumed.exit_code) == (clean, 1), point
        # The app's calls and the judge's may be in flight together.
        assert 0 <= len(server.requests) - price <= 2 * CONCURRENCY, point
        assert 0 <= paid - kept <= 2 * CONCURRENCY, point
        assert replies_stored() == price, point
        paid_twice.append(len(server.requests) - price)
        if len(paid_twice) == KILLS:
            break
    assert len(paid_twice) == KILLS
    print(f"{KILLS} kills of a run of {price} calls: {sum(paid_twice)} paid twice, at most {max(paid_twice)} a kill")
