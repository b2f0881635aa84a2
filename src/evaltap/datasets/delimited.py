"""Rows from CSV and TSV files."""

import csv
import re
from collections import Counter, deque
from collections.abc import Collection, Iterator
from itertools import dropwhile, islice
from pathlib import Path
from typing import Any

from evaltap.core.errors import InputError
from evaltap.core.limits import MAX_FILE_BYTES
from evaltap.datasets.files import read_text, without_fence
from evaltap.datasets.grid import SAMPLE_ROWS, Line, filled, find_header, looks_like_names, names_a_column, rows_under
from evaltap.datasets.rows import Rows


def delimited_rows(path: Path, known: Collection[str]) -> Rows:
    return Rows(_items(path, known), str(path), lambda line: f"{path}:{line}", from_cells=True)


def _items(path: Path, known: Collection[str]) -> Iterator[tuple[int, Any]]:
    text = without_fence(read_text(path)).removesuffix("\x1a")
    # The limit is global, and the app under test shares this process.
    usual_limit = csv.field_size_limit(MAX_FILE_BYTES)
    try:
        if declared := re.match(r'"?sep=(.)"?[,;\t]*(?=\n)', text, re.IGNORECASE):
            text, delimiter = text[declared.end() :], declared[1]
        else:
            candidates = "\t,;|" if path.suffix.lower() == ".tsv" else ",;\t|"
            delimiter = max(candidates, key=lambda candidate: _fitness(_sample(text, candidate), known))
        yield from _table(text, delimiter, known, path)
    finally:
        csv.field_size_limit(usual_limit)


def _table(text: str, delimiter: str, known: Collection[str], path: Path) -> Iterator[tuple[int, Any]]:
    sample = _sample(text, delimiter)
    if not sample:
        return
    sample = list(dropwhile(lambda line: line[1][0].startswith("# "), sample)) if _has_comments(sample) else sample
    index = find_header(sample, known)
    one_column = _is_one_column(sample, index, known, path)
    if one_column and len(sample[index][1]) > 1:
        index = 0
    header = sample[index][1]
    spaced = len(header) > 1 and all(cell.startswith(" ") for cell in header[1:])
    quoting = csv.QUOTE_NONE if delimiter == "\t" and not _has_valid_quotes(text) else csv.QUOTE_MINIMAL
    lines = _records(text, path, delimiter=delimiter, skipinitialspace=spaced, quoting=quoting, strict=True)
    if one_column:
        lines = ((line, [delimiter.join(cells)]) for line, cells in lines)
    for line in lines:
        if line[0] >= sample[index][0]:
            yield from rows_under(line, lines, lambda number: f"{path}:{number}")


def _lines(text: str) -> Iterator[str]:
    """Split lazily, and only at `\\n`."""
    return map(re.Match.group, re.finditer(r".*\n|.+", text))


def _records(text: str, path: Path | None, **dialect: Any) -> Iterator[Line]:
    """The filled records, each with the line on which it starts."""
    reader = csv.reader(_lines(text), **dialect)
    line = 1
    try:
        for cells in reader:
            if "".join(cells).strip():
                yield line, cells
            line = reader.line_num + 1
    except csv.Error:
        message = "A cell that starts with a double quote does not end with one."
        fix = 'Put the whole cell in double quotes, and write each quote inside it as "".'
        raise InputError(message, fix, place=f"{path}:{line}") from None


def _sample(text: str, delimiter: str) -> list[Line]:
    return list(islice(_records(text, None, delimiter=delimiter), SAMPLE_ROWS))


def _has_comments(sample: list[Line]) -> bool:
    """Whether the file opens with `# ` lines. A header such as `# of items,question` is as wide as the last row."""
    first, last = sample[0][1], sample[-1][1]
    return not last[0].startswith("# ") and (len(first) == 1 or len(first) != len(last))


def _has_valid_quotes(text: str) -> bool:
    """Spreadsheets quote the cells of a tab-separated file. Most scripts do not, so their quotes are text."""
    try:
        deque(csv.reader(_lines(text), delimiter="\t", strict=True), maxlen=0)
    except csv.Error:
        return False
    return True


def _fitness(sample: list[Line], known: Collection[str]) -> tuple[bool, bool, float, int]:
    """How well a delimiter splits the sample into a table."""
    split = [cells for _, cells in sample if len(cells) > 1]
    if not split:
        return False, False, 0, 0
    header = sample[find_header(sample, known)][1]
    agreeing = Counter(map(len, split))[len(header)]
    is_named = len(header) > 1 and names_a_column(header, known)
    return is_named, len(sample[0][1]) > 1 and agreeing > 1, agreeing / len(sample), len(header)


def _is_one_column(sample: list[Line], header_index: int, known: Collection[str], path: Path) -> bool:
    """Whether the first line names the only column, whose text may hold the delimiter, or is a title."""
    (first_line, first), (header_line, header) = sample[0], sample[header_index]
    if len(first) > 1:
        return False
    if len(header) == 1 or names_a_column(first, known):
        return True
    if filled(header) == 1 or names_a_column(header, known):
        return False
    is_prose = any(cell.startswith(" ") for cell in header[1:]) or not looks_like_names(header)
    is_table = not is_prose and all(len(cells) == len(header) for _, cells in sample[header_index:])
    is_name = re.fullmatch(r"[\w.-]+", first[0].strip())
    if is_table and (not is_name or header_line > first_line + header_index):
        return False
    if is_name and not is_table:
        return True
    message = f"`{first[0][:40]}` could be a title, or the name of the only column."
    fix = "Remove the title, or put double quotes around each cell of the column."
    raise InputError(message, fix, place=f"{path}:{first_line}")
