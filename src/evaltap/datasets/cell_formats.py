"""What an .xlsx file says of its cells beyond their values, which is all that calamine reports."""

import re
from collections.abc import Iterator
from decimal import Decimal
from io import BytesIO
from xml.etree.ElementTree import fromstring, iterparse
from zipfile import ZipFile

from evaltap.core.errors import InputError

_BUILT_IN_FORMATS = {"2": "0.00", "9": "0%", "10": "0.00%"}
# Zero padding (00000, 000-0000), fixed decimals and percentages: the formats that change what a number says.
_DIGIT_FORMAT = re.compile(r"(0[-0]*)(?:\.(0+))?(%?)")
# calamine allocates the whole rectangle around the filled cells.
_MAX_AREA = 100_000_000


class CellFormats:
    def __init__(self, archive: ZipFile) -> None:
        self._archive = archive
        targets = {link.get("Id"): link.get("Target", "") for link in fromstring(self._part("_rels/workbook.xml.rels"))}
        self._sheet_parts = {
            sheet.get("name"): targets[value].removeprefix("/xl/")
            for sheet in fromstring(self._part("workbook.xml")).iterfind("{*}sheets/{*}sheet")
            for key, value in sheet.items()
            if key.endswith("}id")
        }
        self._by_style = dict(self._digit_formats()) if "xl/styles.xml" in archive.namelist() else {}

    def overrides(self, sheet: str) -> dict[tuple[int, int], str | None]:
        """By row and column, from 0: the text that a cell shows, or None for a formula with no usable value."""
        xml = self._part(self._sheet_parts[sheet])
        _check_area(xml, sheet)
        if not self._by_style and not re.search(rb't="e"|[<:]f[ >]', xml):
            return {}
        found: dict[tuple[int, int], str | None] = {}
        for _, element in iterparse(BytesIO(xml)):
            if element.tag.endswith("}row"):
                element.clear()
            elif element.tag.endswith("}c") and (address := element.get("r")):
                kind, value = element.get("t", "n"), element.findtext("{*}v")
                if kind == "e" or (kind == "n" and not value and element.find("{*}f") is not None):
                    found[_position(address)] = None
                elif kind == "n" and value and (pattern := self._by_style.get(element.get("s", "0"))):
                    found[_position(address)] = _formatted(float(value), pattern)
        return found

    def _part(self, name: str) -> bytes:
        return self._archive.read(f"xl/{name}")

    def _digit_formats(self) -> Iterator[tuple[str, re.Match[str]]]:
        styles = fromstring(self._part("styles.xml"))
        custom = {f.get("numFmtId", ""): f.get("formatCode", "") for f in styles.iterfind("{*}numFmts/{*}numFmt")}
        codes = _BUILT_IN_FORMATS | custom
        for index, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf")):
            code = re.sub(r'[\\"]|_.|;.*', "", codes.get(style.get("numFmtId", ""), ""))
            if pattern := _DIGIT_FORMAT.fullmatch(code):
                yield str(index), pattern


def _formatted(number: float, pattern: re.Match[str]) -> str:
    """Padded as the format asks, but never rounded: digits that the sheet hides are still data."""
    mask, decimals, percent = pattern[1], pattern[2] or "", pattern[3]
    exact = Decimal(f"{abs(number):.15g}").scaleb(2 if percent else 0)
    whole, _, fraction = f"{exact:f}".partition(".")
    digits = list(whole.zfill(mask.count("0")))
    masked = [digits.pop() if mark == "0" else mark for mark in reversed(mask)]
    fraction = fraction.ljust(len(decimals), "0")
    return "".join(["-" * (number < 0), *digits, *reversed(masked), fraction and f".{fraction}", percent])


def _position(address: str) -> tuple[int, int]:
    letters = address.rstrip("0123456789")
    column = sum((ord(letter) - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters)))
    return int(address[len(letters) :]) - 1, column - 1


def _check_area(xml: bytes, sheet: str) -> None:
    rows = columns = 0
    for cell in re.finditer(rb'c r="([A-Z]{2,3}\d+)"[^<>/]*>', xml):
        columns = max(columns, _position(cell[1].decode())[1])
    if columns:
        rows = max(map(int, re.findall(rb'c r="[A-Z]+(\d+)"[^<>/]*>', xml)))
    if rows * columns > _MAX_AREA:
        raise InputError(f"Sheet {sheet} spans over {_MAX_AREA:,} cells.", "Delete the cells far from the table.")
