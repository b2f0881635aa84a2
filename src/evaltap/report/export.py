"""A row per execution, to take away."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TextIO

import msgspec

from evaltap.engine.reading import Execution
from evaltap.report.blocks import visible
from evaltap.text.templates import as_text

# A spreadsheet would run such a cell. A plain signed number is safe.
_FORMULA = re.compile(r"(?![-+]?\d+(\.\d+)?\Z)(\s*[-+=@＝＋－＠]|[\t\r])")
_COLUMNS = ("id", "repeat", "status", "inputs", "expected", "output", "error", "evidence", "tool_calls", "tags")
_USAGE = ("seconds", "tokens", "cost", "flags")


def export_row(execution: Execution, *, calls: bool = False) -> dict[str, Any]:
    case, trace, result = execution.case, execution.trace, execution.result
    row = {
        "id": case.id,
        "repeat": execution.repeat,
        "status": result and result.outcome,
        "inputs": case.inputs,
        "expected": case.expected,
        "output": trace.output,
        "error": trace.error,
        "evidence": execution.evidence,
        "tool_calls": [
            {"name": call.name, "arguments": call.arguments, "result": call.result}
            | ({"blocked": True} if call.blocked else {})
            for call in trace.tool_calls
        ],
        "scores": {
            score.name: {"status": score.status, "value": score.value, "reason": score.reason}
            for score in (result.scores if result else ())
        },
        "tags": list(case.tags),
        "group": case.group,
        "split": case.split,
        "metadata": case.metadata,
        "seconds": trace.seconds,
        "tokens": trace.tokens,
        "cost": trace.cost,
        "flags": trace.flags,
    }
    extras = {"turns": trace.turns, "files": trace.files, "calls": calls and trace.calls}
    return row | {name: msgspec.to_builtins(value) for name, value in extras.items() if value}


def write_csv(rows: Iterable[dict[str, Any]], score_names: Sequence[str], out: TextIO) -> None:
    import csv

    headers = [f"{name}.{part}" for name in score_names for part in ("status", "value", "reason")]
    writer = csv.writer(out)
    writer.writerow(map(safe_cell, [*_COLUMNS, *_USAGE, *headers]))
    for row in rows:
        cells = map(safe_cell, _values(row, score_names))
        writer.writerow(map(visible, cells) if out.isatty() else cells)


def _values(row: dict[str, Any], score_names: Sequence[str]) -> Iterator[Any]:
    for name in (*_COLUMNS, *_USAGE):
        yield None if row[name] == [] and name != "output" else row[name]
    for name in score_names:
        yield from (row["scores"].get(name, {}).get(part) for part in ("status", "value", "reason"))


def safe_cell(value: Any) -> str:
    text = as_text(value)
    return f"'{text}" if isinstance(value, str) and _FORMULA.match(text) else text
