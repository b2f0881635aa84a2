"""The workloads that the peers run too."""

from dataclasses import replace
from statistics import median

from programs import task

from harness.contestants import (
    PROMPT,
    folder_with_programs,
    peer_entries,
    program,
    promptfoo_command,
    through_evaluate,
    through_suite,
)
from harness.environments import package_of
from harness.measuring import Bench, Entry
from harness.tables import Goal, Outcome, against_peers

_CALLS = 2_000
_LATENCY = 0.05
_MOST_CALLS_A_SECOND = task.CONCURRENCY / _LATENCY


def instant_entries(bench: Bench, cases: int) -> list[Entry]:
    return [
        through_evaluate(bench, cases),
        through_suite(bench, "evaltap, suite", {"python": "task.py:instant"}, cases),
    ]


def few_cases(bench: Bench) -> Outcome:
    return _instant(bench, 30, must_reach=1, aim=2)


def many_cases(bench: Bench) -> Outcome:
    return _instant(bench, bench.scaled(10_000), must_reach=2, aim=4)


def model_calls(bench: Bench) -> Outcome:
    cases = bench.scaled(_CALLS)
    prompt = _prompt_entry(bench, cases)
    apps = [
        through_suite(
            bench,
            f"evaltap, {client} app",
            {"python": f"app_{client}.py:ask"},
            cases,
            cases,
            environment=environment,
            concurrency=task.CONCURRENCY,
        )
        for client, environment in (("aiohttp", bench.light), ("openai", bench.with_clients))
    ]
    floor = program(bench, "bare aiohttp loop", bench.light / "python", "app_aiohttp.py", "calls", cases, calls=cases)
    entries = [prompt, *apps, floor, *peer_entries(bench, "calls", cases)]
    bench.race(entries, _LATENCY)

    def share(entry: Entry) -> float:
        return cases / median(sample.server["seconds"] for sample in entry.samples) / _MOST_CALLS_A_SECOND

    goals = against_peers([prompt], entries, 2, 3) + against_peers(apps, entries)
    if prompt.is_timed:
        goals.append(Goal(f"{prompt.name}: share of the limit while calling", share(prompt), "{:.1%}", 0.85))
    columns = {
        "Calls a second": lambda entry: f"{cases / entry.median():,.0f}",
        f"Of {_MOST_CALLS_A_SECOND:,.0f} a second, while calling": lambda entry: f"{share(entry):.0%}",
    }
    return Outcome(f"{cases:,} model calls of 50 ms, {task.CONCURRENCY} at once", entries, goals, columns)


def scoring_again(bench: Bench) -> Outcome:
    cases = bench.scaled(_CALLS)
    ours = _after_calls(bench, cases, "evaltap score", ["score", "latest"], {"passed": cases})
    entries = [ours, *peer_entries(bench, "score", cases, among=("inspect",))]
    for peer in entries[1:]:
        peer.limit *= 5  # It is the only peer here, and without its time there is no ratio.
    bench.race(entries)
    return Outcome(f"Scoring {cases:,} stored calls again", entries, against_peers([ours], entries, 20, 40))


def replaying(bench: Bench) -> Outcome:
    cases = bench.scaled(_CALLS)
    expected = {"passed": cases, "calls": {"live": 0, "replayed": cases}}
    ours = _after_calls(bench, cases, "evaltap run --replay", ["run", "suite.yaml", "--replay"], expected)
    entries = [ours, *peer_entries(bench, "replay", cases, among=("dspy", "inspect", "promptfoo"))]
    bench.race(entries, _LATENCY)
    return Outcome(f"Replaying {cases:,} calls", entries, against_peers([ours], entries, 4))


def printing_help(bench: Bench) -> Outcome:
    def entry(name: str, command: list, **options: object) -> Entry:
        folder, expected = folder_with_programs(bench), {"usage": True}
        return Entry(
            name, [*command, "--help"], folder, expected, read=lambda text: {"usage": "Usage" in text}, **options
        )

    commands = {peer: [bench.environments / peer / "bin" / peer] for peer in ("deepeval", "inspect")}
    commands["promptfoo"] = promptfoo_command(bench)
    entries = [entry("evaltap", [bench.light / "evaltap"])]
    entries += [
        entry(package_of(p), commands[p], is_peer=True, limit=bench.limit) for p in bench.peers if p in commands
    ]
    bench.race(entries)
    return Outcome("`--help`", entries, against_peers(entries[:1], entries))


def _instant(bench: Bench, cases: int, must_reach: float, aim: float) -> Outcome:
    ours = instant_entries(bench, cases)
    entries = ours + peer_entries(bench, "instant", cases)
    bench.race(entries)
    return Outcome(f"{cases:,} instant cases, 3 checks", entries, against_peers(ours, entries, must_reach, aim))


def _prompt_entry(bench: Bench, cases: int) -> Entry:
    return through_suite(bench, "evaltap, prompt", PROMPT, cases, cases, concurrency=task.CONCURRENCY)


def _after_calls(bench: Bench, cases: int, name: str, arguments: list[str], expected: dict) -> Entry:
    first = _prompt_entry(bench, cases)
    bench.prepare(first)
    command = [bench.light / "evaltap", *arguments, "--json"]
    return replace(first, name=name, command=command, expected=expected, calls=0, samples=[])
