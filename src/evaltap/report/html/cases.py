"""An execution as a row of a table, and as a timeline."""

from collections.abc import Iterator
from typing import Any

from msgspec import UNSET, Struct

from evaltap.calibrate.outputs import answer_or_output
from evaltap.core.jsondata import shared_prefix
from evaltap.core.score import Score
from evaltap.core.trace import ModelCall, ToolCall, Trace
from evaltap.engine.reading import Execution
from evaltap.report.blocks import preview
from evaltap.report.html.texts import unsupported_claims
from evaltap.store.executions import Executions
from evaltap.store.index import Row
from evaltap.wire import FORMATS, Message

_PREVIEW = 160


class ModelStep(Struct):
    call: ModelCall
    # What the request held that the one before it did not.
    sent: list[Message]
    # Shares of the execution's time.
    start: float
    length: float


def execution_at(stored: Executions, position: int, repeat: int, *, whole: bool = True) -> Execution | None:
    """Unless `whole`, it has no requests and no evidence."""
    case, trace = stored.case(position), stored.trace(position, repeat, requests=whole)
    if case is None or trace is None:
        return None
    evidence = stored.evidence(position, repeat) if whole else None
    return Execution(case, repeat, trace, None if evidence is UNSET else evidence, stored.result(position, repeat))


def input_preview(inputs: dict[str, Any]) -> str:
    return " · ".join(preview(value, _PREVIEW) for value in inputs.values())[:_PREVIEW]


def row_of(position: int, execution: Execution) -> Row:
    trace, result = execution.trace, execution.result
    output = trace.error or answer_or_output(trace)
    if isinstance(output, dict):
        output = output.get("answer", output)
    scores = [
        Score(s.name, s.status, preview(s.value) if isinstance(s.value, str) else s.value, s.reason[:_PREVIEW])
        for s in (result.scores if result else ())
    ]
    status = result.outcome if result else "not scored"
    texts = input_preview(execution.case.inputs), preview(output, _PREVIEW)
    return Row(position, execution.repeat, execution.case.id, status, *texts, trace.seconds, trace.tokens, scores)


def case_values(execution: Execution) -> dict[str, Any]:
    claims = unsupported_claims(execution.result.scores) if execution.result else []
    return {"execution": execution, "steps": list(timeline(execution.trace)), "claims": claims}


def timeline(trace: Trace) -> Iterator[ModelStep | ToolCall]:
    """Each model call, followed by the tool calls that it asked for."""
    total = max([trace.seconds or 0, *(call.started + call.seconds for call in trace.calls)]) or 1
    earlier: dict[str, list[Message]] = {}
    shown, clock = 0, 0.0
    for call in trace.calls:
        messages = FORMATS[call.format].messages(call.request) if call.format in FORMATS else []
        known = shared_prefix(earlier.get(call.role, []), messages)
        earlier[call.role] = messages
        # The model's own turns and the tools' results are steps already.
        sent = [each for each in messages[known:] if each.text and (not known or each.role in ("system", "user"))]
        # A replayed call keeps its recorded length, but the next one started at once.
        start = max(call.started, clock) if call.replayed else call.started
        clock = start + call.seconds
        yield ModelStep(call, sent, start / total, call.seconds / total)
        if call.role == "app":
            yield from trace.tool_calls[shown : shown + len(call.reply.tool_calls)]
            shown += len(call.reply.tool_calls)
    yield from trace.tool_calls[shown:]
