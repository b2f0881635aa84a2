"""What a workload found, and its Markdown."""

from collections.abc import Callable
from dataclasses import dataclass, field

from harness.measuring import Entry, fastest_peer


@dataclass
class Goal:
    figure: str
    value: float
    # How to write the value, such as "{:.1f}×".
    form: str
    must_reach: float | None = None
    aim: float | None = None
    is_ceiling: bool = False
    # The peers were stopped, so the true value is higher.
    is_lower_bound: bool = False

    def cells(self) -> list[str]:
        measured = "over " * self.is_lower_bound + self.form.format(self.value)
        return [self.figure, measured, self._verdict(self.must_reach), self._verdict(self.aim)]

    def _verdict(self, mark: float | None) -> str:
        if mark is None:
            return ""
        is_met = self.value < mark if self.is_ceiling else self.value >= mark
        verdict = "met" if is_met else "unknown, raise --limit" if self.is_lower_bound else "**missed**"
        return f"{'under ' * self.is_ceiling}{self.form.format(mark)}: {verdict}"


@dataclass
class Outcome:
    title: str
    entries: list[Entry]
    goals: list[Goal] = field(default_factory=list)
    # More columns, by heading.
    columns: dict[str, Callable[[Entry], str]] = field(default_factory=dict)

    def markdown(self) -> str:
        headings = ["", "Wall", "Range", "CPU", "Peak memory", "Runs", *self.columns]
        parts = [f"### {self.title}", table(headings, [self._cells(entry) for entry in self.entries])]
        if self.goals:
            parts.append(table(["Figure", "Measured", "Must reach", "Aim"], [goal.cells() for goal in self.goals]))
        return "\n\n".join(parts) + "\n"

    def _cells(self, entry: Entry) -> list[str]:
        if not entry.is_timed:
            return [entry.name, f"**failed**: {entry.failure}" if entry.failure else f"over {entry.limit:g} s"]
        walls = [sample.wall for sample in entry.samples]
        return [
            entry.name,
            f"{_seconds(entry.median())} s",
            f"{_seconds(min(walls))} to {_seconds(max(walls))}" if len(walls) > 1 else "",
            f"{_seconds(entry.median('cpu'))} s",
            f"{entry.median('memory_mb'):.0f} MB",
            str(len(walls)),
            *(column(entry) for column in self.columns.values()),
        ]


def against_peers(
    ours: list[Entry], entries: list[Entry], must_reach: float | None = None, aim: float | None = None
) -> list[Goal]:
    """How many times as fast as the fastest peer each of ours is."""
    if (peer := fastest_peer(entries)) is None:
        return []
    seconds = peer.limit if peer.is_over else peer.median()
    ratios = {f"{each.name}: speed against {peer.name}": seconds / each.median() for each in ours if each.is_timed}
    return [
        Goal(name, ratio, "{:.2f}×", must_reach, aim, is_lower_bound=peer.is_over) for name, ratio in ratios.items()
    ]


def _seconds(value: float) -> str:
    return f"{value:.3f}" if value < 1 else f"{value:.2f}"


def table(headings: list[str], rows: list[list[str]]) -> str:
    padded = [row + [""] * (len(headings) - len(row)) for row in (headings, ["---"] * len(headings), *rows)]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in padded)
