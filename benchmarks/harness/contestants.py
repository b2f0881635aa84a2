"""How each contestant is started on the task."""

import compileall
import json
import re
import shutil
import sys
from pathlib import Path
from typing import Any

from programs import task

from harness.environments import package_of
from harness.measuring import PROGRAMS, Bench, Broken, Entry

PROMPT = {"prompt": {"user": "{{ question }}"}, "model": {"name": f"openai/{task.MODEL}"}}
_SCHEMA = {"type": "array", "items": {"type": "object", "required": task.FIELDS}}
_BUILT_IN_CHECKS = [{"json": {"schema": _SCHEMA}}, {"contains": task.WORD}, {"regex": task.PATTERN}]


def folder_with_programs(bench: Bench) -> Path:
    folder = bench.new_folder()
    shutil.copytree(PROGRAMS, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))
    compileall.compile_dir(folder, quiet=1)
    (folder / "home").mkdir()
    return folder


def program(bench: Bench, name: str, python: Path, file: str, mode: str, cases: int, **options: Any) -> Entry:
    return Entry(name, [python, file, mode, str(cases)], folder_with_programs(bench), {"passed": cases}, **options)


def through_evaluate(bench: Bench, cases: int, mode: str = "instant") -> Entry:
    return program(bench, "evaltap, evaluate", bench.light / "python", "with_evaltap.py", mode, cases, stored=cases)


def through_suite(
    bench: Bench,
    name: str,
    target: dict[str, Any],
    cases: int,
    calls: int = 0,
    *,
    inputs: dict[str, Any] | None = None,
    environment: Path | None = None,
    **settings: Any,
) -> Entry:
    """`evaltap run` with built-in checks. The tap must report all the calls that the server saw."""
    folder = folder_with_programs(bench)
    suite = {"target": target, "cases": "cases.jsonl", "checks": _BUILT_IN_CHECKS, **settings}
    (folder / "suite.yaml").write_text(json.dumps(suite))
    with (folder / "cases.jsonl").open("w") as file:
        file.writelines(json.dumps({"question": task.question(n), **(inputs or {})}) + "\n" for n in range(cases))
    command = [(environment or bench.light) / "evaltap", "run", "suite.yaml", "--json"]
    expected = {"passed": cases, "calls": {"live": calls, "replayed": 0}}
    return Entry(name, command, folder, expected, calls, read=json.loads, stored=cases)


def peer_entries(bench: Bench, mode: str, cases: int, among: tuple[str, ...] | None = None) -> list[Entry]:
    """`score` and `replay` start from a run of the same cases with the peer's cache on."""
    entries = []
    for peer in bench.peers:
        if among is None or peer in among:
            entry = _peer_entry(bench, peer, mode, cases)
            try:
                earlier = ("fill", cases) if mode in ("score", "replay") else ("instant", 1)
                shutil.copytree(_after_run(bench, peer, *earlier), entry.folder, dirs_exist_ok=True, ignore=_kept(mode))
            except Broken as error:
                entry.failure = str(error)
            entries.append(entry)
    return entries


def promptfoo_command(bench: Bench) -> list[str | Path]:
    script = bench.environments / "promptfoo/node_modules/promptfoo/dist/src/entrypoint.js"
    return [bench.environments / "node/bin/node", script]


def _kept(mode: str) -> Any:
    return shutil.ignore_patterns("*.py", "__pycache__", "promptfoo.json", *([] if mode == "score" else ["logs"]))


def _after_run(bench: Bench, peer: str, mode: str, cases: int) -> Path:
    """Even a run of one case brings the peer's files into memory, and lets promptfoo set up its database."""
    key = f"{peer} {mode} {cases}"
    if key not in bench.prepared:
        print(f"  preparing {key}", file=sys.stderr)
        entry = _peer_entry(bench, peer, mode, cases)
        bench.prepare(entry)
        bench.prepared[key] = entry.folder
    return bench.prepared[key]


def _peer_entry(bench: Bench, peer: str, mode: str, cases: int) -> Entry:
    python, calls = bench.environments / peer / "bin/python", cases if mode in ("calls", "fill") else 0
    options = {"calls": calls, "is_peer": True, "limit": bench.limit}
    entry = program(bench, package_of(peer), python, f"with_{peer}.py", mode, cases, **options)
    if peer == "promptfoo":
        _configure_promptfoo(entry.folder, mode, cases)
        flags = [
            "--no-table",
            "--no-progress-bar",
            "--no-share",
            *([] if mode in ("fill", "replay") else ["--no-cache"]),
        ]
        entry.command = [*promptfoo_command(bench), "eval", "-c", "promptfoo.json", "-j", str(task.CONCURRENCY), *flags]
        entry.read = _read_promptfoo
    return entry


def _configure_promptfoo(folder: Path, mode: str, cases: int) -> None:
    provider = f"id() {{ return 'instant' }} async callApi() {{ return {{output: {json.dumps(task.ANSWER)}}} }}"
    (folder / "instant.cjs").write_text(f"module.exports = class {{ {provider} }}")
    # Quicker than its `is-json` with a schema.
    has_fields = f"JSON.parse(output).every(item => {json.dumps(task.FIELDS)}.every(field => field in item))"
    checks = {"javascript": has_fields, "contains": task.WORD, "regex": task.PATTERN}
    configuration = {
        "prompts": ["{{question}}"],
        "providers": ["file://instant.cjs" if mode == "instant" else f"openai:chat:{task.MODEL}"],
        "defaultTest": {"assert": [{"type": kind, "value": value} for kind, value in checks.items()]},
        "tests": [{"vars": {"question": task.question(number)}} for number in range(cases)],
    }
    (folder / "promptfoo.json").write_text(json.dumps(configuration))


def _read_promptfoo(output: str) -> dict[str, Any]:
    [passed] = re.findall(r"([\d,]+) passed", output)
    return {"passed": int(passed.replace(",", ""))}
