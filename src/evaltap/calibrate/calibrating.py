"""One check's verdicts against the labels."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from math import fsum
from typing import NamedTuple

from evaltap.calibrate.labellers import Vote, between_labellers, confusion, deciding, majority
from evaltap.calibrate.outputs import Judged, Outputs
from evaltap.calibrate.sampling import Basis, basis_of
from evaltap.core.calibration import Calibration, Estimate, Label, LabelCounts, LabelSample, Threshold
from evaltap.core.errors import InputError
from evaltap.stats.agreement import Unit, agreement, correlation, kappa, ranks, share, within
from evaltap.stats.correction import corrected_rate
from evaltap.stats.threshold import best_threshold

_VERDICTS = ("passed", "failed")


class _Row(NamedTuple):
    unit: Unit
    judged: Judged
    label: str


def calibration_of(
    outputs: Outputs, labels: Iterable[Label], samples: Sequence[LabelSample], *, at_random: bool = False
) -> Calibration:
    clusters = {each.output_id: each.cluster for each in outputs.judged}
    votes = _votes(label for label in labels if label.output_id in clusters)
    decided = {key: label for key, each in votes.items() if (label := majority(each))}
    basis = basis_of(outputs, votes, samples, at_random)
    chosen = [(outputs.judged[index], weight) for index, weight in basis.weights.items()]
    rows = [_Row(Unit(j.cluster, w), j, decided[j.output_id]) for j, w in chosen if j.output_id in decided]
    if not rows:
        problem = "labels that its labellers agree on" if votes else "labels"
        fix = "Draw a sample with `evaltap label --sample 100 --out FILE`, fill it in, and import it with --from."
        raise InputError(f"The outputs of run {outputs.run.id} have no {problem} for `{outputs.check}`.", fix)
    in_basis = {judged.output_id for judged, _ in chosen}
    graded = [row for row in rows if row.judged.verdict != "measured"]
    answered = [row for row in graded if row.judged.verdict != "error"]
    # A check that only measures has no verdict to agree, whether or not it sometimes breaks.
    has_verdicts = bool(answered) or len(graded) == len(rows)
    pearson, spearman = _correlations(rows, votes)
    wrong = (j.case_id for j in outputs.judged if j.verdict in _VERDICTS and _differs(j, decided))
    return Calibration(
        run=outputs.run.id,
        suite=outputs.run.suite,
        check=outputs.check,
        identity=min(outputs.identities) if len(outputs.identities) == 1 else None,
        selection=basis.selection,
        labels=_counts([votes[key] for key in in_basis & decided.keys()]),
        outside_sample=len(votes.keys() - in_basis),
        undecided=len(in_basis - decided.keys()),
        errors=len(graded) - len(answered),
        agreement=agreement(*_columns(graded)) if has_verdicts else None,
        kappa=kappa(*_columns(graded)) if has_verdicts else None,
        agreement_without_errors=agreement(*_columns(answered)) if 0 < len(answered) < len(graded) else None,
        wrong_passes=share((row.unit, row.judged.verdict == "passed") for row in answered if row.label == "failed"),
        wrong_fails=share((row.unit, row.judged.verdict == "failed") for row in answered if row.label == "passed"),
        confusion=confusion(((row.judged.verdict, row.label) for row in rows), _VERDICTS),
        pearson=pearson,
        spearman=spearman,
        length_bias=_length_bias(rows),
        labellers=between_labellers(votes, clusters),
        threshold=_threshold(rows),
        pass_rate=_own_rate(outputs) if has_verdicts else None,
        corrected_pass_rate=None if basis.selection == "unknown" else _corrected(outputs, basis, decided),
        disagreements=list(dict.fromkeys(wrong)),
    )


def _votes(labels: Iterable[Label]) -> dict[str, list[Vote]]:
    votes: defaultdict[str, list[Vote]] = defaultdict(list)
    for each in labels:
        votes[each.output_id].append(Vote(each.by, each.kind, "passed" if each.passed else "failed", each.value))
    return dict(votes)


def _differs(judged: Judged, decided: Mapping[str, str]) -> bool:
    return decided.get(judged.output_id, judged.verdict) != judged.verdict


def _columns(rows: Sequence[_Row]) -> tuple[list[Unit], list[str], list[str]]:
    return [row.unit for row in rows], [row.judged.verdict for row in rows], [row.label for row in rows]


def _counts(votes: Sequence[Sequence[Vote]]) -> LabelCounts:
    kinds = Counter(min(vote.kind for vote in deciding(each)) for each in votes)
    return LabelCounts(total=len(votes), people=kinds["person"], models=kinds["model"], unknown=kinds["unknown"])


def _scored(rows: Sequence[_Row]) -> tuple[list[_Row], list[float]]:
    """The rows that the check scored, with its numbers, or else with 1 for a pass and 0 for a failure."""
    if valued := [(row, row.judged.value) for row in rows if row.judged.value is not None]:
        return [row for row, _ in valued], [value for _, value in valued]
    answered = [row for row in rows if row.judged.verdict in _VERDICTS]
    return answered, [float(row.judged.verdict == "passed") for row in answered]


def _correlations(rows: Sequence[_Row], votes: Mapping[str, list[Vote]]) -> tuple[Estimate | None, Estimate | None]:
    rows, scores = _scored(rows)
    units = [row.unit for row in rows]
    scales = [[vote.value for vote in deciding(votes[row.judged.output_id]) if vote.value is not None] for row in rows]
    labels = [fsum(each) / len(each) for each in scales] if all(scales) else [row.label == "passed" for row in rows]
    return correlation(units, scores, labels), correlation(units, ranks(units, scores), ranks(units, labels))


def _length_bias(rows: Sequence[_Row]) -> Estimate | None:
    """Longer outputs may really be better, so only those with the same label are compared."""
    rows, scores = _scored(rows)
    units, _, labels = _columns(rows)
    lengths = [row.judged.length for row in rows]
    return correlation(units, *(within(units, ranks(units, values), labels) for values in (scores, lengths)))


def _threshold(rows: Sequence[_Row]) -> Threshold | None:
    rows, scores = _scored(rows)
    if set(scores) <= {0, 1} and all(row.judged.verdict in _VERDICTS for row in rows):
        return None
    return best_threshold([row.unit for row in rows], scores, [row.label == "passed" for row in rows])


def _own_rate(outputs: Outputs) -> Estimate | None:
    graded = [(Unit(each.cluster), each.verdict == "passed") for each in outputs.judged if each.verdict != "measured"]
    return share([*graded, *((Unit(cluster), False) for cluster in outputs.not_run)])


def _corrected(outputs: Outputs, basis: Basis, decided: Mapping[str, str]) -> Estimate:
    verdicts = [*(each.verdict for each in outputs.judged), *[None] * len(outputs.not_run)]
    clusters = [*(each.cluster for each in outputs.judged), *outputs.not_run]

    def rate(undecided_as: str | None) -> Estimate:
        given = {index: decided.get(outputs.judged[index].output_id, undecided_as) for index in basis.weights}
        labels = {index: (basis.weights[index], label == "passed") for index, label in given.items() if label}
        return corrected_rate(verdicts, clusters, labels)

    # Outputs are passed over because they are hard, not at random: the interval allows for any label on them.
    found, unreached = rate(None), basis.unreached / len(verdicts)
    all_decided = all(outputs.judged[index].output_id in decided for index in basis.weights)
    worst, best = (found, found) if all_decided else (rate("failed"), rate("passed"))
    low, middle, high = worst.interval[0] - unreached, found.value, best.interval[1] + unreached
    return Estimate(middle, (max(0.0, min(low, middle)), min(1.0, max(high, middle))))
