"""A pairwise judge's verdicts, in both orders, against labels that name the better output."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from evaltap.calibrate.labellers import Vote, between_labellers, confusion, majority
from evaltap.calibrate.spellings import VERDICTS, WINNERS, meaning_of, number_in
from evaltap.calibrate.tables import Row, Source, cell, label_columns, labeller_in, read_table, repeat_in
from evaltap.core.calibration import Accuracy, Estimate, PairwiseCalibration
from evaltap.core.errors import InputError
from evaltap.stats.agreement import Unit, agreement, difference, kappa, share

_UNREADABLE = "unreadable"
_ORDERS = ("first", "swapped")
_LENGTHS = ("base_length", "new_length")
_VERDICT_COLUMNS = {name: (name,) for name in ("id", "repeat", "group", "judged", *_ORDERS, *_LENGTHS)}

_Key = tuple[str, int]


class _Pair(Struct, gc=False):
    unit: Unit
    first: str
    swapped: str
    # "base" or "new". None if they are equally long, or no lengths were given.
    longer: str | None

    @property
    def combined(self) -> str:
        if _UNREADABLE in (self.first, self.swapped):
            return _UNREADABLE
        return self.first if self.first == self.swapped else "tie"


def pairwise_calibration(verdicts: Source, labels: Source, column: str | None = None) -> PairwiseCalibration:
    judged, all_votes = _read_verdicts(verdicts), _read_votes(labels, column)
    votes = {key: all_votes[key] for key in judged if key in all_votes}
    decided = {key: label for key, each in votes.items() if (label := majority(each))}
    if not decided:
        place = str(labels) if isinstance(labels, Path) else ""
        raise InputError("No judged pair has a label.", "Give labels with the verdicts' ids.", place=place)
    pairs, truth = [judged[key] for key in decided], list(decided.values())
    units, first, swapped = [p.unit for p in pairs], [p.first for p in pairs], [p.swapped for p in pairs]
    combined = [pair.combined for pair in pairs]
    steady = [pair.first if pair.first == pair.swapped != _UNREADABLE else None for pair in pairs]
    choices = (
        (pair.unit, verdict == shown_first)
        for pair in pairs
        if pair.combined != _UNREADABLE
        for verdict, shown_first in ((pair.first, "base"), (pair.swapped, "new"))
        if verdict != "tie"
    )
    return PairwiseCalibration(
        pairs=len(pairs),
        unlabelled=len(judged) - len(votes),
        unjudged=len(all_votes) - len(votes),
        undecided=len(votes) - len(decided),
        unreadable=(first + swapped).count(_UNREADABLE),
        first=_accuracy(units, first, truth),
        swapped=_accuracy(units, swapped, truth),
        overall=_accuracy(units * 2, first + swapped, truth * 2),
        combined=_accuracy(units, combined, truth),
        right_in_both=agreement(units, steady, truth),
        order_agreement=agreement(units, steady, first),
        order_agreement_with_unreadable=agreement(units, first, swapped),
        position_bias=share(choices),
        length_bias=_length_bias(pairs, truth),
        confusion=confusion(zip(combined, truth, strict=True), ("base", "new", "tie")),
        labellers=between_labellers(votes, {key: judged[key].unit.cluster for key in votes}),
    )


def _accuracy(units: Sequence[Unit], verdicts: Sequence[str], truth: Sequence[str]) -> Accuracy:
    return Accuracy(agreement(units, verdicts, truth), kappa(units, verdicts, truth))


def _length_bias(pairs: Sequence[_Pair], truth: Sequence[str]) -> Estimate | None:
    """How often the judge picks the longer one would not do: the longer one may often be better."""
    longer, shorter = (
        share(
            (pair.unit, verdict == label)
            for pair, label in zip(pairs, truth, strict=True)
            if pair.longer and label != "tie" and (pair.longer == label) == longer_is_better
            for verdict in (pair.first, pair.swapped)
            if verdict != _UNREADABLE
        )
        for longer_is_better in (True, False)
    )
    return difference(longer, shorter) if longer and shorter else None


def _key(row: Row) -> _Key:
    if (case_id := cell(row, "id")) is None:
        raise InputError("This row has no `id`.", "Give the id of the case.")
    return case_id, repeat_in(row) or 0


def _winner(given: str) -> str:
    return meaning_of(given, WINNERS, "Write base, new or tie; 1 or 2; or A or B.")


def _longer(row: Row) -> str | None:
    given = [text for name in _LENGTHS if (text := cell(row, name))]
    lengths = [number for text in given if (number := number_in(text)) is not None]
    if len(lengths) < len(given):
        raise InputError("A length must be a number.", "Give the number of characters, or leave it out.")
    return None if len(set(lengths)) < 2 else "base" if lengths[0] > lengths[1] else "new"


def _read_verdicts(source: Source) -> dict[_Key, _Pair]:
    pairs: dict[_Key, _Pair] = {}

    def take(row: Row) -> None:
        # Such as two equal outputs: that tie is not the judge's doing.
        if not meaning_of(cell(row, "judged") or "true", VERDICTS, "`judged` is true or false."):
            return
        if (key := _key(row)) in pairs:
            raise InputError(f"The id `{key[0][:40]}` is in an earlier row too.", "Keep one, or add a `repeat`.")
        if missing := [name for name in _ORDERS if name not in row]:
            raise InputError(f"This row has no `{missing[0]}`.", "Give a verdict, or null for an unreadable one.")
        first, swapped = (_winner(given) if (given := cell(row, name)) else _UNREADABLE for name in _ORDERS)
        cluster: Hashable = ("group", group) if (group := cell(row, "group")) else key[0]
        pairs[key] = _Pair(Unit(cluster), first, swapped, _longer(row))

    read_table(source, _VERDICT_COLUMNS, "first", take)
    return pairs


def _read_votes(source: Source, column: str | None) -> Mapping[_Key, list[Vote]]:
    votes: defaultdict[_Key, dict[str, Vote]] = defaultdict(dict)

    def take(row: Row) -> None:
        if given := cell(row, "label"):
            vote = Vote(*labeller_in(row, "unnamed", None), _winner(given))
            if votes[_key(row)].setdefault(vote.by, vote) != vote:
                raise InputError("This pair has another label in an earlier row.", "Keep one, or add a column `by`.")

    read_table(source, label_columns(column), "label", take)
    return {key: list(each.values()) for key, each in votes.items()}
