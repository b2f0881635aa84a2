"""What the pages of a run, a comparison, an ablation and an optimisation show, whether served or saved."""

from collections.abc import Iterable, Sequence
from heapq import nsmallest
from itertools import takewhile
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from evaltap.ablate.table import Ablation
from evaltap.calibrate.outputs import answer_or_output
from evaltap.core.comparison import Comparison
from evaltap.core.gate import Decision
from evaltap.core.run import Run
from evaltap.core.score import Result
from evaltap.core.summary import Counts
from evaltap.report.blocks import Block, Line, Table
from evaltap.report.calibration_view import standing_blocks
from evaltap.report.case_view import why_not
from evaltap.report.comparison_view import ablation_blocks, comparison_blocks, verdict_blocks
from evaltap.report.html.cases import case_values, execution_at, input_preview, row_of
from evaltap.report.html.rendering import standalone_page
from evaltap.report.html.texts import Pieces, differences, readable
from evaltap.report.run_view import run_blocks
from evaltap.store import Store
from evaltap.store.executions import Executions
from evaltap.store.index import Row

if TYPE_CHECKING:
    from evaltap.optimize.outcome import Optimization

MOVES = ("broke", "fixed", "less_reliable", "more_reliable")
_MOST_SLICES = 20


class Answer(Struct):
    position: int
    repeat: int
    status: str
    why: str
    pieces: Pieces


class Pair(Struct):
    case: str
    input: str
    # None for a side whose outputs are not in the store, as with a baseline file.
    before: Answer | None
    after: Answer | None


def run_values(store: Store, run: Run, decision: Decision | None, rows: Sequence[Row]) -> dict[str, Any]:
    details = list(run_blocks(run, run.summary)) if run.summary else []
    checks: dict[str, Counts] = dict(run.summary.checks) if run.summary else {}
    names = list(checks or dict.fromkeys(score.name for row in rows for score in row.scores))
    if len(names) > _MOST_SLICES:
        names.sort(key=lambda name: -checks[name].failed if checks else 0)
    return {
        "run": run,
        "decision": decision,
        "rows": rows,
        "checks": names,
        "columns": names[:_MOST_SLICES],
        "notes": [*_warnings(details), *standing_blocks(store.labels.standings(run))],
        "details": details[1:],
    }


def comparison_values(comparison: Comparison) -> dict[str, Any]:
    blocks = list(comparison_blocks(comparison))
    verdict = list(verdict_blocks(comparison)) if comparison.cases else []
    slices = [("", "All cases", comparison)] * bool(comparison.cases) + [
        (kind, name, each)
        for kind, found in (("check", comparison.checks), ("tag", comparison.tags))
        for name, each in nsmallest(_MOST_SLICES, found.items(), key=lambda item: item[1].p_value)
    ]
    return {
        "comparison": comparison,
        "verdict": verdict,
        "notes": [line for line in _warnings(blocks) if line not in verdict],
        "tables": [block for block in blocks if isinstance(block, Table)],
        "slices": slices,
        "reach": 1.05 * max([0.05, *(abs(end) for *_, each in slices for end in each.interval)]),
        "moves": {move: len(getattr(comparison, move)) for move in MOVES},
    }


def pairs_of(store: Store, base: Run | None, new: Run | None, ids: Sequence[str]) -> list[Pair]:
    """These cases of the new run, each beside the base's case of the same content."""
    if new is None:
        return [Pair(case_id, "", None, None) for case_id in ids]
    now, before = store.executions(new), base and store.executions(base)
    found = now.locate("id", ids)
    partners = before.locate("hash", [hashed for *_, hashed in found]) if before else []
    pairs = []
    for position, case_id, hashed in found:
        alike = sorted((other != case_id, at) for at, other, other_hash in partners if other_hash == hashed)
        after, new_text = _answer(now, position, new.repeats)
        earlier, old_text = _answer(before, alike[0][1], base.repeats) if base and before and alike else (None, "")
        if earlier and after:
            earlier.pieces, after.pieces = differences(old_text, new_text)
        elif after:
            after.pieces = differences(new_text, new_text)[1]
        case = now.case(position)
        pairs.append(Pair(case_id, input_preview(case.inputs) if case else "", earlier, after))
    return pairs


def _answer(stored: Executions, position: int, repeats: int) -> tuple[Answer | None, str]:
    """Of several repeats, the first that did not pass."""
    results = ((repeat, stored.result(position, repeat)) for repeat in range(repeats))
    repeat = next((repeat for repeat, result in results if result and result.outcome != "passed"), 0)
    trace, result = stored.trace(position, repeat, requests=False), stored.result(position, repeat)
    if trace is None or result is None:
        return None, ""
    text = "" if trace.error else readable(answer_or_output(trace))
    return Answer(position, repeat, result.outcome, why_not(result)[:600], []), text


def ablation_values(ablation: Ablation) -> dict[str, Any]:
    cells = {(cell.model, cell.variant, cell.suite): cell for cell in ablation.cells}
    bases = {}
    for model, variant, suite in cells:
        first = next(cell for cell in ablation.cells if cell.suite == suite)
        bases[model, variant, suite] = cells.get((model, None, suite), first).run if variant else first.run
    blocks = list(ablation_blocks(ablation))
    return {
        "ablation": ablation,
        "suites": list(dict.fromkeys(suite for *_, suite in cells)),
        "lines": list(dict.fromkeys(key[:2] for key in cells)),
        "cells": cells,
        "bases": bases,
        "notes": [block for block in blocks if isinstance(block, Line)],
        "details": [block for block in blocks if not isinstance(block, Line)],
    }


def optimization_values(outcome: "Optimization") -> dict[str, Any]:
    # The optimiser is slow to import, and a run's report does not need it.
    from evaltap.report.optimization_view import optimization_blocks

    blocks = [block for block in optimization_blocks(outcome) if isinstance(block, Line | Table)]
    # The verdict comes last, and the page has its own.
    blocks = list(takewhile(lambda block: not (isinstance(block, Line) and outcome.reason in block.text), blocks))
    return {
        "outcome": outcome,
        "notes": _warnings(blocks),
        "candidates": [block for block in blocks if isinstance(block, Table) or block.tone == "dim"],
        "figures": [block for block in blocks if isinstance(block, Line) and block.tone == "plain"],
    }


def run_report(store: Store, run: Run, decision: Decision, limit: int) -> str:
    """With `limit` executions in full, those that did not pass first."""
    stored = store.executions(run)

    def passed(found: tuple[int, int, Result]) -> bool:
        return found[2].outcome == "passed"

    chosen = [
        (at, execution_at(stored, at, repeat)) for at, repeat, _ in nsmallest(limit, stored.results(), key=passed)
    ]
    rows = [row_of(position, each) for position, each in chosen if each]
    cases = [case_values(each) for _, each in chosen if each]
    return standalone_page("run", **run_values(store, run, decision, rows), cases=cases)


def comparison_report(store: Store, comparison: Comparison, limit: int) -> str:
    """With the outputs of `limit` cases of each kind of change."""
    base, new = map(store.get, (comparison.base, comparison.new))
    shown = {move: pairs_of(store, base, new, ids[:limit]) for move in MOVES if (ids := getattr(comparison, move))}
    return standalone_page("compare", **comparison_values(comparison), shown=shown, base=base, new=new)


def ablation_report(ablation: Ablation) -> str:
    return standalone_page("ablation", **ablation_values(ablation))


def _warnings(blocks: Iterable[Block]) -> list[Line]:
    return [block for block in blocks if isinstance(block, Line) and block.tone == "warn"]
