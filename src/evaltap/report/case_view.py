"""Single cases: a table of them, or one in full."""

from collections.abc import Iterable, Iterator

from evaltap.core.score import Result
from evaltap.engine.failures import UNSCORED
from evaltap.engine.reading import Execution
from evaltap.report.blocks import Block, Cell, Heading, Line, Table, Tone, Verbatim, duration, preview
from evaltap.text.templates import as_json, as_text

_TONES: dict[str, Tone] = {"passed": "good", "failed": "bad", "error": "warn"}


def why_not(result: Result) -> str:
    """Why an execution did not pass."""
    reasons = [f"{score.name}: {score.reason}" for score in result.scores if score.status in ("failed", "error")]
    return result.error or "\n".join(reasons) or ("" if result.outcome == "passed" else UNSCORED)


def cases_table(executions: Iterable[Execution]) -> Table:
    rows: list[list[str | Cell]] = []
    for each in executions:
        inputs = each.case.inputs
        rows.append(
            [
                execution_name(each),
                _status(each.result.outcome if each.result else "not scored"),
                preview(next(iter(inputs.values())) if len(inputs) == 1 else inputs, 60),
                preview(each.trace.output, 80),
                preview(why_not(each.result).replace("\n", "; "), 120) if each.result else "",
            ]
        )
    return Table(["Case", "Status", "Input", "Output", "Why"], rows)


def case_blocks(execution: Execution) -> Iterator[Block]:
    case, trace, result = execution.case, execution.trace, execution.result
    took = "" if trace.seconds is None else f" · {duration(trace.seconds)}"
    yield Heading(f"Case {execution_name(execution)} · {result.outcome if result else 'not scored'}{took}")
    yield from (Line(f"{flag.capitalize()}.", "warn") for flag in trace.flags)
    yield from _section("Inputs", as_json(case.inputs, 2))
    yield from _section("Expected", case.expected)
    yield from _section("Conversation", "\n".join(f"user: {t.user}\napp: {as_text(t.output)}" for t in trace.turns))
    if trace.calls:
        calls: list[list[str | Cell]] = [
            [
                call.model
                + (" (replayed)" if call.replayed else "")
                + ("" if call.role == "app" else f" as {call.role}"),
                duration(call.seconds),
                f"{call.reply.input_tokens or '?'} + {call.reply.output_tokens or '?'}",
                preview(call.reply.error or call.reply.text or ", ".join(t.name for t in call.reply.tool_calls), 160),
            ]
            for call in trace.calls
        ]
        yield Table(["Model call", "Time", "Tokens", "Reply"], calls, (1, 2))
    if trace.tool_calls:
        tools: list[list[str | Cell]] = [
            [
                call.name,
                preview(call.arguments, 120),
                "stopped for review" if call.blocked else preview(call.result, 200),
            ]
            for call in trace.tool_calls
        ]
        yield Table(["Tool call", "Arguments", "Result"], tools)
    yield from _section("Output", trace.output)
    yield from _section("Error", trace.error and f"{trace.traceback or ''}{trace.error}")
    yield from _section(
        "Files changed", "\n".join(f"{path}{' (deleted)' * (text is None)}" for path, text in trace.files.items())
    )
    yield from _section("Evidence", execution.evidence)
    if result and result.scores:
        scores: list[list[str | Cell]] = [
            [score.name, _status(score.status), preview(score.value), score.reason] for score in result.scores
        ]
        yield Table(["Check", "Status", "Value", "Reason"], scores)


def _section(name: str, value: object) -> Iterator[Block]:
    if value is not None and value != "":
        yield Heading(name)
        yield Verbatim(value if isinstance(value, str) else as_json(value, 2))


def execution_name(execution: Execution) -> str:
    return execution.case.id + (f" (repeat {execution.repeat})" if execution.repeat else "")


def _status(status: str) -> Cell:
    return Cell(status, _TONES.get(status, "dim"))
