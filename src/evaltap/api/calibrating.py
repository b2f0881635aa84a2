"""Draw a sample to label, import labels, and measure a check against them."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal

from evaltap.api.results import Results, open_output
from evaltap.api.running import run_id
from evaltap.calibrate.calibrating import calibration_of
from evaltap.calibrate.importing import Reading, read_labels
from evaltap.calibrate.outputs import outputs_of
from evaltap.calibrate.pairwise import pairwise_calibration
from evaltap.calibrate.sampling import draw_sample
from evaltap.calibrate.tables import Source
from evaltap.core.calibration import Calibration, LabelsImported, PairwiseCalibration, SampleWritten
from evaltap.core.errors import InputError
from evaltap.datasets.names import clean_name
from evaltap.engine.reading import executions_of
from evaltap.report.label_sheet import sheet_rows, write_sheet
from evaltap.store import Store

Rows = str | Path | Iterable[Mapping[str, Any]]
Kind = Literal["person", "model"]


def sample_for_labels(
    run: str | Results = "latest",
    *,
    out: str | Path,
    size: int = 100,
    check: str | None = None,
    seed: int = 0,
    by: str | None = None,
) -> SampleWritten:
    """Write a stratified sample of outputs to a new .csv or .jsonl file, less those that `by` has labelled."""
    suffix = Path(out).suffix.lower()
    if size < 1:
        raise InputError("A sample needs at least one output.", "100 is a good size.")
    if suffix not in (".csv", ".jsonl"):
        raise InputError("A sample cannot be written to this kind of file.", "Use .csv or .jsonl.", place=str(out))
    if Path(out).exists():
        raise InputError("This file exists, and may hold labels.", "Delete it, or choose another.", place=str(out))
    with Store() as store:
        outputs = outputs_of(store, store.find(run_id(run)), check)
        sample = draw_sample(outputs, size, seed)
        drawn = {outputs.judged[index].output_id: outputs.judged[index] for index, _ in sample.drawn}
        done = {label.output_id for label in store.labels.of(outputs.check) if label.by == clean_name(by or "")}
        wanted = {(each.case_id, each.repeat): key for key, each in drawn.items() if key not in done}
        if not wanted:
            raise InputError(f"{by} has labelled all of this sample.", "Draw a larger one.")
        found = {
            at: each for each in executions_of(store, outputs.run) if (at := (each.case.id, each.repeat)) in wanted
        }
        rows = sheet_rows([(key, found[at]) for at, key in wanted.items()], repeats=outputs.run.repeats > 1)
        with open_output(out, "utf-8-sig" if suffix == ".csv" else "utf-8") as file:
            write_sheet(rows, file, as_csv=suffix == ".csv")
        store.labels.put_sample(sample)
    return SampleWritten(
        run=outputs.run.id,
        check=outputs.check,
        file=str(out),
        seed=seed,
        rows=len(rows),
        already_labelled=len(drawn) - len(rows),
        outputs=len({each.output_id for each in outputs.judged}),
    )


def import_labels(
    run: str | Results,
    labels: Rows,
    *,
    by: str | None = None,
    kind: Kind | None = None,
    check: str | None = None,
    pass_mark: float | None = None,
    column: str | None = None,
) -> LabelsImported:
    """Store the labels of a file, or of dicts such as `{"id": "c1", "label": "pass"}`: all of them, or none."""
    with Store() as store:
        outputs = outputs_of(store, store.find(run_id(run)), check)
        reading = Reading(by=by, kind=kind, pass_mark=pass_mark, column=column)
        given, blank = read_labels(store, outputs, _source(labels), reading)
        before = set(store.labels.of(outputs.check))
        store.labels.put(given)
        after = set(store.labels.of(outputs.check))
    added, changed = len(after) - len(before), len(before - after)
    return LabelsImported(
        run=outputs.run.id,
        check=outputs.check,
        added=added,
        changed=changed,
        unchanged=len(given) - added - changed,
        blank=blank,
        labellers={label.by: label.kind for label in given},
    )


def calibrate_check(
    run: str | Results = "latest",
    check: str | None = None,
    *,
    labels: Rows | None = None,
    kind: Kind | None = None,
    pass_mark: float | None = None,
    column: str | None = None,
    random: bool = False,
) -> Calibration:
    """Measure a check against the stored labels, or else against `labels`, and store the result under its version.

    `random` is your word that the labelled outputs were chosen at random from the run.
    """
    if labels is None and (kind, pass_mark, column) != (None, None, None):
        raise InputError("--kind, --pass-mark and --column describe a file of labels.", "Give it with --labels.")
    with Store() as store:
        outputs = outputs_of(store, store.find(run_id(run)), check)
        if labels is None:
            given = store.labels.of(outputs.check)
        else:
            reading = Reading(by="unnamed", kind=kind, pass_mark=pass_mark, column=column)
            given, _ = read_labels(store, outputs, _source(labels), reading)
        population = outputs.population()
        calibration = calibration_of(outputs, given, store.labels.samples(population), at_random=random)
        if calibration.identity:
            store.labels.put_calibration(calibration, population)
    return calibration


def calibrate_pairwise(verdicts: Rows, labels: Rows, *, column: str | None = None) -> PairwiseCalibration:
    """Measure a pairwise judge's verdicts, given in both orders, against labels that name the better output."""
    return pairwise_calibration(_source(verdicts), _source(labels), column)


def _source(rows: Rows) -> Source:
    return Path(rows) if isinstance(rows, str) else rows
