"""Comparisons and ablations."""

from aiohttp import web

from evaltap.ablate.table import Ablation
from evaltap.core.comparison import Comparison
from evaltap.core.errors import InputError
from evaltap.core.run import Run
from evaltap.report.html import pages
from evaltap.web.visit import Missing, Visit, download

_PAIRS = 10
_LISTED = 50


def compare(visit: Visit) -> web.Response:
    if not (visit.text("base") and visit.text("new")):
        return visit.page("choose", runs=[run for run in visit.store.runs(2 * _LISTED) if run.status != "running"])
    base, new, comparison = _compared(visit)
    moves = [move for move in pages.MOVES if getattr(comparison, move)]
    move = visit.text("show") if visit.text("show") in pages.MOVES else next(iter(moves), "broke")
    offset = visit.offset(_PAIRS)
    pairs = pages.pairs_of(visit.store, base, new, getattr(comparison, move)[offset : offset + _PAIRS])
    values = pages.comparison_values(comparison)
    return visit.page("compare", **values, base=base, new=new, shown={move: pairs}, offset=offset)


def comparison_download(visit: Visit) -> web.Response:
    base, new, comparison = _compared(visit)
    return download(pages.comparison_report(visit.store, comparison, _PAIRS), f"{new.id}-against-{base.id}")


def _compared(visit: Visit) -> tuple[Run, Run, Comparison]:
    new = visit.run("new")
    base = visit.run("base", new.suite)
    for run in (base, new):
        if run.status == "running":
            raise InputError(f"Run {run.id} is still going.", "Compare it once it has ended.")
    return base, new, visit.derived.result(visit.store, Comparison, "compare", [new, base], base.id)


def ablation_list(visit: Visit) -> web.Response:
    offset = visit.offset(_LISTED)
    found = visit.store.ablations(Ablation, limit=_LISTED + 1, offset=offset)
    ablations = [(each, visit.store.get(each.cells[0].run)) for each in found[:_LISTED]]
    return visit.page("ablations", ablations=ablations, offset=offset, more=len(found) > _LISTED)


def one_ablation(visit: Visit) -> web.Response:
    return visit.page("ablation", **pages.ablation_values(_ablation(visit)))


def ablation_download(visit: Visit) -> web.Response:
    ablation = _ablation(visit)
    return download(pages.ablation_report(ablation), f"ablation-{ablation.id}")


def _ablation(visit: Visit) -> Ablation:
    if found := visit.store.ablations(Ablation, only=visit.text("ablation")):
        return found[0]
    raise Missing(f"There is no ablation `{visit.text('ablation')}` in {visit.store.home}.")
