"""Optimisations, and the runs in each one's own store."""

from dataclasses import replace

from aiohttp import web

from evaltap.optimize.delivery import variant_yaml
from evaltap.optimize.journal import Journal, journals
from evaltap.report.html.pages import optimization_values
from evaltap.store import Store
from evaltap.store.locks import Locks
from evaltap.web.visit import Missing, Page, Visit

_LISTED = 50


def optimization_list(visit: Visit) -> web.Response:
    found, offset = _journals(visit), visit.offset(_LISTED)
    rows = [(each, _state(visit, each), _calls(each)) for each in found[offset : offset + _LISTED]]
    return visit.page("optimizations", rows=rows, offset=offset, more=len(found) > offset + _LISTED)


def one_optimization(visit: Visit) -> web.Response:
    journal = _journal(visit)
    with Store(journal.folder(visit.store.home)) as own:
        runs = {run.id: run for run in own.runs()}
    return visit.page(
        "optimization",
        **(optimization_values(journal.outcome) if journal.outcome else {"outcome": None}),
        journal=journal,
        state=_state(visit, journal),
        calls=_calls(journal),
        # The other steps are questions to the proposer.
        steps=[(int(step.spent.calls), runs[step.value]) for step in journal.steps.values() if step.value in runs],
        files=_files(journal),
    )


def winner_file(visit: Visit) -> web.Response:
    files, name = _files(_journal(visit)), visit.text("name")
    if name not in files:
        raise Missing(f"This optimisation has no file `{name}`.")
    return web.Response(text=files[name], headers={"Content-Disposition": "attachment"})


def inside(page: Page) -> Page:
    """The same page, of the runs that an optimisation made."""

    def answer(visit: Visit) -> web.Response:
        journal = _journal(visit)
        with Store(journal.folder(visit.store.home)) as own:
            return page(replace(visit, store=own, root=f"/optimizations/{journal.id}"))

    return answer


def _journals(visit: Visit) -> list[Journal]:
    """What is left of a deleted one belongs to no suite."""
    return [journal for journal in journals(visit.store.home) if journal.suite]


def _journal(visit: Visit) -> Journal:
    wanted = visit.text("optimization")
    if journal := next((each for each in _journals(visit) if each.id == wanted), None):
        return journal
    raise Missing(f"There is no optimisation `{wanted}` in {visit.store.home}.")


def _state(visit: Visit, journal: Journal) -> str:
    if journal.outcome:
        return journal.outcome.verdict if journal.outcome.concluded else "no verdict"
    return "running" if Locks(journal.folder(visit.store.home)).is_held(journal.id) else "stopped"


def _calls(journal: Journal) -> int:
    if journal.outcome:
        return journal.outcome.calls
    return int(max((step.spent.calls for step in journal.steps.values()), default=0))


def _files(journal: Journal) -> dict[str, str]:
    """Only a proven prompt is handed over."""
    if journal.outcome and journal.outcome.variant and journal.finalist:
        return {"variant.yaml": variant_yaml(journal.outcome.variant), **journal.finalist.files}
    return {}
