"""Rows from Excel and OpenDocument workbooks."""

import zlib
from collections.abc import Collection
from datetime import datetime, time
from decimal import Decimal
from io import BytesIO
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile, ZipFile, is_zipfile

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from evaltap.core.errors import InputError
from evaltap.core.limits import MAX_FILE_BYTES, MEBIBYTE
from evaltap.datasets.cell_formats import CellFormats
from evaltap.datasets.files import read_bytes
from evaltap.datasets.grid import SAMPLE_ROWS, Line, filled, find_header, names_a_column, rows_under
from evaltap.datasets.names import folded_name
from evaltap.datasets.rows import Rows


class _Sheet:
    """The filled rows of a sheet, as the text that saving it as CSV would give."""

    def __init__(
        self, book: CalamineWorkbook, name: str, formats: CellFormats | None, known: Collection[str], read_merges: bool
    ) -> None:
        self.name = name
        overrides = formats.overrides(name) if formats else {}
        sheet = book.get_sheet_by_name(name, load_merged_cells=read_merges)
        self._grid = [[_text(value) for value in row] for row in sheet.to_python(skip_empty_area=False)]
        self._merged = sheet.merged_cell_ranges if read_merges else []
        self.broken_cells = [position for position, text in overrides.items() if text is None]
        for (row, column), text in overrides.items():
            if text is not None:
                self._grid[row][column] = text
        self.lines: list[Line] = [(row, cells) for row, cells in enumerate(self._grid, 1) if "".join(cells).strip()]
        self.header = find_header(self.lines[:SAMPLE_ROWS], known) if self.lines else 0

    def body(self) -> list[Line]:
        """The rows under the header. A cell merged over several rows belongs to each of them."""
        for (top, left), (bottom, _) in self._merged:
            if top >= self.lines[self.header][0]:
                for cells in self._grid[top + 1 : bottom + 1]:
                    cells[left : left + 1] = self._grid[top][left : left + 1]
        return self.lines[self.header + 1 :]


def workbook_rows(path: Path, known: Collection[str], sheet_name: str | None) -> Rows:
    try:
        sheets = _sheets(read_bytes(path), known, sheet_name)
        if not sheets:
            return Rows([], str(path))
        sheet = _only_table(sheets, known)
    except (CalamineError, BadZipFile, ParseError, zlib.error, KeyError) as error:
        fix = "Save it again from the spreadsheet, with no password."
        raise InputError(f"This cannot be read as a workbook: {error}.", fix, place=str(path)) from None
    except InputError as error:
        raise error.at(str(path)) from None

    def place_of(row: int) -> str:
        return f"{path}, sheet {sheet.name}, row {row}"

    header = sheet.lines[sheet.header]
    for row, column in sheet.broken_cells:
        if row >= header[0]:
            message = f"Cell {column + 1} holds an error such as #N/A, or a formula that was never calculated."
            raise InputError(message, "Correct it in a spreadsheet and save the file.", place=place_of(row + 1))
    return Rows(rows_under(header, sheet.body(), place_of), str(path), place_of, from_cells=True)


def _sheets(data: bytes, known: Collection[str], wanted: str | None) -> list[_Sheet]:
    """The sheet of that name, or else every visible one. Empty sheets are left out."""
    formats, read_merges = None, True
    if is_zipfile(BytesIO(data)):
        archive = ZipFile(BytesIO(data))
        if sum(part.file_size for part in archive.infolist()) > MAX_FILE_BYTES:
            raise InputError(f"The workbook unpacks to more than {MAX_FILE_BYTES // MEBIBYTE} MiB.", "Split it.")
        formats = CellFormats(archive) if "xl/workbook.xml" in archive.namelist() else None
        read_merges = "content.xml" not in archive.namelist()  # calamine refuses to read those of an .ods file.
    book = CalamineWorkbook.from_filelike(BytesIO(data))
    grids = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if wanted is None:
        names = [sheet.name for sheet in grids if sheet.visible == SheetVisibleEnum.Visible]
    elif not (names := [sheet.name for sheet in grids if folded_name(sheet.name) == folded_name(wanted)][:1]):
        raise InputError(f"There is no sheet `{wanted}`.", f"The sheets are: {', '.join(book.sheet_names)}.")
    return [sheet for name in names if (sheet := _Sheet(book, name, formats, known, read_merges)).lines]


def _only_table(sheets: list[_Sheet], known: Collection[str]) -> _Sheet:
    """The only sheet, or the only one with a column we know if the others are just notes."""
    headers = [sheet.lines[sheet.header][1] for sheet in sheets]
    tables = [index for index, header in enumerate(headers) if filled(header) > 1 or names_a_column(header, known)]
    if len(sheets) == 1:
        return sheets[0]
    if len(tables) == 1 and names_a_column(headers[tables[0]], known):
        return sheets[tables[0]]
    names = ", ".join(sheet.name for sheet in sheets)
    raise InputError(f"Several sheets could hold the cases: {names}.", "Choose one with `sheet`.")


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value.replace("\r\n", "\n")
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        # Spreadsheets show 15 digits, so 0.1 + 0.2 is 0.3.
        return str(int(value)) if value.is_integer() else f"{Decimal(f'{value:.15g}'):f}"
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    return str(value)
