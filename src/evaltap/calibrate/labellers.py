"""Several labellers: the label that they give together, and how well they agree."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple, TypeVar

from evaltap.core.calibration import LabellerKind, LabellerPair
from evaltap.stats.agreement import Unit, agreement, kappa

_MOST_LABELLERS = 10

Item = TypeVar("Item", bound=Hashable)


class Vote(NamedTuple):
    by: str
    kind: LabellerKind
    # "passed" or "failed", or the winner of a pair.
    label: str
    value: float | None = None


def deciding(votes: Sequence[Vote]) -> Sequence[Vote]:
    """Where a person has labelled, no model outvotes them."""
    return [vote for vote in votes if vote.kind == "person"] or votes


def majority(votes: Sequence[Vote]) -> str | None:
    """None if there are no votes, or they are evenly split."""
    top = Counter(vote.label for vote in deciding(votes)).most_common(2)
    return top[0][0] if len(top) == 1 or (top and top[0][1] > top[1][1]) else None


def between_labellers(votes: Mapping[Item, Sequence[Vote]], clusters: Mapping[Item, Hashable]) -> list[LabellerPair]:
    """Each two of the busiest labellers, on the items that both labelled."""
    counts = Counter(vote.by for each in votes.values() if len(each) > 1 for vote in each)
    busiest = dict(counts.most_common(_MOST_LABELLERS))
    shared: defaultdict[tuple[str, str], list[tuple[Unit, str, str]]] = defaultdict(list)
    for item, each in votes.items():
        for one, other in combinations(sorted((vote.by, vote.label) for vote in each if vote.by in busiest), 2):
            shared[one[0], other[0]].append((Unit(clusters[item]), one[1], other[1]))
    pairs = []
    for names, rows in sorted(shared.items()):
        units, first, second = zip(*rows, strict=True)
        pairs.append(LabellerPair(*names, agreement(units, first, second), kappa(units, first, second)))
    return pairs


def confusion(pairs: Iterable[tuple[str, str]], labels: Sequence[str]) -> dict[str, dict[str, int]]:
    """Counts by verdict, then by label. Verdicts that are no label, such as errors, come last."""
    counts = Counter(pairs)
    verdicts = dict.fromkeys([*labels, *sorted(verdict for verdict, _ in counts)])
    return {verdict: {label: counts[verdict, label] for label in labels} for verdict in verdicts}
