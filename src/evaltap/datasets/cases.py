"""Cases from a file or from Python, each with its own id."""

from array import array
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from evaltap.core.case import Case
from evaltap.core.errors import InputError, Problem
from evaltap.core.jsondata import content_hash
from evaltap.core.limits import MAX_CASES
from evaltap.core.packed import packed
from evaltap.datasets.columns import Columns
from evaltap.datasets.json_rows import json_rows, yaml_rows
from evaltap.datasets.repeats import Repeats
from evaltap.datasets.respelling import Respelling
from evaltap.datasets.row_reader import RowReader
from evaltap.datasets.rows import MAX_PROBLEMS, RowProblems, Rows
from evaltap.datasets.values import is_plain

_ID_LENGTH = 10
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def read_cases(
    source: Path | Iterable[Any],
    *,
    columns: Mapping[str, str] | None = None,
    ignore: Sequence[str] = (),
    recorded: Sequence[str] = (),
    sheet: str | None = None,
    wanted: Collection[str] = (),
) -> Sequence[Case]:
    """The cases of a file, or of dicts, `Case`s or LangSmith examples.

    An input whose name differs from a `wanted` one only in case takes that spelling.
    A problem in a file has a `place`. One in an iterable has a `path` that starts with the row's index.
    """
    chosen = Columns(columns or {}, ignore, recorded)
    rows = rows_of(source, chosen, sheet)
    problems = RowProblems(rows)
    found = _read_rows(rows, chosen, Respelling({*wanted, *(columns or ())}), problems)
    return _folded(found, problems) if chosen.has_repeats else _identified(found, problems)


def packed_cases(cases: Iterable[Case]) -> Sequence[Case]:
    return packed(cases, Case, lambda case: case.original is None and (not case.checks or is_plain(list(case.checks))))


def rows_of(source: Path | Iterable[Any], columns: Columns, sheet: str | None) -> Rows:
    suffix = source.suffix.lower() if isinstance(source, Path) else ""
    if sheet is not None and suffix not in _WORKBOOKS:
        raise InputError("Only a workbook has sheets.", "Remove `sheet`.", place=str(source) if suffix else "")
    if not isinstance(source, Path):
        if isinstance(source, str | bytes | Mapping) or not isinstance(source, Iterable):
            raise InputError(f"The cases must be a list, not {type(source).__name__}.", "Give one mapping per case.")
        return Rows(enumerate(source))
    if suffix in (".json", ".jsonl", ".ndjson"):
        return json_rows(source)
    if suffix in (".yaml", ".yml"):
        return yaml_rows(source)
    if suffix in (".csv", ".tsv", ".txt"):
        from evaltap.datasets.delimited import delimited_rows

        return delimited_rows(source, columns.known_names())
    if suffix in _WORKBOOKS:
        from evaltap.datasets.workbook import workbook_rows

        return workbook_rows(source, columns.known_names(), sheet)
    fix = "Use .csv, .tsv, .xlsx, .xls, .ods, .json, .jsonl or .yaml."
    raise InputError("Cases cannot be read from this kind of file.", fix, place=str(source))


def _read_rows(
    rows: Rows, columns: Columns, respelling: Respelling, problems: RowProblems
) -> Iterator[tuple[int, Case]]:
    read, count = RowReader(rows, columns).read, 0
    # Held back, because a column that no row has is one problem and not one for each row.
    incomplete: list[tuple[int, str]] = []
    for count, (position, row) in enumerate(rows.items, 1):
        if count > MAX_CASES:
            raise InputError(f"There are more than {MAX_CASES:,} cases.", "Split them.", place=rows.name)
        try:
            if (case := read(row)) is None:
                continue
            respelling.apply(case)
        except InputError as error:
            problems.add(position, error)
            continue
        if columns.recorded and not case.recorded:
            incomplete.append((position, "` or `".join(columns.recorded)))
        elif columns.has_repeats and "repeat" not in case.inputs:
            incomplete.append((position, "repeat"))
        else:
            yield position, case
    if not count:
        raise InputError("There are no cases.", "Add at least one. A table needs a header above it.", place=rows.name)
    if not problems and (missing := columns.missing()):
        raise InputError.of(Problem(f"There is no column `{name}`.", columns.listing(), rows.name) for name in missing)
    for position, name in incomplete[: MAX_PROBLEMS + 1]:
        problems.add(position, InputError(f"This row has no `{name}`.", columns.listing()))


def _identified(found: Iterable[tuple[int, Case]], problems: RowProblems) -> Sequence[Case]:
    positions = array("q")

    def noting_positions() -> Iterator[Case]:
        for position, case in found:
            positions.append(position)
            yield case

    # The ids are gathered afterwards, so that they are never in memory beside the file's text.
    cases = packed_cases(noting_positions())
    given: dict[str, int] = {}
    for index, case in enumerate(cases):
        if case.id and (first := given.setdefault(case.id, index)) != index:
            message = f"The id `{case.id}` is also at {problems.describe(positions[first])}."
            problems.add(positions[index], InputError(message, "Give each case its own id.", path=("id",)))
    problems.raise_any()
    return cases if len(given) == len(cases) else packed_cases(_with_ids(cases, given))


def _with_ids(cases: Iterable[Case], given: Collection[str]) -> Iterator[Case]:
    copies: dict[str, int] = {}
    for case in cases:
        if not case.id:
            stem = content_hash(case.inputs, _ID_LENGTH)
            while not case.id or case.id in given:
                copies[stem] = copy = copies.get(stem, 0) + 1
                case.id = stem if copy == 1 else f"{stem}-{copy}"
        yield case


def _folded(found: Iterable[tuple[int, Case]], problems: RowProblems) -> Sequence[Case]:
    repeats = Repeats(problems)
    for position, case in found:
        repeat = case.inputs.pop("repeat")
        case.id = case.id or content_hash(case.inputs, _ID_LENGTH)
        try:
            repeats.add(position, case, repeat)
        except InputError as error:
            problems.add(position, error)
    problems.raise_any()
    return repeats.cases()
