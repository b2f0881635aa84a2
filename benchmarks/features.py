"""Times every feature on small and large inputs, and prints one table. docs/performance.md gives the method."""

import argparse
import csv
import json
import re
import sys
import tempfile
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.contestants import folder_with_programs
from harness.measuring import Bench, Entry, last_json_line
from harness.tables import table
from programs import shapes

FEATURES = (
    *("run", "run --resume", "score", "run --against", "compare", "list", "show", "report", "export"),
    *("calibrate", "audit", "bundle", "expand", "ablate", "optimize", "evaluate", "Results", "pytest", "prune"),
)
_LIMIT_SECONDS = 1_800
# `ablate` and `optimize` call the scripted model on this many cases at most.
_MODEL_CASES = 200
_OK = {"contains": {"value": "OK", "name": "ok"}}
_FEW = [_OK, {"regex": {"pattern": r"\d+"}}, {"word_count": {"min": 3}}]
_OF_TEXT = [*_FEW, {"no_personal_data": {}}, {"sentence_count": {"min": 1}}, {"not_contains": {"value": "sorry"}}]
_OF_KOREAN = [{"language": {"value": "ko"}}, {"number": {"value": 12_000, "pick": "last"}}]
_OF_AGENTS = [{"valid_tool_arguments": {}}, {"no_loops": {}}, {"no_tool_errors": {}}, {"grounded": {}}]
_HUNDRED = [
    _OK,
    *({"not_contains": {"value": f"banned {n}", "name": f"not_{n}"}} for n in range(33)),
    *({"regex": {"pattern": rf"\w+ \d+|x{n}", "name": f"pattern_{n}"}} for n in range(33)),
    *({"word_count": {"max": 20 + n, "name": f"words_{n}"}} for n in range(33)),
]


@dataclass
class Shape:
    title: str
    cases: int
    checks: list[dict[str, Any]]
    features: Collection[str] = FEATURES
    is_csv: bool = False
    stored_runs: int = 0
    is_default: bool = True


SHAPES = {
    "small": Shape("{cases:,} cases", 30, _FEW),
    "long": Shape("{cases:,} outputs of 1 MB", 15, _OF_TEXT),
    "agent": Shape("{cases:,} agents of 50 steps", 15, [*_FEW, *_OF_AGENTS]),
    "checks": Shape("{cases:,} cases, 100 checks", 500, _HUNDRED),
    "korean": Shape("{cases:,} Korean cases, CSV", 2_000, [*_OF_TEXT, *_OF_KOREAN], is_csv=True),
    "stored": Shape("{cases:,} cases, {runs:,} stored runs", 30, _FEW, stored_runs=1_000),
    "tenth": Shape("{cases:,} cases, 1 check", 100_000, [_OK], ["run"]),
    "million": Shape("{cases:,} cases, 1 check", 1_000_000, [_OK], ["run", "run --resume", "score", "compare", "show"]),
    "million-csv": Shape("{cases:,} Korean cases, CSV", 1_000_000, [_OK], ["run", "export"], True, is_default=False),
    "million-python": Shape("{cases:,} cases from a generator", 1_000_000, [_OK], ["evaluate"], is_default=False),
}


def scripted_model() -> Any:
    """It fails every third case until its system prompt has been rewritten, which it offers when asked."""
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    from scripted_server import Answer, ScriptedServer

    def script(request: Any) -> Any:
        server.requests.clear()
        if "<prompt>" in request.user:
            return "<prompt>Be thorough.</prompt>"
        if request.body.get("tools") and (step := len(request.tool_results) + 1) < shapes.STEPS:
            return Answer(tool_calls=[("look_up", {"page": step})])
        is_careless = "Be quick." in request.system and shapes.number_of(request.user) % 3 == 0
        return "Sorry." if is_careless else shapes.answer(request.user)

    server = ScriptedServer(script)
    return server


