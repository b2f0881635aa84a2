"""Which column of a row plays which part in a case."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from msgspec import Struct

from evaltap.core.errors import InputError
from evaltap.datasets.json_rows import parse_json_cell
from evaltap.datasets.names import LANGSMITH, RESERVED, clean_name, folded_name, misspelt_reserved

ABSENT: Any = object()
# What LangSmith exports beside an example's own fields.
_BOOKKEEPING = ("dataset_id", "created_at", "modified_at", "source_run_id", "attachments")


class Source(Struct, frozen=True):
    """Where a value is: a key of the row, then steps into what that holds."""

    key: Any
    steps: tuple[str, ...] = ()

    def read(self, row: Mapping[Any, Any]) -> Any:
        value = row[self.key]
        for step in self.steps:
            if isinstance(value, str):
                value = parse_json_cell(value)
            if isinstance(value, Mapping) and step in value:
                value = value[step]
            elif isinstance(value, list) and step.isdecimal() and int(step) < len(value):
                value = value[int(step)]
            else:
                return ABSENT
        return value


class Layout(Struct):
    """The parts of every row that has certain keys."""

    # Our name and the row's key, for values that are taken as they stand.
    inputs: list[tuple[str, Any]] = []
    reserved: list[tuple[str, Any]] = []
    # Our name and where to look, for columns that the user named.
    named: list[tuple[str, Source]] = []
    # The keys of a LangSmith row's `inputs` that were mapped. None for any other row.
    taken_from_inputs: set[str] | None = None


class Columns:
    """The user's choice of columns, applied to rows whose keys may differ."""

    def __init__(self, mapping: Mapping[str, str], ignore: Sequence[str], recorded: Sequence[str]) -> None:
        self.recorded = [_our_name(name) for name in recorded]
        self._mapping = {_our_name(ours): theirs for ours, theirs in mapping.items()}
        self.has_repeats = bool(recorded) and "repeat" in self._mapping
        self._mapping |= {name: name for name in self.recorded if name not in self._mapping}
        if any(self._mapping[name] == self._mapping.get("expected") for name in self.recorded):
            message = f"`{self._mapping['expected']}` is both the recorded output and `expected`."
            raise InputError(message, "Name two columns: an output always equals itself.")
        self._ignore = ignore
        self._unseen = dict.fromkeys([*self._mapping.values(), *ignore])
        self._seen: dict[str, None] = {}

    def known_names(self) -> set[str]:
        """Folded names that mark a row of cells as the header."""
        return {*RESERVED, *LANGSMITH, *map(folded_name, self._unseen)}

    def mark_found(self, ours: str) -> None:
        self._unseen.pop(self._mapping[ours], None)

    def missing(self) -> list[str]:
        """The columns that the user named and that no row had."""
        return list(self._unseen)

    def listing(self) -> str:
        return f"The columns are: {', '.join(list(self._seen)[:50])}."

    def layout(self, keys: Iterable[Any]) -> Layout:
        by_name = _keys_by_name(keys)
        self._seen |= dict.fromkeys(by_name)
        layout = Layout()
        sources = {ours: _find(theirs, by_name) for ours, theirs in self._mapping.items()}
        layout.named = [(ours, source) for ours, source in sources.items() if source]
        used = [source for _, source in layout.named]
        for name in self._ignore:
            if (source := _find(name, by_name)) and not source.steps:
                self._unseen.pop(name, None)
                used.append(source)
        inputs_key = next((key for name, key in by_name.items() if folded_name(name) == "inputs"), ABSENT)
        taken = {source.key for source in used if not source.steps}
        # A column that holds the output must not also be what the output is compared with.
        taken |= {source.key for ours, source in layout.named if ours in self.recorded and source.key != inputs_key}
        free = {name: key for name, key in by_name.items() if key not in taken}
        if inputs_key is not ABSENT or sources.get("inputs"):
            layout.taken_from_inputs = {
                step for source in used if source.key == inputs_key for step in source.steps[:1]
            }
        self._place_free_columns(free, {source.key for source in used}, layout)
        return layout

    def _place_free_columns(self, free: dict[str, Any], reached_into: set[Any], layout: Layout) -> None:
        holders = {ours: self._mapping[ours] for ours, _ in layout.named}
        for name, key in free.items():
            part = _part_of(name, is_langsmith=layout.taken_from_inputs is not None)
            # The rest of a column that a path reaches into may hold the answer too, so the app gets none of it.
            if part is None or (key in reached_into and (part in holders or part not in (*RESERVED, "inputs"))):
                continue
            if part in holders:
                message = f"Both `{holders[part]}` and `{name}` would be `{part}`."
                raise InputError(message, "Remove one, or list it under `ignore`.", path=(str(key),))
            holders[part] = name
            if part not in RESERVED and (meant := misspelt_reserved(folded_name(name))):
                fix = f"Rename it to `{meant}`. If it is an input, say so with `columns: {{{name}: {name}}}`."
                raise InputError(f"`{name}` looks like `{meant}`, but would go to the app.", fix, path=(str(key),))
            (layout.reserved if part in RESERVED else layout.inputs).append((part, key))


def _our_name(name: str) -> str:
    return folded_name(name) if folded_name(name) in RESERVED else clean_name(name)


def _part_of(name: str, is_langsmith: bool) -> str | None:
    """A reserved name, the name of an input, or None for a column that plays no part."""
    folded = folded_name(name)
    if folded == "reference_outputs" or (is_langsmith and folded == "outputs"):
        return "expected"
    if is_langsmith and folded in _BOOKKEEPING:
        return None
    return folded if folded in RESERVED or folded == "inputs" else name


def _keys_by_name(keys: Iterable[Any]) -> dict[str, Any]:
    by_name: dict[str, Any] = {}
    for key in keys:
        name = clean_name(str(key))
        if name in by_name:
            raise InputError(f"Two columns are named `{name}`.", "Rename one.", path=(str(key),))
        by_name[name] = key
    return by_name


def _find(column: str, by_name: dict[str, Any]) -> Source | None:
    """The column of that name, or else the start of that dotted path."""
    wanted = clean_name(column)
    root, *steps = wanted.split(".")
    for name, rest in ((wanted, []), (root, steps)):
        alike = [name] if name in by_name else [each for each in by_name if folded_name(each) == folded_name(name)]
        if len(alike) == 1:
            return Source(by_name[alike[0]], tuple(rest))
    return None
