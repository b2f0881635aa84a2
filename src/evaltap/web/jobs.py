"""Work that reads whole runs. Each job leaves its result in a file, which serves until a run or a label changes."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from threading import get_ident
from time import time

from msgspec import Struct

from evaltap.calibrate.calibrating import calibration_of
from evaltap.calibrate.outputs import outputs_of
from evaltap.calibrate.sampling import draw_sample
from evaltap.compare.comparing import compare_sides
from evaltap.compare.side import side_of
from evaltap.core.audit import Audit
from evaltap.core.calibration import Calibration, LabelSample
from evaltap.core.comparison import Comparison
from evaltap.core.errors import EvaltapError, InputError
from evaltap.core.gate import Gate
from evaltap.core.jsondata import to_json
from evaltap.core.run import Run
from evaltap.store import Store
from evaltap.web.indexing import fill_index


class Queue(Struct):
    sample: LabelSample
    # Each output's id, position and repeat, in the sample's order.
    outputs: list[tuple[str, int, int]]


class Measured(Struct):
    calibration: Calibration
    population: str


class Audited(Struct):
    audit: Audit
    # Unix time.
    began: float


def _compare(store: Store, run: Run, base: str) -> Comparison:
    sides = side_of(store, store.find(base)), side_of(store, run)
    return compare_sides(store, *sides, (run.gate or Gate()).tolerance)[0]


def _sample(store: Store, run: Run, check: str, size: str) -> Queue:
    outputs = outputs_of(store, run, check)
    sample = draw_sample(outputs, int(size), seed=0)
    drawn = {outputs.judged[index].output_id: outputs.judged[index] for index, _ in sample.drawn}
    found = store.executions(run).locate("id", [each.case_id for each in drawn.values()])
    positions = {case_id: position for position, case_id, _ in found}
    return Queue(sample, [(key, positions[each.case_id], each.repeat) for key, each in drawn.items()])


def _calibrate(store: Store, run: Run, check: str) -> Measured:
    outputs = outputs_of(store, run, check)
    population = outputs.population()
    labels, samples = store.labels.of(outputs.check), store.labels.samples(population)
    return Measured(calibration_of(outputs, labels, samples), population)


def _audit(_: Store, run: Run) -> Audited:
    from evaltap.api.auditing import audit_run

    began = time()
    try:
        return Audited(audit_run(run.id), began)
    except EvaltapError as error:  # Every problem, with its place in the suite file.
        raise InputError(str(error)) from None


_JOBS: dict[str, Callable[..., object]] = {
    "compare": _compare,
    "sample": _sample,
    "calibrate": _calibrate,
    "audit": _audit,
}


def do_job(store: Store, path: Path, job: str, run_id: str, *arguments: str) -> None:
    run = store.find(run_id)
    if job == "index":
        fill_index(store, run, path)
        return
    try:
        result = _JOBS[job](store, run, *arguments)
    except InputError as error:
        result = [error.problems[0].message, error.problems[0].fix]
    draft = path.with_suffix(f".{os.getpid()}-{get_ident()}")
    draft.write_bytes(to_json(result))
    draft.replace(path)


if __name__ == "__main__":
    with Store(Path(sys.argv[1])) as opened:
        do_job(opened, Path(sys.argv[2]), *sys.argv[3:])
