"""Cases that are not independent of each other, and the names of the splits that must keep them together."""

from collections.abc import Sequence

from evaltap.core.case import Case
from evaltap.core.jsondata import content_hash
from evaltap.text.normalise import normalise
from evaltap.text.templates import as_text

SPLIT_NAMES = {"train": "train", "test": "test"} | dict.fromkeys(("validation", "valid", "val", "dev"), "validation")


def plain(text: str) -> str:
    return " ".join(normalise(text, ignore_case=True).split())


def inputs_key(case: Case) -> str:
    """Equal for inputs that differ only in case, spacing or Unicode form."""
    return content_hash(sorted((name, plain(as_text(value))) for name, value in case.inputs.items()))


def families_of(cases: Sequence[Case]) -> list[list[int]]:
    """The positions of the cases that a group or equal inputs connect."""
    parents = list(range(len(cases)))

    def root(at: int) -> int:
        while parents[at] != at:
            parents[at] = parents[parents[at]]
            at = parents[at]
        return at

    first: dict[tuple[str, str], int] = {}
    for at, case in enumerate(cases):
        for key in [("inputs", inputs_key(case)), *([("group", case.group)] if case.group else [])]:
            parents[root(at)] = root(first.setdefault(key, at))
    families: dict[int, list[int]] = {}
    for at in range(len(cases)):
        families.setdefault(root(at), []).append(at)
    return list(families.values())
