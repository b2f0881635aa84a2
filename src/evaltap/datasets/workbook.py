"""Rows from Excel and OpenDocument workbooks."""

from collections.abc import Collection
from datetime import datetime, time
from io import BytesIO
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from evaltap.core.errors import InputError
from evaltap.datasets.files import read_bytes
from evaltap.datasets.grid import SAMPLE_ROWS, Line, find_header, rows_under
from evaltap.datasets.rows import Rows


def workbook_rows(path: Path, known: Collection[str], sheet: str | None) -> Rows:
    try:
        book = CalamineWorkbook.from_filelike(BytesIO(read_bytes(path)))
        names = [sheet] if sheet else [m.name for m in book.sheets_metadata if m.visible == SheetVisibleEnum.Visible]
        grids = {name: lines for name in names if (lines := _lines(book, name))}
    except CalamineError as error:
        raise InputError(f"The workbook cannot be read: {error}.", "Save it again.", place=str(path)) from None
    if len(grids) > 1:
        raise InputError(f"It has several sheets: {', '.join(grids)}.", "Name one with `sheet`.", place=str(path))
    if not grids:
        return Rows([], str(path))
    [(name, lines)] = grids.items()

    def place_of(row: int) -> str:
        return f"{path}, sheet {name}, row {row}"

    header = find_header(lines[:SAMPLE_ROWS], known)
    return Rows(rows_under(lines[header], lines[header + 1 :], place_of), str(path), place_of, from_cells=True)


def _lines(book: CalamineWorkbook, name: str) -> list[Line]:
    grid = book.get_sheet_by_name(name).to_python(skip_empty_area=False)
    lines = ((number, [_text(value) for value in row]) for number, row in enumerate(grid, 1))
    return [line for line in lines if "".join(line[1]).strip()]


def _text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.15g}"
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    return str(value)
