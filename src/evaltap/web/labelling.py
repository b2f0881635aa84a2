"""Labelling blind, reviewing high-stakes actions, and calibration."""

from aiohttp import web

from evaltap.calibrate.outputs import output_id
from evaltap.core.calibration import Label
from evaltap.core.errors import InputError
from evaltap.core.run import Run
from evaltap.datasets.names import clean_name
from evaltap.report.calibration_view import calibration_blocks
from evaltap.report.html.cases import timeline
from evaltap.store.index import Query
from evaltap.web.derived import NotReady, finished_count
from evaltap.web.indexing import facet
from evaltap.web.jobs import Measured, Queue
from evaltap.web.visit import Visit, moved

# The name under which approvals of high-stakes actions are kept among the labels.
REVIEW = "(high stakes)"
_LARGEST_SAMPLE = 2_000
_LISTED = 50


def start(visit: Visit) -> web.Response:
    run = visit.run()
    return visit.page("label_start", run=run, checks=_checks(run), review=REVIEW)


def label(visit: Visit) -> web.Response:
    """One output: the one named, or one of a sample or of those held for review. Nothing shown tells its verdict."""
    run = visit.run()
    check, by = _check(visit, run), _labeller(visit)
    outputs = _outputs(visit, run, check)
    mine = {each.output_id: each for each in visit.store.labels.on([check], [o[0] for o in outputs]) if each.by == by}
    first_open = next((at for at, (key, _, _) in enumerate(outputs) if key not in mine), len(outputs))
    at = min(visit.number("at", first_open), len(outputs))
    values = {"run": run, "check": check, "is_review": check == REVIEW, "total": len(outputs), "done": len(mine)}
    if at == len(outputs):
        return visit.page("label_end", **values)
    key, position, repeat = outputs[at]
    execution = visit.execution(run, position, repeat)
    execution.result = None
    case = {"execution": execution, "steps": list(timeline(execution.trace)), "claims": []}
    return visit.page("label", **values, case=case, position=position, at=at, output=key, earlier=mine.get(key))


def save_label(visit: Visit) -> web.Response:
    run = visit.run()
    check, by, verdict, key = _check(visit, run), _labeller(visit), visit.text("verdict"), visit.text("output")
    if verdict not in ("pass", "fail"):
        raise InputError("A label is pass or fail.")
    keys = [each[0] for each in _outputs(visit, run, check)]
    if key not in keys:
        raise InputError("This output is no longer among those to label.", "Go back and reload the page.")
    if _is_sample(visit, check):
        visit.store.labels.put_sample(_queue(visit, run, check).sample)
    note = visit.text("note").strip()
    visit.store.labels.put(
        [Label(check=check, output_id=key, by=by, kind="person", passed=verdict == "pass", note=note)]
    )
    done = {each.output_id for each in visit.store.labels.on([check], keys) if each.by == by}
    following = (at for at in range(keys.index(key), len(keys)) if keys[at] not in done)
    return moved(visit.changed(at=next(following, len(keys))))


def _is_sample(visit: Visit, check: str) -> bool:
    return check != REVIEW and not visit.text("case")


def _outputs(visit: Visit, run: Run, check: str) -> list[tuple[str, int, int]]:
    if _is_sample(visit, check):
        return _queue(visit, run, check).outputs
    places = [(visit.number("case"), visit.number("repeat"))] if visit.text("case") else _held(visit, run)
    stored = visit.store.executions(run)
    found = {
        output_id(stored.case_hash(at[0]) or "", visit.execution(run, *at, whole=False).trace): at for at in places
    }
    return [(key, *at) for key, at in found.items()]


def _held(visit: Visit, run: Run) -> list[tuple[int, int]]:
    with visit.derived.index(visit.store, run) as index:
        if run.status != "running" and index.count() < finished_count(visit.store, run):
            raise NotReady
        rows, _ = index.page(Query(facets=[facet("status", "held")]), 0, run.cases * run.repeats)
    return [(row.position, row.repeat) for row in rows]


def _queue(visit: Visit, run: Run, check: str) -> Queue:
    size = visit.number("size", 100, least=1, most=_LARGEST_SAMPLE)
    return visit.derived.result(visit.store, Queue, "sample", [run], check, str(size))


def _checks(run: Run) -> list[str]:
    return list(run.summary.checks) if run.summary else []


def _check(visit: Visit, run: Run) -> str:
    check = visit.text("check")
    if check == REVIEW or check in _checks(run):
        return check
    if run.summary is None:
        raise InputError(f"Run {run.id} is not finished.", "Let it end, or finish it with `evaltap run --resume`.")
    raise InputError(f"Run {run.id} has no check `{check}`.", f"It has {', '.join(_checks(run))}.")


def _labeller(visit: Visit) -> str:
    if name := clean_name(visit.text("by")):
        return visit.store.secrets.mask_text(name)
    raise InputError("A label needs its labeller's name.", "Go back and fill it in.")


def calibration_list(visit: Visit) -> web.Response:
    runs = [run for run in visit.store.runs(_LISTED) if run.status == "complete"]
    newest = {run.suite: run for run in reversed(runs)}
    return visit.page(
        "calibrations",
        runs=[(run, _checks(run), visit.store.labels.standings(run)) for run in newest.values()],
        counts=visit.store.labels.counts(),
    )


def calibration(visit: Visit) -> web.Response:
    run = visit.run()
    check = _check(visit, run)
    try:
        found = _measured(visit, run, check).calibration
    except InputError as error:
        return visit.page("calibration", run=run, check=check, found=None, problem=error.problems[0].message)
    differing = visit.store.executions(run).locate("id", found.disagreements[:_LISTED])
    is_kept = bool(found.identity) and found in visit.store.labels.calibrations(found.identity or "")
    details = list(calibration_blocks(found))[1:]
    return visit.page(
        "calibration", run=run, check=check, found=found, details=details, differing=differing, is_kept=is_kept
    )


def keep_calibration(visit: Visit) -> web.Response:
    run = visit.run()
    measured = _measured(visit, run, _check(visit, run))
    if measured.calibration.identity:
        visit.store.labels.put_calibration(measured.calibration, measured.population)
    return moved(visit.url)


def _measured(visit: Visit, run: Run, check: str) -> Measured:
    return visit.derived.result(visit.store, Measured, "calibrate", [run], check, state=visit.store.labels.revision())
