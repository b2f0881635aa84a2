"""Production traffic, from the store alone: no suite file is loaded."""

from aiohttp import web
from msgspec import structs
from msgspec.json import decode

from evaltap.core.score import Result
from evaltap.monitor.observed import Kept
from evaltap.monitor.status import stored_status
from evaltap.report.blocks import Line, Table
from evaltap.report.html.rendering import when
from evaltap.report.monitor_view import monitor_blocks
from evaltap.store.traffic import Traffic, monitored_suites
from evaltap.web.visit import Missing, Visit

_FAILURES = 20


def monitoring(visit: Visit) -> web.Response:
    suites = monitored_suites(visit.store.home, visit.store.secrets)
    suite, offset = visit.text("suite") or next(iter(suites), ""), visit.offset(_FAILURES)
    if not suite:
        return visit.page("monitoring", status=None)
    if suite not in suites:
        raise Missing(f"`{suite}` has not been monitored in {visit.store.home}.")
    with Traffic(visit.store.home, suite, visit.store.secrets) as traffic:
        status = stored_status(suite, traffic)
        rows = traffic.latest_failures(_FAILURES + 1, offset)
    # Its times are in UTC, and the dashboard's are local. That of the latest trace goes in the heading.
    alerts = [structs.replace(alert, time=when(alert.time)) for alert in status.alerts]
    blocks = list(monitor_blocks(structs.replace(status, alerts=alerts, latest=None)))
    return visit.page(
        "monitoring",
        suites=suites,
        status=status,
        # The first table is of the traffic, if there is any.
        figures=[block for block in blocks if isinstance(block, Table)][:1],
        lines=[block for block in blocks if isinstance(block, Line)],
        failures=[
            (row, decode(row.result or b"", type=Result), decode(row.body or b"", type=Kept))
            for row in rows[:_FAILURES]
        ],
        offset=offset,
        more=len(rows) > _FAILURES,
    )
