"""The list of runs, one run, and one case."""

from collections import defaultdict
from collections.abc import Iterator

from aiohttp import web

from evaltap.api.results import Results
from evaltap.calibrate.outputs import output_id
from evaltap.core.run import Run
from evaltap.report.export import export_row
from evaltap.report.html.cases import case_values, execution_at, row_of
from evaltap.report.html.pages import run_values
from evaltap.store import Store
from evaltap.store.index import SORTS, Query, Row
from evaltap.text.templates import as_json
from evaltap.web.derived import finished_count
from evaltap.web.indexing import facet, reason_facet, words_in
from evaltap.web.labelling import REVIEW
from evaltap.web.visit import Visit, download

_PAGE = 50
_HISTORY = 12
_MOST_WORDS = 12


def run_list(visit: Visit) -> web.Response:
    store, offset = visit.store, visit.offset(_PAGE)
    found = store.runs(_PAGE + 1, offset=offset, suite=visit.text("suite") or None)
    runs = found[:_PAGE]
    trends = defaultdict(list)
    for run in reversed(runs):
        if run.status == "complete" and run.summary and not run.problems:
            trends[run.suite].append(run)
    return visit.page(
        "runs",
        runs=runs,
        offset=offset,
        more=len(found) > _PAGE,
        trends={suite: each for suite, each in reversed(trends.items()) if len(each) > 1},
        finished={run.id: finished_count(store, run) for run in runs},
        baselines=store.baselines(),
    )


def one_run(visit: Visit) -> web.Response:
    store, run, offset = visit.store, visit.run(), visit.offset(_PAGE)
    with visit.derived.index(store, run) as index:
        indexed = index.count()
        rows, matches = index.page(_query(visit), offset, _PAGE)
    decision = Results(store, run).gate if run.summary else None
    return visit.page(
        "run",
        **run_values(store, run, decision, rows),
        offset=offset,
        matches=matches,
        indexed=indexed,
        finished=finished_count(store, run),
        reasons=[reason_facet(each.check, each.reason) for each in run.summary.failures] if run.summary else [],
        others=[each for each in store.runs(_PAGE, suite=run.suite) if each.id != run.id],
    )


def _query(visit: Visit) -> Query:
    status, check, tag, reason, sort = map(visit.text, ("status", "check", "tag", "reason", "sort"))
    facets = [facet("tag", tag)] * bool(tag) + [reason] * bool(reason)
    if check and status != "held":
        facets.append(facet("check", check, status or "failed"))
    elif status:
        facets.append(facet("status", status))
    name = sort.removeprefix("-")
    return Query(
        words=words_in(visit.text("q"))[:_MOST_WORDS],
        facets=facets,
        sort=name if name in ("", *SORTS) else facet(name.removeprefix("check:")),
        descending=name != sort,
    )


def run_download(visit: Visit) -> web.Response:
    run = visit.run()
    return download(Results(visit.store, run).report("html", cases=_PAGE), f"run-{run.id}")


def one_case(visit: Visit) -> web.Response:
    store, run, position = visit.store, visit.run(), visit.number("position")
    execution = visit.execution(run, position, visit.number("repeat"))
    stored = store.executions(run)
    hashed = stored.case_hash(position) or ""
    scores = execution.result.scores if execution.result else []
    is_held = any(call.blocked for call in execution.trace.tool_calls)
    return visit.page(
        "case",
        case=case_values(execution),
        run=run,
        position=position,
        question=REVIEW if is_held else next((score.name for score in scores if score.status == "failed"), ""),
        history=list(_history(store, run, position, execution.case.id, hashed)),
        labels=store.labels.on([REVIEW, *(score.name for score in scores)], [output_id(hashed, execution.trace)]),
    )


def _history(store: Store, run: Run, position: int, case_id: str, hashed: str) -> Iterator[tuple[Run, Row, bool]]:
    """The case's first repeat in the suite's newest runs, and whether it was another version of the case."""
    for other in store.runs(_HISTORY, suite=run.suite):
        stored = store.executions(other)
        # Most runs have it in the same place, which saves a scan.
        found = (
            [(position, case_id, hashed)] if stored.case_hash(position) == hashed else stored.locate("id", [case_id])
        )
        for at, _, other_hash in found:
            if execution := execution_at(stored, at, 0, whole=False):
                yield other, row_of(at, execution), other_hash != hashed


def whole_case(visit: Visit) -> web.Response:
    """With `blind`, only what a labeller may see."""
    execution = visit.execution(visit.run(), visit.number("position"), visit.number("repeat"))
    if visit.text("blind"):
        return web.Response(text=as_json([execution.case, execution.trace, execution.evidence], 2))
    return web.Response(text=as_json(export_row(execution, calls=True), 2))
