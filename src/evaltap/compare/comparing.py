"""Did the change help? The paired statistics of two runs."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from math import ceil, fsum
from operator import add

from msgspec import structs

from evaltap.compare.changes import changes_between, prompt_diff
from evaltap.compare.pairing import PairedCase, pair_runs
from evaltap.compare.side import Sample, Side
from evaltap.core.comparison import Comparison, MeanDifference, RateDifference
from evaltap.core.memory import without_collection
from evaltap.stats.holm import SLICE_ALPHA, holm
from evaltap.stats.numeric import compare_means
from evaltap.stats.paired import DEFAULT_TOLERANCE, OVERALL_ALPHA, Pair, RateChange, compare_rates

_USAGE = ("seconds", "tokens", "cost")


class _Clusters:
    """The pairs of one rate. The cases of a group add up to one pair, since they are not independent."""

    def __init__(self) -> None:
        self.cases = 0
        self._alone = Counter[Pair]()
        self._groups: dict[str, Pair] = {}

    def add(self, group: str | None, pair: Pair, count: int) -> None:
        self.cases += count
        if group is None:
            self._alone[pair] += count
        else:
            a, b, c, d = map(add, self._groups.get(group, (0, 0, 0, 0)), (count * each for each in pair))
            self._groups[group] = (a, b, c, d)

    def compare(self, tolerance: float) -> tuple[RateDifference, RateChange, int]:
        """Also the number of clusters."""
        pairs = self._alone + Counter(self._groups.values())
        change = compare_rates(pairs, tolerance)
        totals = [sum(pair[index] * count for pair, count in pairs.items()) for index in range(4)]
        rates = RateDifference(
            verdict=change.verdict,
            cases=self.cases,
            before=totals[0] / totals[1] if pairs else None,
            after=totals[2] / totals[3] if pairs else None,
            difference=change.difference,
            interval=change.interval,
            p_value=change.p_value,
        )
        return rates, change, pairs.total()


def compare_sides(base: Side, new: Side, tolerance: float = DEFAULT_TOLERANCE) -> tuple[Comparison, list[PairedCase]]:
    with without_collection():
        paired, unshared = pair_runs(base, new)
        overall, slices = _gather(paired)
        measures = _measures(base, new, paired)
    rates, change, clusters = overall.compare(tolerance)
    by_slice, dropped = _compare_slices(slices, tolerance)
    moved = _moved(paired)
    comparison = Comparison(
        **structs.asdict(rates),
        base=base.run.id,
        new=new.run.id,
        broke=moved["broke"],
        fixed=moved["fixed"],
        less_reliable=moved["less"],
        more_reliable=moved["more"],
        exact=change.exact,
        tolerance=tolerance,
        more_cases=change.more_clusters and ceil(change.more_clusters * rates.cases / clusters),
        drop_not_ruled_out=change.drop_not_ruled_out,
        checks={name: each for (kind, name), each in by_slice.items() if kind == "check"},
        tags={name: each for (kind, name), each in sorted(by_slice.items(), key=lambda item: item[0]) if kind == "tag"},
        dropped=dropped,
        measures=measures,
        unshared=unshared,
        changes=list(changes_between(base.run, new.run)),
        prompt_diff=prompt_diff(base.prompts, new.prompts),
        doubts=list(_doubts(base, new, paired)),
    )
    return comparison, paired


def _gather(paired: list[PairedCase]) -> tuple[_Clusters, dict[tuple[str, str], _Clusters]]:
    # Cases that did alike share one `Judged`, so there are few kinds however many cases there are.
    kinds = Counter((id(judged), now.group or before.group, now.tags) for before, now, judged in paired)
    judged_by_id = {id(case.judged): case.judged for case in paired}
    overall = _Clusters()
    slices: defaultdict[tuple[str, str], _Clusters] = defaultdict(_Clusters)
    for (judged_id, group, tags), count in kinds.items():
        judged = judged_by_id[judged_id]
        assert judged.overall is not None
        overall.add(group, judged.overall, count)
        for name, pair in judged.by_score.items():
            slices["check", name].add(group, pair, count)
        for tag in tags:
            slices["tag", tag].add(group, judged.overall, count)
    return overall, slices


def _compare_slices(
    slices: dict[tuple[str, str], _Clusters], tolerance: float
) -> tuple[dict[tuple[str, str], RateDifference], list[str]]:
    compared = {key: clusters.compare(tolerance) for key, clusters in slices.items()}
    two_sided = holm([change.p_value for _, change, _ in compared.values()])
    one_sided = holm([change.p_worse for _, change, _ in compared.values()])
    rates = {key: corrected(each, p) for (key, (each, _, _)), p in zip(compared.items(), two_sided, strict=True)}
    return rates, [f"{kind} `{name}`" for (kind, name), p in zip(compared, one_sided, strict=True) if p <= SLICE_ALPHA]


def corrected(rates: RateDifference, p_value: float) -> RateDifference:
    """With the p-value that it has as one of many, which may take away its verdict."""
    lost = rates.verdict in ("better", "worse") and p_value > 2 * OVERALL_ALPHA
    fields = {name: getattr(rates, name) for name in RateDifference.__struct_fields__}
    return structs.replace(RateDifference(**fields), p_value=p_value, verdict="inconclusive" if lost else rates.verdict)


def _moved(paired: list[PairedCase]) -> defaultdict[str, list[str]]:
    moved = defaultdict(list)
    for _, now, judged in paired:
        assert judged.overall is not None
        before, trials_before, after, trials_after = judged.overall
        if (gain := after * trials_before - before * trials_after) < 0:
            moved["broke" if before == trials_before and not after else "less"].append(now.id)
        elif gain > 0:
            moved["fixed" if after == trials_after and not before else "more"].append(now.id)
    return moved


def _measures(base: Side, new: Side, paired: list[PairedCase]) -> dict[str, MeanDifference]:
    # By measure: each case's cluster, and its mean before and now.
    rows: defaultdict[str, list[tuple[str | None, float, float]]] = defaultdict(list)
    numeric = _numeric_scores(base) | _numeric_scores(new)
    for before, now, judged in paired:
        group = now.group or before.group
        for name in _USAGE:
            if getattr(now.samples[0], name) is not None or len(now.samples) > 1:
                old, fresh = _mean(before.samples, name), _mean(now.samples, name)
                if old is not None and fresh is not None:
                    rows[name].append((group, old, fresh))
        for check, name in numeric:
            if check in judged.shared:
                olds, freshes = _values(base, before.samples, check, name), _values(new, now.samples, check, name)
                if olds and freshes:
                    label = f"{name} (score)" if name in _USAGE else name
                    rows[label].append((group, fsum(olds) / len(olds), fsum(freshes) / len(freshes)))
    measures = {name: _mean_difference(each) for name, each in rows.items()}
    for measure, p_value in zip(measures.values(), holm([each.p_value for each in measures.values()]), strict=True):
        measure.p_value = p_value
    return measures


def _numeric_scores(side: Side) -> dict[tuple[str, str], None]:
    """The scores that say more than passed or failed."""
    found: dict[tuple[str, str], None] = {}
    for case in side.cases:
        for sample in case.samples:
            for (check, name, status), value in zip(
                side.grades[sample.grades].scores, sample.values or (), strict=False
            ):
                if value is not None and (status == "measured" or value not in (0, 1)):
                    found[check, name] = None
    return found


def _mean(samples: list[Sample], name: str) -> float | None:
    if len(samples) == 1:
        value: float | None = getattr(samples[0], name)
        return value
    values = [each for sample in samples if (each := getattr(sample, name)) is not None]
    return fsum(values) / len(values) if values else None


def _values(side: Side, samples: list[Sample], check: str, name: str) -> list[float]:
    values = []
    for sample in samples:
        for index, (each_check, each_name, status) in enumerate(side.grades[sample.grades].scores):
            value = sample.values[index] if sample.values else {"passed": 1.0, "failed": 0.0}.get(status)
            if (each_check, each_name) == (check, name) and value is not None:
                values.append(value)
    return values


def _mean_difference(rows: Iterable[tuple[str | None, float, float]]) -> MeanDifference:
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
    before = fsum(map(float.__mul__, map(float, befores), map(float, weights))) / sum(weights)
    return MeanDifference(before, before + change.difference, change.difference, change.interval, change.p_value)


def _doubts(base: Side, new: Side, paired: list[PairedCase]) -> Iterator[str]:
    for side in (base, new):
        if side.run.status != "complete":
            yield f"Run {side.run.id} is partial."
        yield from (f"Run {side.run.id} is not valid. {problem}" for problem in side.run.problems)
    if any(status == "error" for grades in new.grades for _, _, status in grades.scores):
        yield f"A check broke in run {new.run.id}."
    if not paired:
        yield (
            "The runs have no case and check in common. "
            f"If only the checks changed, `evaltap score {base.run.id}` gives the base run the present ones."
        )
