"""A run's audit.

It runs the user's checks, so only a POST starts one: any site can make a browser send a GET. It also reads the suite's
files as they are at that moment, so each audit has an address of its own, and an old one is never offered as current.
"""

from aiohttp import web

from evaltap.core.run import Run
from evaltap.report.audit_view import audit_page, audit_values
from evaltap.web.jobs import Audited
from evaltap.web.visit import Visit, download, moved


def audit(visit: Visit) -> web.Response:
    run = visit.run()
    if made := _made(visit, run):
        return visit.page("audit", **audit_values(made.audit), run=run, began=made.began)
    return visit.page("audit_start", run=run)


def start_audit(visit: Visit) -> web.Response:
    run = visit.run()
    return moved(f"/runs/{run.id}/audit?made={visit.derived.order(visit.store, 'audit', run)}")


def audit_download(visit: Visit) -> web.Response:
    run = visit.run()
    if made := _made(visit, run):
        return download(audit_page(made.audit), f"audit-{run.id}")
    return moved(f"/runs/{run.id}/audit")


def _made(visit: Visit, run: Run) -> Audited | None:
    return visit.derived.collect(visit.store, Audited, "audit", run, visit.text("made"), "Auditing the run")
