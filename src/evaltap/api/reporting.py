"""One report of several suites, and the format that a file's name asks for."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from evaltap.api.results import ReportFormat, Results
from evaltap.core.errors import InputError
from evaltap.core.gate import Decision
from evaltap.report.blocks import Block, Heading
from evaltap.report.run_view import decision_blocks
from evaltap.store.store import DASHBOARD_FILE, default_home


def joint_gate(runs: list[Results]) -> Decision:
    """Passes only if every suite's gate does."""
    if len(runs) == 1:
        return runs[0].gate
    worst = min((each.gate.verdict for each in runs), key=["invalid", "no verdict", "failed", "passed"].index)
    return Decision(worst, [f"{each.run.suite}: {each.gate.verdict}." for each in runs])


def joint_blocks(runs: list[Results], cases: int = 0) -> Iterator[Block]:
    for each in runs:
        yield from each.blocks(cases)
    if len(runs) > 1:
        yield Heading(f"All {len(runs)} suites")
        yield from decision_blocks(joint_gate(runs))


def joint_document(runs: list[Results]) -> dict[str, Any]:
    documents = [each.to_dict() for each in runs]
    return documents[0] if len(runs) == 1 else {"gate": joint_gate(runs), "suites": documents}


def page_line(run_id: str) -> str:
    """The link to a run's page if the dashboard is open, and otherwise the command that opens it."""
    try:
        return f"Dashboard: {(default_home() / DASHBOARD_FILE).read_text()}/runs/{run_id}"
    except OSError:
        return f"Dashboard: evaltap view {run_id}"


def report_format(path: Path | None) -> ReportFormat:
    """The format that a file's name suggests."""
    formats: dict[str, ReportFormat] = {
        "": "text",
        ".txt": "text",
        ".md": "markdown",
        ".json": "json",
        ".xml": "junit",
        ".html": "html",
    }
    suffix = path.suffix.lower() if path else ""
    if suffix not in formats:
        raise InputError(
            f"There is no `{suffix}` report.", f"Use {', '.join(filter(None, formats))}, or give --format."
        )
    return formats[suffix]
