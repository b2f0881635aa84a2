"""Labels and calibrations."""

import shlex
from collections.abc import Iterable, Iterator, Mapping

from evaltap.core.calibration import (
    Calibration,
    Estimate,
    JudgeStanding,
    LabelCounts,
    LabellerPair,
    LabelsImported,
    PairwiseCalibration,
    SampleWritten,
    Share,
)
from evaltap.core.words import counted, some_of
from evaltap.report.blocks import Block, Cell, Heading, Line, Table, Verbatim, percent, points, span

# Below this, agreement is commonly called no better than fair.
_POOR_KAPPA = 0.4
_SELECTIONS = {
    "all": "Every output is labelled.",
    "sample": "They are a stratified sample, and the figures are weighted to stand for the whole run.",
    "random": "You said that they were chosen at random.",
    "unknown": "They are not a sample that evaltap drew, so the figures describe these outputs only.",
}


def sample_blocks(sample: SampleWritten) -> Iterator[Block]:
    left_out = f", leaving out {sample.already_labelled:,} already labelled" if sample.already_labelled else ""
    yield Line(f"Wrote {sample.rows:,} of {counted(sample.outputs, 'output')} to {sample.file}{left_out}.")
    yield Line("From the top down, write pass or fail under `label`. Then import it, where KIND is person or model:")
    command = shlex.join(["evaltap", "label", sample.run, "--check", sample.check, "--from", sample.file])
    yield Verbatim(f"{command} --by NAME --kind KIND")


def imported_blocks(imported: LabelsImported) -> Iterator[Block]:
    names = some_of([f"{name} ({kind})" for name, kind in imported.labellers.items()])
    yield Line(
        f"Labels for {imported.check} by {names}: {imported.added:,} new, {imported.changed:,} changed, "
        f"{imported.unchanged:,} already there, {imported.blank:,} blank."
    )
    if "unknown" in imported.labellers.values():
        yield Line("Labels count as a person's only when imported with --kind person.", "warn")


def standing_blocks(standings: Iterable[JudgeStanding]) -> Iterator[Block]:
    for each in standings:
        if each.labels is None:
            lapsed = "its calibration lapsed when the judge changed" if each.state == "lapsed" else "never calibrated"
            yield Line(f"Judge {each.check}: {lapsed}. See `evaltap calibrate --help`.", "warn")
            continue
        poor = each.kappa is not None and each.kappa.value < _POOR_KAPPA
        doubts = ", not drawn at random" * (each.selection == "unknown") + ". It agrees poorly with them" * poor
        text = f"Judge {each.check}: calibrated, kappa {_number(each.kappa)} on {_labels(each.labels)}{doubts}."
        yield Line(text, "warn" if doubts or each.kappa is None else "plain")


def calibration_blocks(found: Calibration) -> Iterator[Block]:
    yield Heading(f"{found.check} against labels · run {found.run}")
    yield Line(f"{_labels(found.labels)}. {_SELECTIONS[found.selection]}")
    yield from _figures(
        {
            "Agreement": _rate(found.agreement),
            "Agreement, leaving out errors": _rate(found.agreement_without_errors),
            "Cohen's kappa": _plain(found.kappa),
            "Passes, of those labelled fail": _rate(found.wrong_passes),
            "Fails, of those labelled pass": _rate(found.wrong_fails),
            "Pearson correlation": _plain(found.pearson),
            "Spearman correlation": _plain(found.spearman),
            "Length bias (0 is none)": _plain(found.length_bias),
            "Pass rate by the check": _rate(found.pass_rate),
            "Pass rate, corrected": _rate(found.corrected_pass_rate),
        }
    )
    yield _confusion("Check", found.confusion)
    if best := found.threshold:
        yield Line(
            f"Best threshold: pass {best.passes} {best.value:g} ({best.interval[0]:g} to {best.interval[1]:g}). "
            f"On held-out labels it agrees {percent(best.agreement.value)} ({span(best.agreement.interval)}), "
            f"kappa {_number(best.kappa)}."
        )
    yield from _labellers(found.labellers)
    if found.disagreements:
        yield Line(f"The check and the label differ on: {some_of(found.disagreements)}")
    yield from (Line(text, "warn") for text in _caveats(found))


