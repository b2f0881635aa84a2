"""What scores are called, and under which names a check counts where it gave none."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator

from evaltap.core.check import check_name
from evaltap.engine.clusters import Shape

NOT_RUN = "not run"


def numbered(names: list[str]) -> list[str]:
    """Two scores of one name would hide each other, so later ones are numbered."""
    taken, seen, unique = set(names), Counter[str](), []
    for name in names:
        seen[name] += 1
        while seen[name] > 1 and f"{name}_{seen[name]}" in taken:
            seen[name] += 1
        unique.append(name if seen[name] == 1 else f"{name}_{seen[name]}")
        taken.add(unique[-1])
    return unique


def statuses_by_name(shapes: Collection[Shape]) -> dict[Shape, dict[str, str]]:
    """A check that broke or did not run counts under the names that its scores would have had.

    A Python check names its scores when it returns, so those are learned from the executions where it did.
    """
    plain = {shape: list(_without_numbers(shape)) for shape in shapes}
    learned: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for scores in plain.values():
        for (check, name), count in Counter((c, n) for n, status, c in scores if status != "error").items():
            learned[check][name] = max(learned[check][name], count)
    statuses = {}
    for shape, scores in plain.items():
        scores += [(check_name(check), NOT_RUN, check) for check in shape[2]]
        gave = {check for _, status, check in scores if status not in ("error", NOT_RUN)}
        pairs, expanded = [], set()
        for name, status, check in scores:
            if check in gave or not learned[check]:
                pairs.append((name, status))
            elif check not in expanded:
                expanded.add(check)
                pairs += [(each, status) for each in learned[check].elements()]
        names = numbered([name for name, _ in pairs])
        statuses[shape] = dict(zip(names, (status for _, status in pairs), strict=True))
    return statuses


def _without_numbers(shape: Shape) -> Iterator[tuple[str, str, str]]:
    """Undo `numbered`: one check's score may be `contains` in one case and `contains_2` in the next."""
    seen = Counter[str]()
    for name, status, check in shape[1]:
        stem, _, number = name.rpartition("_")
        plain = stem if seen[stem] and number == str(seen[stem] + 1) else name
        seen[plain] += 1
        yield plain, status, check
