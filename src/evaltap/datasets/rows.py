"""Rows from any source, and where each of them was written."""

from collections.abc import Callable, Iterable
from typing import Any

from msgspec import Struct

from evaltap.core.errors import InputError, Problem

MAX_PROBLEMS = 20


class Rows(Struct):
    # Each row with its position: a line, or an index. An `InputError` stands for a row that could not be read.
    items: Iterable[tuple[int, Any]]
    # The file, and the place of a position in it. Rows given in Python have neither.
    name: str = ""
    place_of: Callable[[int], str] | None = None
    # Every value is the text of a cell.
    from_cells: bool = False


class RowProblems:
    """Collects the problems of many rows, and stops the reading once there are enough to act on."""

    def __init__(self, rows: Rows) -> None:
        self._place_of = rows.place_of
        self._found: list[tuple[int, Problem]] = []

    def __bool__(self) -> bool:
        return bool(self._found)

    def describe(self, position: int) -> str:
        return self._place_of(position) if self._place_of else f"case {position + 1}"

    def add(self, position: int, error: InputError) -> None:
        placed = error.at(self._place_of(position)) if self._place_of else error.under(position)
        self._found += [(position, problem) for problem in placed.problems]
        if len(self._found) > MAX_PROBLEMS:
            *shown, first_left_out = self._in_order()[: MAX_PROBLEMS + 1]
            more = Problem("More problems follow.", "Fix those above first.", first_left_out.place, first_left_out.path)
            raise InputError.of([*shown, more])

    def raise_any(self) -> None:
        if self._found:
            raise InputError.of(self._in_order())

    def _in_order(self) -> list[Problem]:
        return [problem for _, problem in sorted(self._found, key=lambda found: found[0])]
