"""The pass mark that best separates the labels, and how it does on outputs that had no part in choosing it."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from random import Random

from evaltap.core.calibration import Threshold
from evaltap.stats.agreement import Unit, agreement, kappa

_FOLDS = 10
_RESAMPLES = 200
# Past this, the interval comes from a random part of the clusters. It is wider for that, but takes no longer.
_MOST_RESAMPLED = 5_000


def best_threshold(units: Sequence[Unit], values: Sequence[float], passed: Sequence[bool]) -> Threshold | None:
    """The mark with the highest balanced accuracy. None if the labels are too few or too alike to test one."""
    rows = sorted(zip(values, passed, units, strict=True), key=lambda row: row[0])
    values, passed, units = [row[0] for row in rows], [row[1] for row in rows], [row[2] for row in rows]
    clusters, random = list(dict.fromkeys(unit.cluster for unit in units)), Random(0)
    best = _best_cut(values, passed, [unit.weight for unit in units])
    if best is None:
        return None
    random.shuffle(clusters)
    fold_of = {cluster: index % _FOLDS for index, cluster in enumerate(clusters)}
    cuts = []
    for fold in range(min(_FOLDS, len(clusters))):
        if not (cut := _best_cut(values, passed, [w * (fold_of[cluster] != fold) for cluster, w in units])):
            return None
        cuts.append(cut)
    held_out = [_passes(value, *cuts[fold_of[unit.cluster]]) for value, unit in zip(values, units, strict=True)]
    marks = sorted([best[0], *_resampled_marks(rows, clusters[:_MOST_RESAMPLED], random)])
    tail = len(marks) // 40
    return Threshold(
        value=best[0],
        interval=(min(best[0], marks[tail]), max(best[0], marks[-1 - tail])),
        passes="at least" if best[1] else "at most",
        agreement=agreement(units, held_out, passed),
        kappa=kappa(units, held_out, passed),
    )


def _resampled_marks(
    rows: Sequence[tuple[float, bool, Unit]], clusters: Sequence[Hashable], random: Random
) -> Iterator[float]:
    kept = set(clusters)
    values, passed, units = zip(*(row for row in rows if row[2].cluster in kept), strict=True)
    for _ in range(_RESAMPLES):
        drawn = Counter(random.choices(clusters, k=len(clusters)))
        if cut := _best_cut(values, passed, [weight * drawn.get(cluster, 0) for cluster, weight in units]):
            yield cut[0]


def _passes(value: float, mark: float, higher_passes: bool) -> bool:
    return value >= mark if higher_passes else value <= mark


def _best_cut(values: Sequence[float], passed: Sequence[bool], weights: Sequence[float]) -> tuple[float, bool] | None:
    """The mark, and whether higher values pass. `values` ascend."""
    rows = [row for row in zip(values, passed, weights, strict=True) if row[2]]
    passes = sum(weight for _, label, weight in rows if label)
    fails = sum(weight for _, label, weight in rows if not label)
    if not passes or not fails:
        return None
    # The share of failures below the cut, minus that of passes: Youden's index.
    gap, widest, best, previous = 0.0, -1.0, None, rows[0][0]
    for value, label, weight in rows:
        if value != previous and abs(gap) > widest:
            widest, best = abs(gap), (value, True) if gap >= 0 else (previous, False)
        gap += -weight / passes if label else weight / fails
        previous = value
    return best
