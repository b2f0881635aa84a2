"""Rows that record several executions of one case."""

from collections import Counter
from typing import Any

from evaltap.core.case import Case
from evaltap.core.errors import InputError
from evaltap.core.limits import MAX_REPEATS
from evaltap.datasets.rows import RowProblems
from evaltap.datasets.values import label


class Repeats:
    """Folds rows that share an id into one case, with its outputs in the order of their repeats."""

    def __init__(self, problems: RowProblems) -> None:
        self._problems = problems
        self._first: dict[str, tuple[int, Case]] = {}
        self._outputs: dict[str, dict[str, tuple[int, Any]]] = {}
        self._reported: set[str] = set()

    def add(self, position: int, case: Case, repeat: Any) -> None:
        name = label(repeat)
        if name is None:
            raise InputError("This row has no repeat.", "Number it.")
        first_position, first = self._first.setdefault(case.id, (position, case))
        outputs = self._outputs.setdefault(case.id, {})
        if name in outputs:
            where = self._problems.describe(outputs[name][0])
            raise InputError(f"Repeat {name} of `{case.id}` is also at {where}.", "Give each row its own repeat.")
        outputs[name] = position, case.recorded[0]
        if (differing := _differences(first, case)) and differing not in self._reported:
            self._reported.add(differing)
            where = self._problems.describe(first_position)
            message = f"This repeat of `{case.id}` differs from the one at {where} in {differing}."
            raise InputError(message, "List a column that varies under `ignore`, or under `recorded` to keep it.")

    def cases(self) -> list[Case]:
        [(usual, _)] = Counter(map(len, self._outputs.values())).most_common(1)
        for position, case in self._first.values():
            outputs = self._outputs[case.id]
            if len(outputs) > MAX_REPEATS:
                message = f"`{case.id}` has more than {MAX_REPEATS:,} repeats."
                self._problems.add(position, InputError(message, "Check which column is mapped to `id`."))
            elif len(outputs) != usual:
                message = f"`{case.id}` has {len(outputs)} of its repeats where other cases have {usual}."
                self._problems.add(position, InputError(message, "Give every case the same number of rows."))
            # Shorter names come first, so that 10 follows 9.
            case.recorded = tuple(outputs[name][1] for name in sorted(outputs, key=lambda name: (len(name), name)))
        self._problems.raise_any()
        return [case for _, case in self._first.values()]


def _differences(first: Case, other: Case) -> str:
    names = [name for name in first.inputs | other.inputs if first.inputs.get(name) != other.inputs.get(name)]
    fields = ("expected", "metadata", "tags", "group", "split", "checks")
    names += [name for name in fields if getattr(first, name) != getattr(other, name)]
    return ", ".join(f"`{name}`" for name in names)
