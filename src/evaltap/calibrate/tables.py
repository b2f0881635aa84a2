"""The rows of a file of labels or verdicts, under our names for their columns."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from evaltap.calibrate.spellings import COLUMNS, KINDS, folded, meaning_of
from evaltap.core.calibration import LabellerKind
from evaltap.core.errors import AppError, InputError
from evaltap.core.jsondata import as_data
from evaltap.core.words import some_of
from evaltap.datasets.cases import rows_of
from evaltap.datasets.columns import Columns
from evaltap.datasets.names import clean_name, folded_name
from evaltap.datasets.rows import RowProblems
from evaltap.datasets.values import label as text_of

Source = Path | Iterable[Mapping[str, Any]]
Row = dict[str, Any]


def read_table(source: Source, columns: Mapping[str, Sequence[str]], needed: str, take: Callable[[Row], None]) -> None:
    """Hand each row to `take`, and then raise the problems of all of them, each with its line."""
    rows = rows_of(source, Columns({}, [name for names in columns.values() for name in names], ()), None)
    problems, place = RowProblems(rows), rows.name
    layouts: dict[tuple[Any, ...], dict[str, Any]] = {}
    for position, row in rows.items:
        if not isinstance(row, Mapping):
            unreadable = row if isinstance(row, InputError) else InputError("A row must map column names to values.")
            problems.add(position, unreadable)
            continue
        if (keys := tuple(row)) not in layouts:
            layouts[keys] = _layout(keys, columns, place)
        try:
            take({name: as_data(row[key]) for name, key in layouts[keys].items()})
        except InputError as error:
            problems.add(position, error)
        except AppError as error:  # A value that is nested too deeply.
            problems.add(position, InputError(str(error), "Give plain text."))
    if layouts and not any(needed in layout for layout in layouts.values()):
        found = some_of([str(key) for key in next(iter(layouts))])
        fix = f"Rename one of these{', or give it with --column' * (needed == 'label')}: {found}."
        raise InputError(f"There is no column `{columns[needed][0]}`.", fix, place=place)
    problems.raise_any()


def label_columns(column: str | None) -> Mapping[str, Sequence[str]]:
    """`column` is the one that holds the labels, if the user named it."""
    if column is None:
        return COLUMNS
    return {name: [each for each in names if each != _column_name(column)] for name, names in COLUMNS.items()} | {
        "label": [column]
    }


def cell(row: Row, name: str) -> str | None:
    """None if it is blank."""
    try:
        return clean_name(text_of(row.get(name)) or "") or None
    except InputError:
        raise InputError(f"`{name}` must be text or a number.", "Give one value.") from None


def repeat_in(row: Row) -> int | None:
    if (given := cell(row, "repeat")) is None:
        return None
    if not given.isdecimal() or len(given) > 9:
        raise InputError(f"`{given[:40]}` is no repeat.", "Give a whole number, counting from 0.")
    return int(given)


def labeller_in(row: Row, by: str | None, kind: LabellerKind | None) -> tuple[str, LabellerKind]:
    """What the row says, and otherwise what was given for the whole file."""
    if not (name := cell(row, "by") or clean_name(by or "")):
        raise InputError("Nothing says who or what gave this label.", "Give --by NAME, or add a column `by`.")
    stated = cell(row, "kind")
    # Beside no `by`, any other word under `kind` is about the case.
    if stated and ("by" in row or folded(stated) in KINDS):
        return name, meaning_of(stated, KINDS, "A `kind` is person or model.")
    return name, kind or "unknown"


def _column_name(key: object) -> str:
    return folded_name(str(key)).replace(" ", "_").replace("-", "_")


def _layout(keys: Sequence[Any], columns: Mapping[str, Sequence[str]], place: str) -> dict[str, Any]:
    """The row's key for each of our columns."""
    layout = {}
    for name, spellings in columns.items():
        wanted = list(map(_column_name, spellings))
        found = [key for key in keys if _column_name(key) in wanted]
        found = [key for key in found if _column_name(key) == wanted[0]] or found
        if len(found) > 1:
            message = f"Both `{found[0]}` and `{found[1]}` could be the `{name}` column."
            raise InputError(message, f"Name just one of them `{spellings[0]}`.", place=place)
        if found:
            layout[name] = found[0]
    return layout