class Column:
    """Each feature on one input. They share a store, in which the first run is the one that most of them read."""

    def __init__(self, bench: Bench, name: str, wanted: Collection[str]) -> None:
        self.bench, self.name, self.shape = bench, name, SHAPES[name]
        # Fewer than 15 are too few for `optimize`.
        self.cases = max(15, bench.scaled(self.shape.cases))
        self.runs = self.shape.stored_runs and bench.scaled(self.shape.stored_runs)
        self.wanted = set(wanted) & set(self.shape.features)
        self.folder = folder_with_programs(bench)
        self.entries: dict[str, Entry] = {}

    def measure(self) -> None:
        self._write_suites()
        cases, passed = self.cases, {"passed": self.cases}
        python = ["python", "features_in_python.py"]
        if self.runs:
            self._time("filling", [*python, "fill", self.name, cases, self.runs], passed, last_json_line, always=True)
        needs_run = bool(self.wanted - {"expand", "ablate", "optimize", "evaluate", "pytest"})
        if report := self._time("run", ["evaltap", "run", "--json"], passed, always=needs_run):
            run = report["run"]
            self._change(run)
            self._read(run)
            self._time("Results", [*python, "read", self.name, cases, run], passed, last_json_line)
        self._with_model()
        self._time("evaluate", [*python, "evaluate", self.name, cases], passed, last_json_line)
        pytest = ["pytest", "-q", "--disable-plugin-autoload", "-p", "evaltap.pytest_plugin", "suite.yaml"]
        self._time("pytest", pytest, {"passed": cases + 1}, _number_before("passed"))
        self._time("prune", ["evaltap", "prune", "--keep", 1, "--json"], {"runs": True}, _has("runs"))

    def _change(self, run: str) -> None:
        passed, broken = {"passed": self.cases}, len(range(0, self.cases, shapes.BROKEN_EVERY))
        self._time("run --resume", ["evaltap", "run", "--resume", "--json"], passed | {"run": run})
        self._time("score", ["evaltap", "score", run, "--json"], passed)
        gate, fewer = ["evaltap", "run", "worse.yaml", "--against", run, "--json"], {"passed": self.cases - broken}
        broke = broken if self._time("run --against", gate, fewer, exit_codes=(1,)) else 0
        compare = ["evaltap", "compare", run, "latest", "--json"]
        self._time("compare", compare, {"broke": broke}, _length_of("broke"), (0, 1))

    def _read(self, run: str) -> None:
        found, whole = {"found": True}, {"lines": self.cases}
        self._time("list", ["evaltap", "list", "--limit", 0], found, _finds(run))
        self._time("show", ["evaltap", "show", run, "--all"], found, _finds(f"{self.cases:,} of {self.cases:,}"))
        self._time("report", ["evaltap", "report", run, "--format", "html"], found, _finds("</html>"))
        self._time("export", ["evaltap", "export", run], whole, lambda output: {"lines": output.count("\n")})
        if "calibrate" in self.wanted:
            labels = ({"id": f"c{n}", "label": "pass" if n % 7 else "fail"} for n in range(self.cases))
            _write_rows(self.folder / "labels.csv", labels)
        calibrate = ["evaltap", "calibrate", run, "--check", "ok", "--labels", "labels.csv", "--random", "--json"]
        self._time("calibrate", calibrate, {"total": self.cases}, lambda output: json.loads(output)["labels"])
        self._time("audit", ["evaltap", "audit", run, "--json"], {"run": run}, exit_codes=(0, 1))
        self._time("bundle", ["evaltap", "bundle", run, "--out", "run.zip", "--json"], {"run": run}, exit_codes=(0, 1))

    def _with_model(self) -> None:
        expand = ["evaltap", "expand", self._cases_file(), "--per-seed", 3]
        self._time("expand", expand, {"grew": True}, lambda output: {"grew": output.count("\n") > self.cases})
        self._time("ablate", ["evaltap", "ablate", "model.yaml", "--json"], {"cells": 2}, _length_of("cells"))
        budget = 3 * min(self.cases, _MODEL_CASES) * (shapes.STEPS if self.name == "agent" else 1)
        optimize = ["evaltap", "optimize", "model.yaml", "--budget", budget, "--proposer", "ollama/scripted", "--json"]
        self._time("optimize", optimize, {"tried": True}, _has("tried"))

    def _time(
        self,
        feature: str,
        command: list[Any],
        expected: dict[str, Any],
        read: Callable[[str], dict[str, Any]] = json.loads,
        exit_codes: tuple[int, ...] = (0,),
        *,
        always: bool = False,
    ) -> dict[str, Any]:
        """What it reported. Nothing if it was not wanted, or failed."""
        if feature not in self.wanted and not always:
            return {}
        words = [self.bench.light / command[0], *map(str, command[1:])]
        entry = Entry(feature, words, self.folder, expected, read=read, exit_codes=exit_codes, limit=_LIMIT_SECONDS)
        self.bench.run(entry, self.folder)
        self.entries[feature] = entry
        return entry.samples[0].report if entry.is_timed else {}

    def _cases_file(self) -> str:
        return "cases.csv" if self.shape.is_csv else "cases.jsonl"

    def _write_suites(self) -> None:
        for file, count in ((self._cases_file(), self.cases), ("some.jsonl", min(self.cases, _MODEL_CASES))):
            rows = ({"id": f"c{n}", "question": shapes.question(self.name, n)} for n in range(count))
            _write_rows(self.folder / file, rows)
        app, worse = ("agent", "worse_agent") if self.name == "agent" else ("answer", "worse")
        suite = {"name": self.name, "cases": self._cases_file(), "checks": self.shape.checks}
        prompt = {"prompt": {"system": "Be quick.", "user": "{{ question }}"}, "model": {"name": "ollama/scripted"}}
        careless = {"python": "shapes.py:careless_agent"} if self.name == "agent" else prompt
        on_model = {"name": "model", "cases": "some.jsonl", "variants": {"thorough": {"system": "Be thorough."}}}
        suites = {
            "suite.yaml": {"target": {"python": f"shapes.py:{app}"}},
            "worse.yaml": {"target": {"python": f"shapes.py:{worse}"}},
            "model.yaml": {"target": careless, **on_model},
        }
        for file, keys in suites.items():
            (self.folder / file).write_text(json.dumps(suite | keys))


