"""Did the change help? The paired statistics of two runs."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from math import ceil
from operator import add

from msgspec import structs

from evaltap.compare.changes import changes_between
from evaltap.compare.measures import compare_measures
from evaltap.compare.pairing import Paired, checks_in, following_renames, pair_runs
from evaltap.compare.prompt_diff import prompt_diff
from evaltap.compare.side import Side
from evaltap.core.comparison import Comparison, RateDifference
from evaltap.core.memory import without_collection
from evaltap.stats.holm import SLICE_ALPHA, holm
from evaltap.stats.paired import DEFAULT_TOLERANCE, OVERALL_ALPHA, Pair, RateChange, compare_rates
from evaltap.store import Store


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


def compare_sides(
    store: Store, base: Side, new: Side, tolerance: float = DEFAULT_TOLERANCE
) -> tuple[Comparison, Paired]:
    base = following_renames(base, checks_in(new.grades))
    with without_collection():
        paired, unshared = pair_runs(base, new)
        overall, slices = _gather(paired)
        measures = compare_measures(base, new, paired)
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
        prompt_diff=prompt_diff(store, base, new, paired),
        doubts=list(_doubts(base, new, paired)),
    )
    if comparison.doubts and comparison.verdict != "worse":
        # The cases that are left out may be the very ones that broke.
        comparison.verdict, comparison.more_cases = "inconclusive", None
    return comparison, paired


def _gather(paired: Paired) -> tuple[_Clusters, dict[tuple[str, str], _Clusters]]:
    # Cases that did alike share one `Judged`, so there are few kinds however many cases there are.
    kinds = Counter((id(judged), now.group or before.group, now.tags) for before, now, judged in paired)
    judged_by_id = {id(judged): judged for judged in paired.judged}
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


def _moved(paired: Paired) -> defaultdict[str, list[str]]:
    moved = defaultdict(list)
    for _, now, judged in paired:
        assert judged.overall is not None
        before, trials_before, after, trials_after = judged.overall
        if (gain := after * trials_before - before * trials_after) < 0:
            moved["broke" if before == trials_before and not after else "less"].append(now.id)
        elif gain > 0:
            moved["fixed" if after == trials_after and not before else "more"].append(now.id)
    return moved


def _doubts(base: Side, new: Side, paired: Paired) -> Iterator[str]:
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
