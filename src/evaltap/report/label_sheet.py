"""The file that a labeller fills in. It holds no verdict, score or reason."""

from collections.abc import Sequence
from typing import Any, TextIO

from evaltap.core.jsondata import json_text
from evaltap.engine.reading import Execution
from evaltap.report.export import export_row, safe_cell

_ALWAYS = ("id", "inputs", "output")
_IF_ANY = ("expected", "metadata", "turns", "tool_calls", "files", "evidence")
_ORDER = ("id", "repeat", "inputs", "expected", "metadata", "turns", "tool_calls", "files", "evidence", "output")
# Excel spills a cell of more than 32,767 UTF-16 units into the next row.
_CELL_BYTES = 2 * 32_000
_CUT = " [… too long for a spreadsheet. `evaltap show --case` has it all.]"


def sheet_rows(executions: Sequence[tuple[str, Execution]], *, repeats: bool) -> list[dict[str, Any]]:
    """From each output's id and execution."""
    exported = [export_row(each) for _, each in executions]
    filled = {name for row in exported for name in _IF_ANY if row.get(name) not in (None, [], {})}
    columns = [name for name in _ORDER if name in _ALWAYS or name in filled or (name == "repeat" and repeats)]
    return [
        {**{name: row.get(name) for name in columns}, "label": None, "note": None, "output_id": key}
        for (key, _), row in zip(executions, exported, strict=True)
    ]


def write_sheet(rows: Sequence[dict[str, Any]], out: TextIO, *, as_csv: bool) -> None:
    if not as_csv:
        out.writelines(f"{json_text(row)}\n" for row in rows)
        return
    import csv

    writer = csv.writer(out)
    writer.writerow(rows[0])
    for row in rows:
        readable = row | {"inputs": next(iter(row["inputs"].values()))} if len(row["inputs"]) == 1 else row
        writer.writerow(_fitted(safe_cell(value)) for value in readable.values())


def _fitted(text: str) -> str:
    units = text.encode("utf-16-le")
    return text if len(units) <= _CELL_BYTES else units[:_CELL_BYTES].decode("utf-16-le", "ignore") + _CUT
