"""Gives inputs the spelling that the suite uses, so that a column `Question` serves a parameter `question`."""

from collections.abc import Collection

from evaltap.core.case import Case
from evaltap.core.errors import InputError
from evaltap.datasets.names import folded_name


class Respelling:
    def __init__(self, wanted: Collection[str]) -> None:
        self._wanted = wanted
        self._by_fold: dict[str, list[str]] = {}
        for name in wanted:
            self._by_fold.setdefault(folded_name(name), []).append(name)
        self._changes: dict[tuple[str, ...], dict[str, str]] = {}

    def apply(self, case: Case) -> None:
        """Before the case has its id, which is then that of the same row in a tidy file."""
        names = tuple(case.inputs)
        if (changes := self._changes.get(names)) is None:
            self._changes[names] = {}  # A clash is reported once, not for each row.
            changes = self._changes[names] = self._changes_to(names)
        if changes:
            case.inputs = {changes.get(name, name): value for name, value in case.inputs.items()}
            if case.original:
                given, expected = case.original
                case.original = {changes.get(name, name): value for name, value in given.items()}, expected

    def _changes_to(self, names: tuple[str, ...]) -> dict[str, str]:
        sources: dict[str, str] = {}
        for name in names:
            spellings = self._by_fold.get(folded_name(name), [])
            if name in self._wanted or len(spellings) != 1 or spellings[0] in names:
                continue
            if (first := sources.setdefault(spellings[0], name)) != name:
                raise InputError(f"Both `{first}` and `{name}` would be `{spellings[0]}`.", "Rename or remove one.")
        return {name: wanted for wanted, name in sources.items()}
