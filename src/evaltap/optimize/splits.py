"""Which cases teach, which choose, and which stay sealed until the end."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from msgspec import Struct, structs

from evaltap.calibrate.families import SPLIT_NAMES, families_of
from evaltap.core.case import Case
from evaltap.core.errors import InputError
from evaltap.core.jsondata import content_hash
from evaltap.text.templates import as_text

T = TypeVar("T")

_SHARES = {"test": 0.4, "train": 0.3, "validation": 0.3}


class Splits(Struct):
    """Each list is in an order whose every beginning is balanced by label."""

    train: list[Case]
    validation: list[Case]
    test: list[Case]
    # Cases that share a group or their inputs with a case of a later split.
    left_out: int


def split_cases(cases: Sequence[Case]) -> Splits:
    """No seed of the user's enters this, so that trying again cannot shop for a kinder test set."""
    label = labeller(cases)
    parts: dict[str, list[list[Case]]] = {name: [] for name in _SHARES}
    free, left_out = [], 0
    for family in _families(cases):
        named = {_split_of(case) for case in family}
        if home := next((name for name in ("test", "validation", "train") if name in named), None):
            kept = [case for case in family if _split_of(case) in (home, None)]
            parts[home].append(kept)
            left_out += len(family) - len(kept)
        else:
            free.append(family)
    if missing := [name for name, families in parts.items() if not families]:
        if len(free) < len(missing) and (donor := next((n for n in ("train", "validation") if parts[n]), None)):
            free, parts[donor], missing = free + parts[donor], [], [*missing, donor]
        # Dealt out in the order of the labels, so that each split gets its share of each.
        for family in sorted(free, key=lambda family: (label(family[0]), content_hash(family[0].inputs))):
            parts[min(missing, key=lambda name: len(parts[name]) / _SHARES[name])].append(family)
    else:
        parts["train"] += free
    if empty := [name for name, families in parts.items() if not families]:
        fix = "Add cases, in three groups or more. About 100 cases are needed to prove a large gain."
        raise InputError(f"No case is left for the {empty[0]} split.", fix)
    train, validation, test = (_ordered(parts[name], label) for name in ("train", "validation", "test"))
    return Splits(train, validation, test, left_out)


def labeller(cases: Sequence[Case]) -> Callable[[Case], str]:
    """A case's expected answer if answers recur as labels do, and otherwise nothing."""
    counts = Counter(as_text(case.expected) for case in cases)
    recurring = sum(count for count in counts.values() if count > 1)
    if len(counts) > 1 and 2 * recurring > len(cases):
        return lambda case: as_text(case.expected)
    return lambda _: ""


def in_turns(items: Iterable[T], key: Callable[[T], str]) -> list[T]:
    """One of each key, then a second of each, and so on."""
    seen, ranked = Counter[str](), []
    for item in items:
        seen[key(item)] += 1
        ranked.append((seen[key(item)], item))
    return [item for _, item in sorted(ranked, key=lambda pair: pair[0])]


def independent(cases: Sequence[Case]) -> int:
    return len({(case.group, None if case.group else case.id) for case in cases})


def _split_of(case: Case) -> str | None:
    if case.split and case.split.lower() not in SPLIT_NAMES:
        fix = "Use train, validation or test, or leave it empty."
        raise InputError(f"There is no split `{case.split}`.", fix, place=f"case {case.id}")
    return SPLIT_NAMES[case.split.lower()] if case.split else None


def _families(cases: Sequence[Case]) -> list[list[Case]]:
    """A family becomes a group, since its cases are not independent."""
    return [
        [structs.replace(case, group=family[0].group or family[0].id) for case in family] if family[1:] else family
        for family in ([cases[at] for at in positions] for positions in families_of(cases))
    ]


def _ordered(families: list[list[Case]], label: Callable[[Case], str]) -> list[Case]:
    shuffled = sorted((case for each in families for case in each), key=lambda case: content_hash([case.inputs]))
    return in_turns(in_turns(shuffled, label), lambda case: case.group or case.id)
