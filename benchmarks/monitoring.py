"""How often the monitor's alerts are false and how soon they are true, and what its proxy costs under load.

monitoring.py alerts [DEPLOYMENTS]     seeded simulation
monitoring.py load [SECONDS [RATE]]    on loopback; for Linux, whose /proc gives the memory
"""

import asyncio
import json
import os
import random
import re
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from statistics import median, quantiles
from time import perf_counter

from evaltap.monitor.probes import is_gone, usual_answer
from evaltap.stats.watching import Cusum, DropDetector, PairDetector

WARM_UP, WATCHED = 2_000, 20_000
CANARY_SHARE, CASES, UNFAMILIAR_CASES, PROBES, TRACES_A_ROUND = 0.1, 100, 15, 3, 1_000
MOST_FALSE, MOST_DELAY, MOST_ADDED_MS, MOST_GROWTH_MB = 1.0, 120, 2.0, 10


def warmed_up(dice, rate):
    drop = DropDetector()
    for _ in range(WARM_UP):
        drop.observe(dice.random() < rate, WARM_UP)
    return drop


async def false_probe_alerts(dice):
    """Of one probe, whose answer is one of two. The commoner has any chance from a half to certainty."""
    chance, alerts = dice.uniform(0.5, 1), 0

    async def ask():
        return "one" if dice.random() < chance else "other"

    usual = await usual_answer(ask)
    for _ in range(WATCHED // TRACES_A_ROUND):
        if usual and await is_gone(ask, usual):
            alerts, usual = alerts + 1, await usual_answer(ask)
    return alerts


async def false_alerts(dice, rate):
    """In one healthy deployment with every alert on, and the floor as high as it can rightly be."""
    drop, floor, pairs = warmed_up(dice, rate), Cusum(1 - rate), PairDetector.new()
    drift = Cusum.from_sample(UNFAMILIAR_CASES, CASES)
    # The share of like inputs that lies beyond this rank among the cases.
    unfamiliar = dice.betavariate(UNFAMILIAR_CASES, CASES - UNFAMILIAR_CASES + 1)
    drops = floors = canaries = drifts = 0
    for _ in range(WATCHED):
        passed, is_canary = dice.random() < rate, dice.random() < CANARY_SHARE
        canaries += pairs.observe(passed, is_canary)
        drifts += drift.observe(dice.random() < unfamiliar)
        if not is_canary:
            drops += drop.observe(passed, WARM_UP)
            floors += floor.observe(not passed)
    probes = sum([await false_probe_alerts(dice) for _ in range(PROBES)])
    return Counter(drop=drops, floor=floors, canary=canaries, drift=drifts, probe=probes)


def drop_delay(dice):
    """The fall comes straight after the warm-up, when the detector has no head start."""
    drop = warmed_up(dice, 0.9)
    return next((n for n in range(1, WATCHED) if drop.observe(dice.random() < 0.75, WARM_UP)), WATCHED)


def canary_delay(dice):
    pairs, seen = PairDetector.new(), 0
    for _ in range(5 * WATCHED):
        seen += (is_canary := dice.random() < CANARY_SHARE)
        if pairs.observe(dice.random() < (0.75 if is_canary else 0.9), is_canary):
            break
    return seen


async def alerts(deployments=500):
    dice, is_met = random.Random(0), True
    for rate in (0.9, 0.6, 0.99):
        found = Counter()
        for _ in range(deployments):
            found.update(await false_alerts(dice, rate))
        each = 100_000 * found.total() / (deployments * WATCHED)
        is_met &= each <= MOST_FALSE
        print(f"Healthy at {rate:.0%}: {each:.2f} false alerts per 100,000 of {deployments * WATCHED:,}: {dict(found)}")
    delays = [drop_delay(dice) for _ in range(2 * deployments)]
    print(
        f"90% to 75%: median {median(delays):.0f} scored traces, nine in ten within {quantiles(delays, n=10)[-1]:.0f}"
    )
    lagging = [canary_delay(dice) for _ in range(deployments)]
    print(f"A canary at 75% beside 90%: median {median(lagging):.0f} of its traces")
    return is_met and median(delays) <= MOST_DELAY


SUITE = {
    "target": {"recorded": "output"},
    "cases": [{"question": f"Where is order {n}?", "output": "-"} for n in range(30)],
    "checks": [{"not_contains": "sorry"}, "no_personal_data", {"word_count": {"max": 500}}],
    "variants": {"brief": {"append_system": "Be brief."}},
    "monitor": {"min_pass_rate": 0.9},
}
SYSTEM = "You help the customers of an invented shop with their orders. " * 16
MOST_IN_FLIGHT = 200


@contextmanager
def started(*arguments, **options):
    with subprocess.Popen([sys.executable, *arguments], text=True, stdout=subprocess.PIPE, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def megabytes(pid):
    """Of a process and its children."""
    children = [
        each for task in Path(f"/proc/{pid}/task").iterdir() for each in (task / "children").read_text().split()
    ]
    own = int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024
    return own + sum(map(megabytes, children))


async def call(port, idle, number):
    """On bare asyncio, since the caller shares the cores with what it measures."""
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": f"Where is order {number}?"}]
    body = json.dumps({"model": "benchmark", "messages": messages})
    head = f"POST /v1/chat/completions HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer Invented-Key-1\r\nContent-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"  # noqa: E501
    reader, writer = idle.pop() if idle else await asyncio.open_connection("127.0.0.1", port)
    writer.write((head + body).encode())
    answer = await reader.readuntil(b"\r\n\r\n")
    await reader.readexactly(int(re.search(rb"(?i)content-length: *(\d+)", answer)[1]))
    idle.append((reader, writer))
    return answer.startswith(b"HTTP/1.1 200")


async def drive(port, seconds, rate, pid=None):
    """Calls leave on schedule, without waiting for earlier ones. Gives latencies in ms, and memory over time."""
    idle, latencies, memory, tasks, began = [], [], [], set(), perf_counter()

    async def timed(number):
        sent = perf_counter()
        if await call(port, idle, number):
            latencies.append(1000 * (perf_counter() - sent))

    for number in range(seconds * rate):
        await asyncio.sleep(began + number / rate - perf_counter())
        if len(tasks) >= MOST_IN_FLIGHT:  # The rate then falls, which the report shows.
            await asyncio.wait(tasks, timeout=30, return_when=asyncio.FIRST_COMPLETED)
        tasks.add(task := asyncio.create_task(timed(number)))
        task.add_done_callback(tasks.discard)
        if pid and (number + 1) % max(1, seconds * rate // 12) == 0:
            memory.append(megabytes(pid))
    await asyncio.wait(tasks or [asyncio.create_task(asyncio.sleep(0))], timeout=30)
    for _, writer in idle:
        writer.close()
    return latencies, memory, len(latencies) / (perf_counter() - began)


async def through(arguments, folder, seconds, rate, direct):
    common = ("--variant", "brief", "--port", "0", "--json")
    options = {"cwd": folder, "stderr": subprocess.PIPE, "env": os.environ | {"EVALTAP_HOME": f"{folder}/store"}}
    with started("-m", "evaltap", *arguments, *common, **options) as process:
        port = int(re.search(r":(\d+)/v1", process.stderr.readline())[1])
        latencies, memory, achieved = await drive(port, seconds, rate, process.pid)
        process.send_signal(signal.SIGTERM)
        report = json.loads(process.communicate(timeout=120)[0])
    counted = report["arms"][0]["changed"] if "arms" in report else report["scored"]
    added, lost = median(latencies) - direct, seconds * rate - min(len(latencies), counted)
    # The first third fills caches.
    growth = memory[-1] - memory[len(memory) // 3]
    print(
        f"{arguments[0]}: {achieved:.0f} calls a second, {len(latencies):,} answered, {counted:,} counted, {lost} lost"
    )
    print(f"  adds {added:.2f} ms at the median; p99 is {quantiles(latencies, n=100)[-1]:.2f} ms")
    print(f"  MB over time: {' '.join(f'{each:.0f}' for each in memory)}; skipped: {report.get('skipped', {})}")
    return added < MOST_ADDED_MS and not lost and growth < MOST_GROWTH_MB and achieved > 0.99 * rate


async def load(seconds=120, rate=500):
    server = Path(__file__).parent / "programs" / "model_server.py"
    with tempfile.TemporaryDirectory() as folder, started(server, stdin=subprocess.PIPE) as model:
        Path(folder, "suite.yaml").write_text(json.dumps(SUITE))
        port = int(model.stdout.readline())
        latencies = (await drive(port, min(seconds, 20), rate))[0]
        print(f"direct: median {median(latencies):.2f} ms, p99 {quantiles(latencies, n=100)[-1]:.2f} ms")
        url = f"http://127.0.0.1:{port}/v1"
        commands = (("proxy", url, "--variants", "suite.yaml"), ("monitor", "--upstream", url))
        return all([await through(command, folder, seconds, rate, median(latencies)) for command in commands])


if __name__ == "__main__":
    if sys.argv[1:2] not in (["alerts"], ["load"]):
        sys.exit(__doc__)
    is_met = asyncio.run({"alerts": alerts, "load": load}[sys.argv[1]](*map(int, sys.argv[2:])))
    sys.exit(0 if is_met else "A target was missed.")
