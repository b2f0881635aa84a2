"""Which outputs to label, and the pass rate that a judge's verdicts and those labels give together."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from math import fsum, hypot, sqrt
from random import Random

from evaltap.core.calibration import Estimate
from evaltap.stats.agreement import Unit, cluster_sums, mean_rate


def labelling_order(verdicts: Sequence[str], tags: Sequence[Hashable], random: Random) -> list[int]:
    """Every index, in an order whose every beginning is a stratified sample.

    A verdict's share of it goes with the square root of its count, since a rare verdict needs labels too. Within a
    verdict, tags keep their proportions and all have the same chance.
    """
    strata: defaultdict[tuple[str, Hashable], list[int]] = defaultdict(list)
    for index, stratum in enumerate(zip(verdicts, tags, strict=True)):
        strata[stratum].append(index)
    counts, turns = Counter(verdicts), [0.0] * len(verdicts)
    for (verdict, _), members in strata.items():
        random.shuffle(members)
        start, step = random.random(), sqrt(counts[verdict]) / len(members)
        for rank, index in enumerate(members):
            turns[index] = (start + rank) * step
    order = sorted(range(len(turns)), key=turns.__getitem__)
    firsts = {verdicts[index]: index for index in reversed(order)}
    return list(dict.fromkeys([*firsts.values(), *order]))


def corrected_rate(
    verdicts: Sequence[str | None], clusters: Sequence[Hashable], labels: Mapping[int, tuple[float, bool]]
) -> Estimate:
    """Each verdict's share of all executions, times the share of its labels that pass, summed.

    A verdict of None is a certain failure. `labels` has a weight and a label for at least one index, and must be a
    probability sample. The interval joins Wilson's for each verdict's labels with that for the verdicts' own shares,
    by Zou and Donner's method of variance estimates recovery.
    """
    shares = {verdict: count / len(verdicts) for verdict, count in Counter(verdicts).items()}
    labelled: defaultdict[str | None, list[int]] = defaultdict(list)
    for index in labels:
        labelled[verdicts[index]].append(index)
    # A verdict that has no label could hide anything.
    unseen = Estimate(fsum(w * passed for w, passed in labels.values()) / fsum(w for w, _ in labels.values()), (0, 1))
    rates = {verdict: Estimate(0, (0, 0)) if verdict is None else unseen for verdict in shares}
    errors = []
    for verdict, indices in labelled.items():
        scale = shares[verdict] / fsum(labels[index][0] for index in indices)
        units = [Unit(clusters[index], labels[index][0] * scale) for index in indices]
        rates[verdict] = rate = mean_rate(units, [labels[index][1] for index in indices])
        errors.append(cluster_sums(units, [labels[index][1] - rate.value for index in indices]))
    everything, predicted = list(map(Unit, clusters)), [rates[verdict].value for verdict in verdicts]
    overall = mean_rate(everything, predicted)
    errors.append(cluster_sums(everything, [(each - overall.value) / len(verdicts) for each in predicted]))
    parts = [(1.0, overall), *((shares[verdict], rate) for verdict, rate in rates.items())]
    widening = _widening(errors)
    below, above = (widening * hypot(*(s * (r.interval[end] - r.value) for s, r in parts)) for end in (0, 1))
    return Estimate(overall.value, (max(0.0, overall.value - below), min(1.0, overall.value + above)))


def _widening(parts: Sequence[Mapping[Hashable, float]]) -> float:
    """The parts are joined as if independent, but one cluster can push several of them the same way."""
    together: defaultdict[Hashable, float] = defaultdict(float)
    for errors in parts:
        for cluster, error in errors.items():
            together[cluster] += error
    apart = hypot(*(error for errors in parts for error in errors.values()))
    return max(1.0, hypot(*together.values()) / apart) if apart else 1.0
