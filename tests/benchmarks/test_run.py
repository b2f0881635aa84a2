"""The benchmark works on evaltap's side. No time is asserted."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
WORKLOADS = ["few", "calls", "score", "replay", "help", "scaling", "hook", "proxy", "store", "compare", "ordering"]


def benchmark(*arguments):
    options = ["--installed", "--peers", "--scale=0.001", "--repeats=1", "--out=results.json"]
    command = [sys.executable, BENCHMARKS / "run.py", *options, *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | {"TMPDIR": str(Path.cwd())})


def test_every_workload_runs_and_is_verified(server):
    done = benchmark("--ollama", server.url, "--workloads", *WORKLOADS)

    assert done.returncode == 0, done.stdout + done.stderr
    results = json.loads(Path("results.json").read_text())["workloads"]
    assert sorted(results) == sorted(WORKLOADS)
    assert all(samples for result in results.values() for samples in result["samples"].values())
    assert all(f"### {result['title']}" in done.stdout for result in results.values())
    assert results["calls"]["samples"]["evaltap, prompt"][0]["server"]["calls"] == 2

    sent = [request.body for request in server.requests if request.body["messages"]]
    ordered, plain = sent[:20], sent[20:]
    assert sorted(map(json.dumps, ordered)) == sorted(map(json.dumps, plain))
    assert [request["model"] for request in plain] == ["smollm2:135m", "smollm2:360m"] * 10


@pytest.mark.parametrize(
    ("passed", "calls", "failure"), [(1, 0, "passed: 1, not 2"), (2, 2, "calls at the server: 0, not 2")]
)
def test_a_run_that_skips_its_work_gets_no_time(tmp_path, monkeypatch, passed, calls, failure):
    monkeypatch.syspath_prepend(BENCHMARKS)
    from harness.measuring import Bench, Entry

    bench = Bench(tmp_path, tmp_path, tmp_path, tmp_path, peers=[], scale=1, repeats=1, limit=15, ollama=None)
    command = [sys.executable, "-c", f"print('{json.dumps({'passed': passed})}')"]
    entry = Entry("idle", command, bench.new_folder(), {"passed": 2}, calls)
    with bench.serving():
        bench.race([entry])

    assert (entry.failure, entry.samples) == (failure, [])
