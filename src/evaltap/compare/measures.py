"""Numeric scores, latency, tokens and cost of two runs, as paired means."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Sequence
from math import fsum
from operator import attrgetter, mul

from evaltap.compare.pairing import Paired
from evaltap.compare.side import IMPLIED_VALUES, Sample, Side
from evaltap.core.comparison import MeanDifference
from evaltap.stats.holm import holm
from evaltap.stats.numeric import compare_means

_USAGE = ("seconds", "tokens", "cost")
_read_usage: Callable[[Sample], Sequence[float | None]] = attrgetter(*_USAGE)

# A check's identity, and the name of one of its scores.
ScoreKey = tuple[str, str]


class _Means:
    """One measure's mean in each cluster, before and now. A cluster is a group, or a case that has none."""

    def __init__(self) -> None:
        self._befores, self._afters = array("d"), array("d")
        self._groups: defaultdict[str, list[tuple[float, float]]] = defaultdict(list)

    def add(self, group: str | None, before: float, after: float) -> None:
        if group is None:
            self._befores.append(before)
            self._afters.append(after)
        else:
            self._groups[group].append((before, after))

    def difference(self) -> MeanDifference:
        groups = self._groups.values()
        befores = self._befores + array("d", (_mean([before for before, _ in members]) for members in groups))
        afters = self._afters + array("d", (_mean([after for _, after in members]) for members in groups))
        weights = [1] * len(self._befores) + list(map(len, groups))
        change = compare_means(befores, afters, weights if groups else None)
        before = fsum(map(mul, befores, weights)) / sum(weights)
        return MeanDifference(before, before + change.difference, change.difference, change.interval, change.p_value)


def compare_measures(base: Side, new: Side, paired: Paired) -> dict[str, MeanDifference]:
    usage, scores = defaultdict[str, _Means](_Means), defaultdict[str, _Means](_Means)
    numeric = _numeric_scores(base) | _numeric_scores(new)
    for before, now, judged in paired:
        group = now.group or before.group
        for name, old, fresh in zip(_USAGE, _usage(before.samples), _usage(now.samples), strict=False):
            if old is not None and fresh is not None:
                usage[name].add(group, old, fresh)
        if numeric:
            olds = _values(base, before.samples, numeric)
            for (check, name), values in _values(new, now.samples, numeric).items():
                if check in judged.shared and (check, name) in olds:
                    label = f"{name} (score)" if name in _USAGE else name
                    scores[label].add(group, _mean(olds[check, name]), _mean(values))
    means = {name: usage[name] for name in _USAGE if name in usage} | scores
    measures = {name: each.difference() for name, each in means.items()}
    for measure, p_value in zip(measures.values(), holm([each.p_value for each in measures.values()]), strict=True):
        measure.p_value = p_value
    return measures


def _usage(samples: list[Sample]) -> Sequence[float | None]:
    """The mean of each of `_USAGE`."""
    if len(samples) == 1:
        return _read_usage(samples[0])
    known = ([each for each in values if each is not None] for values in zip(*map(_read_usage, samples), strict=True))
    return [_mean(values) if values else None for values in known]


def _numeric_scores(side: Side) -> set[ScoreKey]:
    """The scores that say more than passed or failed."""
    return {
        (check, name)
        for case in side.cases
        for sample in case.samples
        if sample.values
        for (check, name, status), value in zip(side.grades[sample.grades].scores, sample.values, strict=True)
        if value is not None and (status == "measured" or value not in (0, 1))
    }


def _values(side: Side, samples: list[Sample], wanted: set[ScoreKey]) -> dict[ScoreKey, list[float]]:
    values = defaultdict(list)
    for sample in samples:
        for index, (check, name, status) in enumerate(side.grades[sample.grades].scores):
            value = sample.values[index] if sample.values else IMPLIED_VALUES.get(status)
            if value is not None and (check, name) in wanted:
                values[check, name].append(value)
    return values


def _mean(values: list[float]) -> float:
    return fsum(values) / len(values)
