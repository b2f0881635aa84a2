"""Numeric scores, latency, tokens and cost of two runs, as paired means."""

from collections import defaultdict
from collections.abc import Iterable
from math import fsum
from operator import attrgetter, mul

from evaltap.compare.pairing import PairedCase
from evaltap.compare.side import IMPLIED_VALUES, Sample, Side
from evaltap.core.comparison import MeanDifference
from evaltap.stats.holm import holm
from evaltap.stats.numeric import compare_means

_USAGE = ("seconds", "tokens", "cost")

# A case's group, and its mean before and now.
Row = tuple[str | None, float, float]
# A check's identity, and the name of one of its scores.
ScoreKey = tuple[str, str]


def compare_measures(base: Side, new: Side, paired: list[PairedCase]) -> dict[str, MeanDifference]:
    rows = {name: _usage_rows(paired, name) for name in _USAGE} | _score_rows(base, new, paired)
    measures = {name: _mean_difference(each) for name, each in rows.items() if each}
    for measure, p_value in zip(measures.values(), holm([each.p_value for each in measures.values()]), strict=True):
        measure.p_value = p_value
    return measures


def _usage_rows(paired: list[PairedCase], name: str) -> list[Row]:
    read = attrgetter(name)

    def mean(samples: list[Sample]) -> float | None:
        if len(samples) == 1:
            value: float | None = read(samples[0])
            return value
        values = [each for each in map(read, samples) if each is not None]
        return _mean(values) if values else None

    return [
        (now.group or before.group, old, fresh)
        for before, now, _ in paired
        if (fresh := mean(now.samples)) is not None and (old := mean(before.samples)) is not None
    ]


def _score_rows(base: Side, new: Side, paired: list[PairedCase]) -> dict[str, list[Row]]:
    numeric = _numeric_scores(base) | _numeric_scores(new)
    rows: defaultdict[str, list[Row]] = defaultdict(list)
    for before, now, judged in paired if numeric else ():
        olds = _values(base, before.samples, numeric)
        for (check, name), values in _values(new, now.samples, numeric).items():
            if check in judged.shared and (check, name) in olds:
                label = f"{name} (score)" if name in _USAGE else name
                rows[label].append((now.group or before.group, _mean(olds[check, name]), _mean(values)))
    return rows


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


def _mean_difference(rows: Iterable[Row]) -> MeanDifference:
    befores, afters, weights = [], [], []
    groups = defaultdict(list)
    for group, before, after in rows:
        if group is None:
            befores.append(before)
            afters.append(after)
            weights.append(1)
        else:
            groups[group].append((before, after))
    for members in groups.values():
        befores.append(fsum(before for before, _ in members) / len(members))
        afters.append(fsum(after for _, after in members) / len(members))
        weights.append(len(members))
    change = compare_means(befores, afters, weights if groups else None)
    before = fsum(map(mul, befores, weights)) / sum(weights)
    return MeanDifference(before, before + change.difference, change.difference, change.interval, change.p_value)
