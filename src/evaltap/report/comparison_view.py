"""Two runs side by side, and an ablation's table."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from evaltap.ablate.table import Ablation
from evaltap.ablate.table import Cell as AblationCell
from evaltap.core.comparison import Comparison, MeanDifference, RateDifference, Unshared
from evaltap.core.words import counted, some_of
from evaltap.report.blocks import (
    Block,
    Cell,
    Heading,
    Line,
    Table,
    Tone,
    Verbatim,
    duration,
    p_text,
    percent,
    points,
    preview,
    span,
)

if TYPE_CHECKING:
    from evaltap.compare.preference import Preference

_TONES: dict[str, Tone] = {"better": "good", "worse": "bad", "same": "plain", "inconclusive": "warn"}
_MAX_ROWS = 20


def comparison_blocks(comparison: Comparison) -> Iterator[Block]:
    yield Heading(f"{comparison.new} against {comparison.base}")
    yield from (Line(doubt, "warn") for doubt in comparison.doubts)
    if comparison.cases:
        yield from verdict_blocks(comparison)
    for label, ids in (
        ("Broke", comparison.broke),
        ("Fixed", comparison.fixed),
        ("Less reliable", comparison.less_reliable),
        ("More reliable", comparison.more_reliable),
    ):
        if ids:
            yield Line(f"{label} {len(ids):,}: {some_of(ids)}")
    if (rechecked := comparison.rechecked) and rechecked.samples:
        cleared = f" Flaky, since they passed again: {some_of(rechecked.cleared)}." if rechecked.cleared else ""
        left = len(comparison.broke) - len(rechecked.confirmed) - len(rechecked.cleared)
        unsettled = f" The gate had then failed, so {counted(left, 'case')} stayed unconfirmed." * bool(left)
        yield Line(f"Took {counted(rechecked.samples, 'fresh sample')} of the cases that broke.{cleared}{unsettled}")
    yield from _unshared(comparison.unshared)
    if len(comparison.checks) > 1:
        yield from _rates("Check", comparison.checks)
    yield from _rates("Tag", comparison.tags)
    if comparison.measures:
        rows = [_measure_row(name, each) for name, each in comparison.measures.items()]
        yield Table(["Mean", "Before", "After", "Change", "95% interval", "p"], rows, (1, 2, 3, 4, 5))
    if comparison.changes:
        yield Line(f"What differs: {'; '.join(comparison.changes)}.")
    if comparison.prompt_diff:
        yield Verbatim(comparison.prompt_diff, is_diff=True)


def _change(found: "Comparison | Preference") -> str:
    low, high = map(points, found.interval)
    return f"{points(found.difference)} points (95% interval {low} to {high}, p = {p_text(found.p_value)})"


def verdict_blocks(comparison: Comparison) -> Iterator[Block]:
    yield Line(
        f"{comparison.verdict.capitalize()}: {percent(comparison.before)} → {percent(comparison.after)} "
        f"on {counted(comparison.cases, 'case')}, {_change(comparison)}.",
        _TONES[comparison.verdict],
    )
    if comparison.verdict == "same":
        yield Line(f"Any change is within {comparison.tolerance * 100:g} points.", "dim")
    elif comparison.more_cases:
        yield Line(f"About {counted(comparison.more_cases, 'more case')} like these would settle it.", "dim")


def _unshared(unshared: Unshared) -> Iterator[Block]:
    for names, what in (
        (unshared.missing_cases, "cases missing from the new run"),
        (unshared.added_cases, "new cases"),
        (unshared.changed_cases, "edited cases"),
        (unshared.unjudged_cases, "cases with no verdict in both runs"),
        (unshared.stopped_passing, "cases that stopped passing after an edit to them or their checks"),
        (unshared.removed_checks, "checks missing from the new run"),
        (unshared.added_checks, "new checks"),
        (unshared.changed_checks, "edited checks"),
    ):
        if names:
            yield Line(f"Not compared, {what}: {some_of(names)}.", "warn")


def _rates(kind: str, differences: Mapping[str, RateDifference]) -> Iterator[Block]:
    shown = list(differences.items())
    if len(shown) > _MAX_ROWS:
        shown = sorted(shown, key=lambda item: (item[1].p_value, -abs(item[1].difference)))[:_MAX_ROWS]
    rows: list[list[str | Cell]] = [
        [
            name,
            percent(each.before),
            percent(each.after),
            points(each.difference),
            " to ".join(map(points, each.interval)),
            p_text(each.p_value),
            Cell(each.verdict, "dim" if each.verdict == "inconclusive" else _TONES[each.verdict]),
        ]
        for name, each in shown
    ]
    if rows:
        yield Table([kind, "Before", "After", "Points", "95% interval", "p", "Verdict"], rows, (1, 2, 3, 4, 5))
    if len(shown) < len(differences):
        yield Line(f"These are the {len(shown)} of {len(differences)} that moved most. --json has them all.", "dim")


def _measure_row(name: str, measure: MeanDifference) -> list[str | Cell]:
    def amount(value: float) -> str:
        return duration(value) if name == "seconds" else f"${value:.3g}" if name == "cost" else f"{value:,.4g}"

    def signed(value: float) -> str:
        return f"{'−' if value < 0 else '+'}{amount(abs(value))}" if value else "0"

    before, after = (f"{'−' * (value < 0)}{amount(abs(value))}" for value in (measure.before, measure.after))
    interval = " to ".join(map(signed, measure.interval)) if measure.interval else "–"
    label = "latency" if name == "seconds" else name
    return [label, before, after, signed(measure.difference), interval, p_text(measure.p_value)]


def preference_blocks(preference: "Preference") -> Iterator[Block]:
    yield Heading(f"{preference.new} against {preference.base}, by a judge")
    yield Line(
        f"{preference.verdict.capitalize()}: won {preference.wins:,}, lost {preference.losses:,}, "
        f"tied {preference.ties:,}; {_change(preference)}.",
        _TONES[preference.verdict],
    )
    if preference.flips:
        yield Line(f"In {preference.flips:,} of the ties, the judge's choice changed with the order of the answers.")
    if preference.errors:
        yield Line(f"The judge gave no verdict on {counted(preference.errors, 'case')}.", "warn")
    yield from _unshared(preference.unshared)
    worst = [case for case in preference.cases if case.choice in (None, "base")][:_MAX_ROWS]
    if worst:
        rows: list[list[str | Cell]] = [[c.id, "lost" if c.choice else "error", preview(c.reason, 200)] for c in worst]
        yield Table(["Case", "Result", "Why"], rows)
    yield Line(f"Judge calls: {preference.calls.live:,} live, {preference.calls.replayed:,} replayed.", "dim")


def ablation_blocks(ablation: Ablation) -> Iterator[Block]:
    for suite, model in dict.fromkeys((cell.suite, cell.model) for cell in ablation.cells):
        yield Heading(" on ".join(filter(None, (suite, model))))
        rows = [_ablation_row(cell) for cell in ablation.cells if (cell.suite, cell.model) == (suite, model)]
        yield Table(
            ["Variant", "All pass", "95% interval", "Checks", "Broke", "Fixed", "p", "Verdict", "Run"],
            rows,
            (1, 2, 3, 4, 5, 6),
        )
    if len({cell.model for cell in ablation.cells}) > 1:
        yield Line("Variants are compared with their own model as written, and that with the first model.", "dim")
    compared = sum(cell.change is not None for cell in ablation.cells)
    calls = f"Model calls: {ablation.calls.live:,} live, {ablation.calls.replayed:,} replayed."
    yield Line(f"Each p is corrected for {counted(compared, 'comparison')}. {calls}", "dim")
    for each in ablation.trade_offs:
        label = " on ".join(filter(None, (each.variant, each.model)))
        moved = f"{label} raised {', '.join(each.up)} and lowered {', '.join(each.down)}."
        yield Line(f"Trade-off: {moved}", "bad") if each.significant else Line(f"Possible trade-off: {moved}", "warn")
    yield from (Line(doubt, "bad") for doubt in ablation.doubts)


def _ablation_row(cell: AblationCell) -> list[str | Cell]:
    change = cell.change
    compared: list[str | Cell] = ["", "", "", ""]
    if change:
        tone = "dim" if change.verdict == "inconclusive" else _TONES[change.verdict]
        compared = [str(len(cell.broke)), str(len(cell.fixed)), p_text(change.p_value), Cell(change.verdict, tone)]
    passed = f"{cell.passed:,}/{cell.total:,}"
    return [
        cell.variant or "as written",
        passed,
        span(cell.interval),
        percent(cell.check_pass_rate),
        *compared,
        cell.run,
    ]
