"""How quick and how small the dashboard is on large runs. For Linux, whose /proc gives the server's CPU and memory.

The store holds two runs of 100,000 cases and two of 300 outputs of 1 MB, and 10,000 monitored traces. Each page is
asked for from a fresh server, and again once it has read the runs: at rest, and then while another run writes.
"""

import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from urllib.parse import quote
from urllib.request import ProxyHandler, build_opener

import evaltap
from evaltap import checks

MOST_SECONDS, MOST_MEGABYTES = 0.2, 200
WORDS = [f"{stem}{n}" for n in range(2_500) for stem in ("word", "단어")]
CHECKS = [checks.contains("ok"), checks.regex("^answer")]
WRITER = "import evaltap, time; evaltap.evaluate(lambda n: time.sleep(0.0005) or n, [{'n': n} for n in range(100_000)], [lambda outputs: True], experiment_prefix='writing')"  # noqa: E501

fetch = build_opener(ProxyHandler({})).open


def two_runs(name, count, words):
    """A tenth of the cases break in the second. Every output draws on a vocabulary of 5,000 words."""
    dice = random.Random(0)
    texts = [" ".join(dice.choices(WORDS, k=words)) for _ in range(min(count // 100, 1_000))]
    cases = [{"id": f"c{n}", "n": n, "tags": [f"t{n % 5}"]} for n in range(count)]

    def run(broken):
        def app(n):
            return f"answer {n} {texts[n % len(texts)]} {'no' if broken and n % 10 == 0 else 'ok'}"

        return evaltap.evaluate(app, cases, CHECKS, experiment_prefix=name).id

    return run(False), run(True)


def monitor_traffic(folder):
    """As many traces as the monitor's report covers. A tenth of them fail."""
    suite = {
        "target": {"python": "app.py:answer"},
        "cases": [{"q": "?"}],
        "checks": [{"contains": "ok"}, {"regex": "^a"}],
    }
    (folder / "suite.yaml").write_text(json.dumps(suite))
    traces = ({"q": WORDS[n % 99], "output": "answer ok" if n % 10 else "answer", "seconds": 1} for n in range(10_000))
    (folder / "log.jsonl").write_text("".join(f"{json.dumps(each)}\n" for each in traces))
    evaltap.monitor_suite(folder / "suite.yaml", logs=folder / "log.jsonl")


def pages_of(name, base, new, count):
    run = f"/runs/{new}"
    pages = {
        "run": run,
        "last page": f"{run}?page={count // 50}",
        "search, no match": f"{run}?q=absent",
        "search, every case": f"{run}?q={quote('answer 단어')}",
        "filter": f"{run}?check=contains&tag=t0",
        "sort by output": f"{run}?sort=-output",
        "sort by a check": f"{run}?sort=check:contains",
        "search, filter and sort": f"{run}?q=answer&status=passed&sort=-seconds",
        "sorted, middle page": f"{run}?sort=-output&page={count // 100}",
        "case": f"{run}/cases/{count - 1}",
        "compare": f"/compare?base={base}&new={new}",
        "label": f"{run}/label?check=contains&by=benchmark",
        "calibration": f"{run}/calibration?check=contains",
    }
    return {f"{name}: {page}": path for page, path in pages.items()}


def peak_megabytes(pid):
    """0 for a process that has ended."""
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) * 1024 / 1e6 if found else 0


class Server:
    def __init__(self):
        command = [sys.executable, "-m", "evaltap", "view", "--port", "0", "--no-browser"]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        self.address = self.process.stdout.readline().strip().rstrip("/")

    def cpu_seconds(self):
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def worker_megabytes(self):
        """The largest peak among the processes that are reading runs for it now."""
        lists = Path(f"/proc/{self.process.pid}/task").glob("*/children")
        return max((peak_megabytes(pid) for each in lists for pid in each.read_text().split()), default=0)

    def ask(self, path):
        """Seconds, the server's CPU seconds, and whether the page was complete."""
        cpu, started = self.cpu_seconds(), time.perf_counter()
        with fetch(self.address + path) as reply:
            text = reply.read()
        is_complete = reply.status == 200 and b"Still reading" not in text
        return time.perf_counter() - started, self.cpu_seconds() - cpu, is_complete


def wait_until_read(server, pages):
    """Seconds until every page was complete, and the most memory seen in a worker, which is sampled."""
    started, megabytes = time.perf_counter(), 0
    for path in pages.values():
        while not server.ask(path)[2]:
            for _ in range(10):
                time.sleep(0.05)
                megabytes = max(megabytes, server.worker_megabytes())
    return time.perf_counter() - started, megabytes


def measure(server, pages):
    first = {name: server.ask(path) for name, path in pages.items()}
    waited, worker = wait_until_read(server, pages)
    at_rest = {name: server.ask(path) for name, path in pages.items()}
    writer = subprocess.Popen([sys.executable, "-c", WRITER])
    try:
        while b"writing" not in fetch(server.address).read():
            time.sleep(0.1)
        writing = {name: server.ask(path) for name, path in pages.items()}
        live = server.ask("/runs/latest")
        assert writer.poll() is None, "the writing run ended too soon"
    finally:
        writer.kill()
        writer.wait()
    print("| Page | First answer, ms | At rest, ms | While a run writes, ms | Most CPU, ms |\n|---|--:|--:|--:|--:|")
    rows = {name: (first[name], at_rest[name], writing[name]) for name in pages}
    for name, answers in rows.items():
        figures = [*(seconds for seconds, _, _ in answers), max(cpu for _, cpu, _ in answers)]
        print(f"| {name} | {' | '.join(f'{each * 1000:.0f}' for each in figures)} |")
    print(f"| The run that writes | | | {live[0] * 1000:.0f} | {live[1] * 1000:.0f} |")
    print(f"\nEvery index, comparison and sample was ready after {waited:.1f} s. Largest worker: {worker:.0f} MB.")
    return max(live[0], *(seconds for answers in rows.values() for seconds, _, _ in answers))


def main():
    with tempfile.TemporaryDirectory() as home:
        os.environ["EVALTAP_HOME"] = home
        pages = {
            "Runs": "/",
            "Choose a comparison": "/compare",
            "Calibrations": "/calibration",
            "Monitoring": "/monitoring",
        }
        monitor_traffic(Path(home))
        pages |= pages_of("100,000 cases", *two_runs("many", 100_000, 20), 100_000)
        pages |= pages_of("1 MB outputs", *two_runs("long", 300, 103_000), 300)
        server = Server()
        try:
            slowest, megabytes = measure(server, pages), peak_megabytes(server.process.pid)
        finally:
            server.process.terminate()
            server.process.wait()
    print(f"Slowest answer: {slowest * 1000:.0f} ms. The server's peak memory: {megabytes:.0f} MB.")
    return slowest >= MOST_SECONDS or megabytes >= MOST_MEGABYTES


if __name__ == "__main__":
    sys.exit(main())