def pairwise_blocks(found: PairwiseCalibration) -> Iterator[Block]:
    yield Heading(f"Pairwise verdicts against labels · {counted(found.pairs, 'pair')}")
    orders = {
        "Base shown first": found.first,
        "New shown first": found.swapped,
        "Both orders": found.overall,
        "A flip as a tie": found.combined,
    }
    rows: list[list[str | Cell]] = [[name, _share(each.accuracy), _number(each.kappa)] for name, each in orders.items()]
    yield Table(["Verdicts", "Accuracy", "Kappa"], rows)
    lenient, length = found.order_agreement_with_unreadable, found.length_bias
    bias = [points(each) for each in (length.value, *length.interval)] if length else []
    yield from _figures(
        {
            "Right in both orders": _rate(found.right_in_both),
            "The orders agree": _rate(found.order_agreement),
            "The orders agree, or both are unreadable": _rate(lenient) if lenient != found.order_agreement else None,
            "Chooses the one shown first (50% is no bias)": _rate(found.position_bias),
            "Length bias, in points (0 is none)": (bias[0], " to ".join(bias[1:])) if bias else None,
        }
    )
    yield _confusion("Judge", found.confusion)
    yield from _labellers(found.labellers)
    for count, text in (
        (found.unreadable, "Unreadable verdicts, which count as wrong"),
        (found.unlabelled, "Pairs with no label"),
        (found.unjudged, "Labels with no verdict"),
        (found.undecided, "Pairs on which the labellers are evenly split"),
    ):
        if count:
            yield Line(f"{text}: {count:,}.", "warn")


def _caveats(found: Calibration) -> Iterator[str]:
    if found.errors:
        yield f"The check broke on {counted(found.errors, 'labelled execution')}. An error never counts as agreement."
    if found.undecided:
        yield (
            f"{counted(found.undecided, 'output')} had no label or evenly split labels. "
            "A corrected rate's interval allows for either label on them."
        )
    if found.outside_sample:
        yield f"Labelled outputs outside the sample, which the figures leave out: {found.outside_sample:,}."
    if found.corrected_pass_rate is None:
        yield (
            "There is no corrected pass rate. Label a sample from `evaltap label --sample`, "
            "or give --random if you chose these outputs at random."
        )
    if found.identity is None:
        yield "The cases have different versions of this check, so the calibration was not stored."


def _labels(counts: LabelCounts) -> str:
    kinds = {"people": counts.people, "models": counts.models, "labellers of unstated kind": counts.unknown}
    given = {name: count for name, count in kinds.items() if count}
    parts = ", ".join(f"{count:,} by {name}" for name, count in given.items())
    return f"{counted(counts.total, 'label')} {f'({parts})' if len(given) > 1 else f'by {min(given)}'}"


def _figures(figures: Mapping[str, tuple[str, str] | None]) -> Iterator[Block]:
    if rows := [list[str | Cell]([name, *cells]) for name, cells in figures.items() if cells]:
        yield Table(["Figure", "Value", "95% interval"], rows, (1, 2))


def _confusion(rater: str, counts: Mapping[str, Mapping[str, int]]) -> Table:
    headers = [rater, *(f"Label: {label}" for label in next(iter(counts.values())))]
    rows: list[list[str | Cell]] = [[verdict, *(f"{n:,}" for n in row.values())] for verdict, row in counts.items()]
    return Table(headers, rows, tuple(range(1, len(headers))))


def _labellers(pairs: list[LabellerPair]) -> Iterator[Block]:
    rows: list[list[str | Cell]] = [
        [f"{each.first}, {each.second}", f"{each.agreement.total:,}", _share(each.agreement), _number(each.kappa)]
        for each in pairs
    ]
    if rows:
        yield Table(["Labellers", "Shared", "Agreement", "Kappa"], rows, (1,))


def _rate(rate: Estimate | None) -> tuple[str, str] | None:
    return (percent(rate.value), span(rate.interval)) if rate else None


def _plain(estimate: Estimate | None) -> tuple[str, str] | None:
    if estimate is None:
        return None
    value, low, high = (f"{each:z.2f}".replace("-", "−") for each in (estimate.value, *estimate.interval))
    return value, f"{low} to {high}"


def _share(share: Share) -> str:
    return f"{percent(share.value)} ({span(share.interval)})"


def _number(estimate: Estimate | None) -> str:
    return "{} ({})".format(*cells) if (cells := _plain(estimate)) else "undefined"
