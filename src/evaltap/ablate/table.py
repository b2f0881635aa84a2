"""An ablation's runs, each compared with its baseline."""

from collections.abc import Iterator
from itertools import groupby

from msgspec import Struct

from evaltap.compare.comparing import compare_sides, corrected
from evaltap.compare.side import Side, side_of
from evaltap.core.comparison import RateDifference
from evaltap.core.run import Run
from evaltap.core.summary import Calls, Interval
from evaltap.engine.reading import summary_of
from evaltap.stats.holm import holm
from evaltap.store import Store


class Cell(Struct, kw_only=True):
    suite: str
    # None for the suite's own model, and for the suite as written.
    model: str | None
    variant: str | None
    run: str
    passed: int
    total: int
    pass_rate: float
    interval: Interval
    check_pass_rate: float | None
    check_interval: Interval | None
    # A variant against the suite as written on the same model; another model, as written, against the first.
    # Its p-value is corrected for the number of cells.
    change: RateDifference | None = None
    broke: list[str] = []
    fixed: list[str] = []


class TradeOff(Struct):
    """One variant on one model that raised some suites and lowered others."""

    model: str | None
    variant: str | None
    up: list[str]
    down: list[str]
    # A rise and a fall are both significant.
    significant: bool


class Ablation(Struct):
    cells: list[Cell]
    trade_offs: list[TradeOff]
    calls: Calls
    # Why some cell cannot be relied on.
    doubts: list[str]
    # What the store keeps it under.
    id: str = ""

    @property
    def exit_code(self) -> int:
        return 3 if self.doubts else 0


def tabulate(store: Store, runs: dict[tuple[str, str | None, str | None], Run]) -> Ablation:
    """`runs` is by suite, model and variant, with each baseline before its variants."""
    cells, doubts, calls = [], [], Calls()
    baselines: dict[tuple[str, str | None], Side] = {}
    for (suite, model, variant), run in runs.items():
        summary, side = summary_of(store, run), side_of(store, run)
        calls.live += summary.calls.live
        calls.replayed += summary.calls.replayed
        cell = Cell(
            suite=suite,
            model=model,
            variant=variant,
            run=run.id,
            passed=summary.passed,
            total=summary.cases * summary.repeats,
            pass_rate=summary.pass_rate,
            interval=summary.interval,
            check_pass_rate=summary.check_pass_rate,
            check_interval=summary.check_interval,
        )
        first_model = next((each for (name, _), each in baselines.items() if name == suite), None)
        if base := first_model if variant is None else baselines[suite, model]:
            comparison, _ = compare_sides(store, base, side)
            cell.change, cell.broke, cell.fixed = comparison, comparison.broke, comparison.fixed
        if variant is None:
            baselines[suite, model] = side
        label = " · ".join(filter(None, (suite, model, variant)))
        doubts += [f"{label}: {problem}" for problem in run.problems]
        doubts += [f"{label}: a check broke."] * bool(summary.check_errors)
        if summary.app_errors == cell.total:
            doubts.append(f"{label}: every case ended in an error. {summary.failures[0].reason}")
        cells.append(cell)
    changed = [(cell, cell.change) for cell in cells if cell.change]
    for (cell, change), p_value in zip(changed, holm([change.p_value for _, change in changed]), strict=True):
        cell.change = corrected(change, p_value)
    return Ablation(cells, list(_trade_offs(cells)), calls, doubts)


def _trade_offs(cells: list[Cell]) -> Iterator[TradeOff]:
    rows = list(dict.fromkeys((cell.model, cell.variant) for cell in cells))
    ordered = sorted(cells, key=lambda cell: rows.index((cell.model, cell.variant)))
    for (model, variant), row in groupby(ordered, key=lambda cell: (cell.model, cell.variant)):
        changes = {cell.suite: cell.change for cell in row if cell.change}
        up = [suite for suite, change in changes.items() if change.difference > 0]
        down = [suite for suite, change in changes.items() if change.difference < 0]
        if up and down:
            yield TradeOff(model, variant, up, down, {"better", "worse"} <= {each.verdict for each in changes.values()})
