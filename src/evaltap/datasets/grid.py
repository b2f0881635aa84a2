"""A grid of cells, from a CSV file or a sheet, as rows under a header."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any

from evaltap.core.errors import InputError
from evaltap.datasets.names import clean_name, folded_name

# The header is looked for among this many filled rows.
SAMPLE_ROWS = 50

Line = tuple[int, list[str]]


def filled(cells: Sequence[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def names_a_column(cells: Sequence[str], known: Collection[str]) -> bool:
    return any(len(cell) < 200 and folded_name(cell) in known for cell in cells)


def looks_like_names(cells: Sequence[str]) -> bool:
    names = [clean_name(cell) for cell in cells if cell.strip()]
    return all(len(name) <= 60 and not re.search(r"^[\d\W]+$|[.?!:。？！]$", name) for name in names)


def find_header(sample: Sequence[Line], known: Collection[str]) -> int:
    """The index of the header among the first filled rows. Rows above it are titles and notes."""
    widths = [filled(cells) for _, cells in sample]
    wide = [index for index, width in enumerate(widths) if width > 1]
    if not wide:
        # With one column, a title is several words, followed by a gap or by a name that we know.
        if len(sample) < 3 or " " not in "".join(sample[0][1]).strip() or names_a_column(sample[0][1], known):
            return 0
        is_apart = _gap_after(sample, 0) and not _gap_after(sample, 1) and looks_like_names(sample[1][1])
        return int(is_apart or names_a_column(sample[1][1], known))
    first = wide[0]
    if names_a_column(sample[first][1], known) and looks_like_names(sample[first][1]):
        return first
    # A note can fill several cells, as in `Exported:, 2024-05-01`, but it is narrower than the table or set apart.
    for index in wide[1:10]:
        cells = sample[index][1]
        is_wider, is_apart = widths[index] > max(widths[:index]), _gap_after(sample, index - 1)
        signs = is_wider + is_apart + (not looks_like_names(sample[first][1])) + names_a_column(cells, known)
        if signs >= 2 and looks_like_names(cells):
            return index
    return first


def _gap_after(sample: Sequence[Line], index: int) -> bool:
    line, cells = sample[index]
    return sample[index + 1][0] > line + 1 + sum(cell.count("\n") for cell in cells)


def rows_under(header: Line, body: Iterable[Line], place_of: Callable[[int], str]) -> Iterator[tuple[int, Any]]:
    header_line, header_cells = header
    names = [clean_name(cell) for cell in header_cells]
    if "\0" in "".join(names):
        fix = "Save the file as UTF-8."
        raise InputError("This is UTF-16 with no byte order mark, or not text.", fix, place=place_of(header_line))
    seen: set[str] = set()
    for name in filter(None, names):
        if name in seen:
            raise InputError(f"Two columns are named `{name}`.", "Rename one.", place=place_of(header_line))
        seen.add(name)
    width, all_named = len(names), all(names)
    for line, cells in body:
        if cells == header_cells and width > 1:
            continue  # Files were joined.
        if len(cells) != width or not all_named:
            if stray := _stray_cell(names, cells):
                yield line, stray
                continue
            cells = cells + [""] * (width - len(cells))
        row = dict(zip(names, cells, strict=False))
        if not all_named:
            del row[""]
        yield line, row


def _stray_cell(names: list[str], cells: list[str]) -> InputError | None:
    for index, cell in enumerate(cells):
        # pandas and R write row numbers in a first column that has no name.
        if cell.strip() and (index >= len(names) or not names[index]) and not (index == 0 and cell.isdigit()):
            return InputError(
                f"Cell {index + 1}, `{cell.strip()[:40]}`, is under no column name.",
                "Name the column, or put double quotes around text that holds the separator.",
            )
    return None
