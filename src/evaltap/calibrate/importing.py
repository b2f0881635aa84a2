"""A file's rows as labels, each tied to the very output that it is about."""

from collections import defaultdict
from functools import cached_property
from math import isfinite
from pathlib import Path
from typing import Any

from msgspec import Struct

from evaltap.calibrate.outputs import Judged, Outputs, answer_or_output
from evaltap.calibrate.spellings import VERDICTS, folded, meaning_of, number_in
from evaltap.calibrate.tables import Row, Source, cell, label_columns, labeller_in, read_table, repeat_in
from evaltap.core.calibration import Label, LabellerKind
from evaltap.core.errors import InputError
from evaltap.core.jsondata import as_data, content_hash
from evaltap.datasets.json_rows import parse_json_cell
from evaltap.datasets.names import clean_name
from evaltap.datasets.values import is_blank
from evaltap.engine.reading import executions_of
from evaltap.store import Store
from evaltap.text.templates import as_text


class Reading(Struct, kw_only=True):
    """What the user says of a whole file."""

    by: str | None = None
    kind: LabellerKind | None = None
    # For labels on a scale: the lowest that passes.
    pass_mark: float | None = None
    column: str | None = None


def read_labels(store: Store, outputs: Outputs, source: Source, reading: Reading) -> tuple[list[Label], int]:
    """The labels, and the number of rows that have none. Raises `InputError` if any row is wrong."""
    if reading.kind not in (None, "person", "model"):
        raise InputError(f"`{reading.kind}` is no kind of labeller.", "Give person or model.")
    if reading.pass_mark is not None and not isfinite(reading.pass_mark):
        raise InputError("The pass mark must be a number.", "Give the lowest label that passes.")
    finder, place = _Finder(store, outputs), str(source) if isinstance(source, Path) else ""
    labels: dict[tuple[str, str], Label] = {}
    written: list[str] = []

    def take(row: Row) -> None:
        written.append(folded(given := cell(row, "label") or ""))
        if not given:
            return
        passed, value = _verdict(given, reading.pass_mark)
        by, kind = labeller_in(row, reading.by, reading.kind)
        key, note = finder.output_id(row), as_text(row.get("note")).strip()
        label = Label(check=outputs.check, output_id=key, by=by, kind=kind, passed=passed, value=value, note=note)
        earlier = labels.setdefault((key, by), label)
        if (earlier.passed, earlier.value) != (passed, value):
            raise InputError(f"{by} gave this output another label in an earlier row.", "Keep one of them.")

    read_table(source, label_columns(reading.column), "label", take)
    if not labels:
        raise InputError("No row has a label.", "Fill in the `label` column with pass or fail.", place=place)
    if {"0", "x"} <= set(written):
        raise InputError("Beside `X`, the digit `0` could mean the letter O.", "Use O and X, or 1 and 0.", place=place)
    return list(labels.values()), written.count("")


def _verdict(given: str, pass_mark: float | None) -> tuple[bool, float | None]:
    number = number_in(given)
    if number is None:
        return meaning_of(given, VERDICTS, "Write pass or fail, or leave it blank."), None
    if pass_mark is not None:
        return number >= pass_mark, number
    if number not in (0, 1):
        raise InputError(f"`{given}` is a number on a scale.", "Give the lowest that passes, with --pass-mark.")
    return number == 1, None


class _Finder:
    """Finds the output that a row is about."""

    def __init__(self, store: Store, outputs: Outputs) -> None:
        self._store, self._outputs = store, outputs
        self._known = {each.output_id for each in outputs.judged}
        self._by_case: defaultdict[str, list[Judged]] = defaultdict(list)
        for each in outputs.judged:
            self._by_case[clean_name(each.case_id)].append(each)

    def output_id(self, row: Row) -> str:
        run, check = self._outputs.run.id, self._outputs.check
        if key := cell(row, "output_id"):
            if key.lower() not in self._known:
                message = f"`{key[:40]}` is no output that `{check}` graded in run {run}."
                raise InputError(message, "Import the file into the run that it was drawn from.")
            return key.lower()
        case_id, repeat, has_output = cell(row, "id"), repeat_in(row), not is_blank(row.get("output"))
        if case_id is None and not has_output:
            raise InputError("Nothing says which output this label is for.", "Give its `id` or its `output`.")
        found = self._by_text.get(_looks(row["output"]), set()) if has_output else self._known
        if case_id is not None:
            of_case = {each.output_id for each in self._by_case.get(case_id, ()) if repeat in (None, each.repeat)}
            if not of_case:
                which = f"case `{case_id[:40]}`" + (f", repeat {repeat}," if repeat is not None else "")
                raise InputError(f"`{check}` graded no {which} in run {run}.", "`evaltap show --all` lists the ids.")
            found = of_case & found
        if not found:
            raise InputError(f"This is not the output that run {run} has.", "Name the run that was labelled.")
        if len(found) > 1:
            needed = "`repeat`, counting from 0" if case_id else "`id`"
            raise InputError(f"This row fits {len(found)} different outputs of run {run}.", f"Add its {needed}.")
        return next(iter(found))

    @cached_property
    def _by_text(self) -> dict[str, set[str]]:
        keys = {(each.case_id, each.repeat): each.output_id for each in self._outputs.judged}
        index: defaultdict[str, set[str]] = defaultdict(set)
        for each in executions_of(self._store, self._outputs.run):
            if key := keys.get((each.case.id, each.repeat)):
                for shown in (each.trace.output, answer_or_output(each.trace)):
                    index[_looks(shown)].add(key)
        return index


def _looks(output: Any) -> str:
    """Equal for an output and its copy in a spreadsheet, which may be spaced differently or guarded with `'`."""
    value = parse_json_cell(output) if isinstance(output, str) else as_data(output)
    return content_hash(value if isinstance(value, dict | list) else clean_name(as_text(value)).lstrip("'").split())