def _write_rows(path: Path, rows: Any) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        if path.suffix == ".csv":
            first = next(rows)
            writer = csv.DictWriter(file, first)
            writer.writeheader()
            writer.writerow(first)
            writer.writerows(rows)
        else:
            file.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def _finds(text: str) -> Callable[[str], dict[str, Any]]:
    return lambda output: {"found": text in output}


def _has(key: str) -> Callable[[str], dict[str, Any]]:
    return lambda output: {key: bool(json.loads(output)[key])}


def _length_of(key: str) -> Callable[[str], dict[str, Any]]:
    return lambda output: {key: len(json.loads(output)[key])}


def _number_before(word: str) -> Callable[[str], dict[str, Any]]:
    return lambda output: {word: sum(map(int, re.findall(rf"(\d+) {word}", output)))}


def _cell(entry: Entry | None, figure: str) -> str:
    if entry is None or not entry.is_timed:
        return f"**failed**: {entry.failure}" if entry else ""
    seconds = entry.median(figure)
    return f"{seconds:.{2 if seconds < 10 else 0}f} s, {entry.median('memory_mb'):.0f} MB"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add, usual = parser.add_argument, [name for name, shape in SHAPES.items() if shape.is_default]
    add("--inputs", nargs="+", choices=SHAPES, default=usual, help=f"by default {', '.join(usual)}")
    add("--features", nargs="+", choices=FEATURES, default=FEATURES, help="by default all")
    add("--scale", type=float, default=1, help="multiplies the numbers of cases and of stored runs")
    add("--figure", choices=("wall", "cpu"), default="wall", help="the time to print; cpu suits a busy machine")
    options, ours = parser.parse_args(), Path(sys.executable).parent
    with tempfile.TemporaryDirectory(prefix="evaltap-benchmark-") as scratch, scripted_model() as server:
        bench = Bench(Path(scratch), ours, ours, ours, [], options.scale, 1, _LIMIT_SECONDS, server.url)
        columns = [Column(bench, name, options.features) for name in options.inputs]
        for column in columns:
            print(column.name, file=sys.stderr)
            column.measure()
    headings = ["", *(each.shape.title.format(cases=each.cases, runs=each.runs) for each in columns)]
    rows = [[f"`{name}`", *(_cell(each.entries.get(name), options.figure) for each in columns)] for name in FEATURES]
    print(table(headings, [row for row in rows if any(row[1:])]))
    return 1 if any(entry.failure for column in columns for entry in column.entries.values()) else 0


if __name__ == "__main__":
    sys.exit(main())
