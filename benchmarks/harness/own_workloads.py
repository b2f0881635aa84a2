"""The workloads that measure evaltap against itself."""

import json
from collections.abc import Callable
from statistics import median

from harness.contestants import program, through_evaluate, through_suite
from harness.measuring import Bench, Entry, Sample, last_json_line
from harness.peer_workloads import instant_entries
from harness.tables import Goal, Outcome

# Growth counts as linear while the cost of one more unit rises by less than this.
_LINEAR = 1.25
_STEPS = (10, 20, 40, 80)


def scaling(bench: Bench) -> Outcome:
    """A run of one case gives the start-up, which would otherwise hide growth."""
    sizes = _, few, many = 1, bench.scaled(10_000), bench.scaled(100_000)
    ways = {way[0].name: way for way in zip(*(instant_entries(bench, cases) for cases in sizes), strict=True)}
    for way in ways.values():
        for entry, cases in zip(way, sizes, strict=True):
            entry.name += f", {cases:,}"
    outcome = Outcome(f"{few:,} and {many:,} instant cases", [entry for way in ways.values() for entry in way])
    bench.race(outcome.entries)
    for name, (start, small, large) in ways.items():
        if start.is_timed and small.is_timed and large.is_timed:
            growth = (large.median() - start.median()) / (small.median() - start.median()) * (few - 1) / (many - 1)
            memory = max(sample.memory_mb for sample in large.samples)
            outcome.goals += [
                Goal(f"{name}: time a case, {many:,} against {few:,}", growth, "{:.2f}×", _LINEAR, is_ceiling=True),
                Goal(f"{name}: peak memory at {many:,}", memory, "{:.0f} MB", 200, is_ceiling=True),
            ]
    return outcome


def hook_cost(bench: Bench) -> Outcome:
    """Each app makes few and many calls on the same cases, so start-up and the cost of a case cancel out."""
    cases, few, many = bench.scaled(200), 1, 16
    outcome = Outcome(f"CPU that the hook adds to a call, on {cases} cases", [])
    for client in ("httpx", "openai"):
        hooked, alone = ([make(bench, client, cases, calls) for calls in (few, many)] for make in (_hooked, _alone))
        entries = [hooked[0], alone[0], hooked[1], alone[1]]
        bench.race(entries)
        outcome.entries += entries
        if all(entry.is_timed for entry in entries):
            costs = (_milliseconds_a_call(*pair, lambda sample: sample.cpu) for pair in (hooked, alone))
            added = [with_hook - without for with_hook, without in zip(*costs, strict=False)]
            outcome.goals.append(_cpu_goal(f"Added to a call of {client}", added, 0.3))
    return outcome


def proxy_cost(bench: Bench) -> Outcome:
    cases, entries = bench.scaled(10), []
    target = {"command": [str(bench.light / "python"), "app_command.py"]}
    for calls in (1, 1 + bench.scaled(200)):
        entry = through_suite(bench, f"{calls} a case", target, cases, cases * calls, inputs={"calls": calls})
        entry.command, entry.read = [bench.light / "python", "own_cpu.py", "suite.yaml"], last_json_line
        entry.expected["calls"] = {"live": entry.calls}
        entries.append(entry)
    bench.race(entries)
    goals = []
    if all(entry.is_timed for entry in entries):
        costs = _milliseconds_a_call(*entries, lambda sample: sample.report["own_cpu"])
        goals.append(_cpu_goal("evaltap's CPU for a proxied call", costs, 1))
    columns = {"evaltap's own CPU": lambda entry: f"{median(each.report['own_cpu'] for each in entry.samples):.3f} s"}
    return Outcome(f"CPU of the proxy, on {cases} cases of a command", entries, goals, columns)


def store_growth(bench: Bench) -> Outcome:
    cases, target = bench.scaled(10), {"python": "app_aiohttp.py:agent"}
    entries = [through_suite(bench, f"{n} steps", target, cases, cases * n, inputs={"calls": n}) for n in _STEPS]
    for entry in entries:
        bench.run(entry, entry.folder)
    goals = []
    if all(entry.is_timed for entry in entries):
        early, late = (
            (more.median("store_bytes") - fewer.median("store_bytes")) / (more.calls - fewer.calls)
            for fewer, more in (entries[:2], entries[2:])
        )
        figure = "Bytes for one more step, from 40 to 80 against 10 to 20"
        goals.append(Goal(figure, late / early, "{:.2f}×", _LINEAR, is_ceiling=True))
    columns = {
        "Sent to the model": lambda entry: f"{entry.samples[0].server['bytes'] / 1000:,.0f} kB",
        "Store": lambda entry: f"{entry.median('store_bytes') / 1000:,.0f} kB",
    }
    return Outcome(f"The store against an agent's steps, on {cases} cases", entries, goals, columns)


def comparing(bench: Bench) -> Outcome:
    cases = bench.scaled(100_000)
    broken = len(range(0, cases, 100))
    base, new = through_evaluate(bench, cases), through_evaluate(bench, cases, "worse")
    new.folder, new.expected = base.folder, {"passed": cases - broken}
    base.stored = new.stored = None
    runs = [bench.prepare(entry)["run"] for entry in (base, new)]

    def count_changes(output: str) -> dict[str, int]:
        return {key: len(json.loads(output)[key]) for key in ("broke", "fixed")}

    command, expected = [bench.light / "evaltap", "compare", *runs, "--json"], {"broke": broken, "fixed": 0}
    entry = Entry("evaltap compare", command, base.folder, expected, read=count_changes, exit_codes=(0, 1))
    bench.race([entry])
    goals = [Goal("Wall time", entry.median(), "{:.2f} s", 2, is_ceiling=True)] if entry.is_timed else []
    return Outcome(f"Comparing two runs of {cases:,} cases", [entry], goals)


def _hooked(bench: Bench, client: str, cases: int, calls: int) -> Entry:
    name, target = f"{client} under evaltap, {calls} a case", {"python": f"app_{client}.py:ask_repeatedly"}
    inputs = {"calls": calls}
    return through_suite(bench, name, target, cases, cases * calls, inputs=inputs, environment=bench.with_clients)


def _alone(bench: Bench, client: str, cases: int, calls: int) -> Entry:
    name, python = f"{client} alone, {calls} a case", bench.with_clients / "python"
    entry = program(bench, name, python, "app_alone.py", f"app_{client}", cases, calls=cases * calls)
    entry.command.append(str(calls))
    return entry


def _milliseconds_a_call(few: Entry, many: Entry, cpu: Callable[[Sample], float]) -> list[float]:
    """One figure for each round."""
    rounds = zip(few.samples, many.samples, strict=False)
    return [(cpu(more) - cpu(fewer)) / (many.calls - few.calls) * 1000 for fewer, more in rounds]


def _cpu_goal(figure: str, rounds: list[float], ceiling: float) -> Goal:
    figure += f" (rounds: {min(rounds):.2f} to {max(rounds):.2f})"
    return Goal(figure, median(rounds), "{:.2f} ms", ceiling, is_ceiling=True)
