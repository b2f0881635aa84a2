"""A CPU-bound app under the local executor and on Ray, side by side. See docs/scaling.md.

    python benchmarks/scaling.py

Each time is of the whole command, so Ray's includes starting and stopping its cluster.
"""

import argparse
import json
import os
import platform
import subprocess
import sys
import tempfile
import time
from importlib.metadata import version
from pathlib import Path
from statistics import median

APP = """
def app(seed, steps):
    value = seed
    for _ in range(steps):
        value = (value * 1103515245 + 12345) % 2147483648
    return "odd" if value >> 16 & 1 else "even"
"""
EXECUTORS = ("local", "ray")


def evaltap(folder, *arguments):
    command = [sys.executable, "-m", "evaltap", *arguments]
    inherited = {name: value for name, value in os.environ.items() if name not in ("RAY_ADDRESS", "EVALTAP_HOME")}
    done = subprocess.run(command, cwd=folder, env=inherited, capture_output=True, text=True, check=False)
    if done.returncode not in (0, 1):
        sys.exit(done.stderr)
    return done.stdout


def timed_run(folder, executor):
    """Its seconds, and every case's output and scores."""
    started = time.perf_counter()
    evaltap(folder, "run", "--executor", executor)
    seconds = time.perf_counter() - started
    rows = map(json.loads, evaltap(folder, "export", "latest", "--format", "jsonl").splitlines())
    return seconds, [(row["id"], row["output"], row["error"], row["scores"]) for row in rows]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--cases", type=int, default=300)
    parser.add_argument("--steps", type=int, default=3_000_000, help="of arithmetic in each case")
    parser.add_argument("--rounds", type=int, default=1)
    options = parser.parse_args()

    seconds, first = {executor: [] for executor in EXECUTORS}, None
    with tempfile.TemporaryDirectory() as folder:
        cases = [{"seed": seed, "steps": options.steps, "expected": "odd"} for seed in range(options.cases)]
        suite = {"target": {"python": "app.py:app"}, "cases": cases, "checks": ["equals"]}
        Path(folder, "app.py").write_text(APP)
        Path(folder, "suite.yaml").write_text(json.dumps(suite))
        for executor in EXECUTORS * options.rounds:
            took, rows = timed_run(folder, executor)
            seconds[executor].append(took)
            first = first or rows
            if rows != first or any(error for _, _, error, _ in rows):
                sys.exit(f"The {executor} executor gave other scores, or errors.")

    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    print(f"{options.cases} cases, the same scores under both. Cores: {cores}.", end=" ")
    print(f"{platform.machine()}, Python {platform.python_version()}, Ray {version('ray')}.\n")
    print("| Executor | Seconds | Speed |\n|---|---|---|")
    for executor in EXECUTORS:
        took = median(seconds[executor])
        print(f"| `{executor}` | {took:.1f} | {median(seconds['local']) / took:.2f}× |")


if __name__ == "__main__":
    main()
