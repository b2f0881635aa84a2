"""One row as one case."""

from collections.abc import Mapping
from typing import Any

from msgspec import structs

from evaltap.core.case import Case
from evaltap.core.errors import InputError
from evaltap.datasets.columns import ABSENT, Columns, Layout
from evaltap.datasets.json_rows import parse_json_cell
from evaltap.datasets.names import RESERVED
from evaltap.datasets.rows import Rows
from evaltap.datasets.values import READERS, data_of, expected_of_cell, is_blank, is_plain, settled


class RowReader:
    def __init__(self, rows: Rows, columns: Columns) -> None:
        self._columns = columns
        self._from_cells = rows.from_cells
        self._from_python = not rows.name
        # None for keys whose problem has been reported, which would otherwise be said of every row.
        self._layouts: dict[tuple[Any, ...], Layout | None] = {}

    def read(self, row: Any) -> Case | None:
        """A new case. Its id is empty if the row gave none, and its repeat, if any, is still among its inputs."""
        if type(row) is not dict:
            if isinstance(row, Case):
                return self._copy(row)
            row = _as_mapping(row)
        keys = tuple(row)
        layout = self._layouts.get(keys)
        if layout is None:
            if keys in self._layouts:
                return None
            self._layouts[keys] = None
            self._layouts[keys] = layout = self._columns.layout(keys)
        inputs = {}
        for name, key in layout.inputs:
            inputs[name] = row[key]
        case = Case("", inputs)
        for name, key in layout.reserved:
            self._set(case, name, row[key], key)
        if layout.named or self._columns.recorded:
            self._set_named(case, row, layout)
        if layout.taken_from_inputs is not None:
            self._unwrap_inputs(case, layout.taken_from_inputs)
        return self._with_data(case)

    def _copy(self, given: Case) -> Case:
        case = structs.replace(given)
        for name in READERS:
            self._set(case, name, getattr(given, name), name)
        if given.recorded:
            case.recorded = tuple(map(data_of, given.recorded))
            for name in self._columns.recorded:
                self._columns.mark_found(name)
        return self._with_data(case)

    def _set(self, case: Case, name: str, value: Any, key: Any) -> None:
        if name != "expected":
            try:
                setattr(case, name, READERS[name](value))
            except InputError as error:
                [problem] = error.problems
                raise InputError(f"`{key}`: {problem.message}", problem.fix, path=(str(key),)) from None
        elif type(value) is str:
            case.expected = expected_of_cell(value) if self._from_cells else value
        elif not is_blank(value):
            case.expected = value

    def _set_named(self, case: Case, row: Mapping[Any, Any], layout: Layout) -> None:
        recorded, outputs = self._columns.recorded, {}
        for name, source in layout.named:
            if (value := source.read(row)) is ABSENT:
                continue
            self._columns.mark_found(name)
            if name in recorded:
                outputs[name] = data_of(value)
            elif name in RESERVED:
                self._set(case, name, value, source.key)
            else:
                case.inputs[name] = value
        if recorded and len(outputs) == len(recorded):
            case.recorded = (outputs if len(recorded) > 1 else outputs[recorded[0]],)

    def _unwrap_inputs(self, case: Case, taken: set[str]) -> None:
        given = case.inputs.get("inputs")
        if self._from_cells and isinstance(given, str):
            given = parse_json_cell(given)
        if isinstance(given, Mapping):
            del case.inputs["inputs"]
            inner = {name: value for name, value in given.items() if name not in taken}
            if both := inner.keys() & case.inputs.keys():
                raise InputError(f"`{min(both)}` is both in `inputs` and beside it.", "Keep one of them.")
            case.inputs = inner | case.inputs

    def _with_data(self, case: Case) -> Case:
        expected = case.expected
        if is_plain(case.inputs) and (expected is None or is_plain(expected)):
            return case
        given = {name: settled(value) for name, value in case.inputs.items()}, settled(expected)
        case.inputs, case.expected = data_of(given[0]), data_of(given[1])
        if self._from_python and not is_plain(list(given)):
            case.original = given
        return case


def _as_mapping(row: Any) -> Mapping[Any, Any]:
    if isinstance(row, InputError):
        raise row
    if isinstance(row, Mapping):
        return row
    if hasattr(row, "inputs") and hasattr(row, "outputs"):
        example = {name: getattr(row, name, None) for name in ("id", "outputs", "metadata")}
        return {"inputs": row.inputs or {}, **example}
    raise InputError(
        f"A case must be a mapping of names to values, not {type(row).__name__}.", "Write it as `{question: ...}`."
    )
