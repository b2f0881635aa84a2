"""Spans, which come in any order and any number of batches, gathered into traces."""

from collections import Counter
from time import monotonic
from typing import Any

from evaltap.core.answer import transcript_in
from evaltap.core.monitor_settings import MonitorSettings
from evaltap.core.trace import ToolCall, Trace
from evaltap.monitor import conventions
from evaltap.monitor.calls import (
    CROWDED_OUT,
    MAX_OPEN_BYTES,
    MAX_OPEN_TRACES,
    PATIENCE_SECONDS,
    inputs_of,
    trace_of_calls,
)
from evaltap.monitor.conventions import kind_of
from evaltap.monitor.inputs import InputNames
from evaltap.monitor.observed import Intake, Observed, Origin, canary_name, models_of, utc_time
from evaltap.monitor.otlp import Span
from evaltap.wire.openai_chat import read_message

_CANARY = "evaltap.canary"
_SPAN_OVERHEAD = 500


class _Open:
    def __init__(self) -> None:
        self.spans: dict[str, Span] = {}
        # Parents that have not come yet.
        self.missing: set[str] = set()
        self.size = 0
        self.heard_at = 0.0


class SpanGrouper:
    def __init__(self, intake: Intake, names: InputNames, settings: MonitorSettings) -> None:
        self._intake, self._names, self._settings = intake, names, settings
        self._open: dict[str, _Open] = {}
        self._size = 0

    def take(self, span: Span) -> None:
        trace = self._open.setdefault(span.trace, _Open())
        if span.id in trace.spans:
            return  # An exporter sends a batch again if our answer was lost.
        if kind_of(span) is None:
            span.attributes, span.size = {_CANARY: span.attributes.get(_CANARY)}, 0
        trace.spans[span.id], trace.heard_at = span, monotonic()
        trace.missing.discard(span.id)
        if span.parent and span.parent not in trace.spans:
            trace.missing.add(span.parent)
        trace.size += span.size + _SPAN_OVERHEAD
        self._size += span.size + _SPAN_OVERHEAD
        while self._size > MAX_OPEN_BYTES or len(self._open) > MAX_OPEN_TRACES:
            self._size -= self._open.pop(next(iter(self._open))).size
            self._intake.lose(CROWDED_OUT, "The oldest open trace was dropped.")

    def sweep(self, *, stopping: bool = False) -> None:
        now = monotonic()
        for trace_id, trace in list(self._open.items()):
            wait = PATIENCE_SECONDS if trace.missing else self._settings.trace_gap
            if not stopping and now - trace.heard_at <= wait:
                continue
            self._size -= self._open.pop(trace_id).size
            observed = _observed(trace, self._names, self._settings.answer_tool)
            if observed is None:
                self._intake.skip("traces with no model or agent span", "Their spans follow neither convention.")
            elif trace.missing and stopping:
                self._intake.skip("traces unfinished when the monitor stopped", "A parent span had not come.")
            else:
                self._intake.take(observed)


def _observed(gathered: _Open, names: InputNames, answer_tool: str | None) -> Observed | None:
    spans = sorted(gathered.spans.values(), key=lambda span: (span.start, -span.end))
    speakers = [span for span in spans if kind_of(span) in ("model", "agent")]
    if not speakers:
        return None
    began, models = spans[0].start, [span for span in speakers if kind_of(span) == "model"]
    # A framework's span for a model call may wrap the SDK's span for the same call.
    wrappers = {span.parent for span in models}
    calls = [conventions.model_call(span, began) for span in models if span.id not in wrappers]
    trace = trace_of_calls(calls, answer_tool) if calls else Trace()
    trace.seconds = round(max(span.end for span in spans) - began, 6)
    trace.tool_calls = _merged([conventions.tool_call_of(s) for s in spans if kind_of(s) == "tool"], trace.tool_calls)

    # A parent ends after its children, and of two that end together it began first.
    last = max(speakers, key=lambda span: span.end)
    if kind_of(last) == "agent" and (output := _output_of(last)) is not None:
        trace.output, trace.error = output, None
    trace.error = next((span.error for span in spans if span.error and (not span.parent or span is last)), trace.error)
    inputs = _inputs_of(speakers[0], names) or (inputs_of(calls[0], names) if calls else {})

    canary = next(filter(None, (canary_name(span.attributes.get(_CANARY)) for span in spans)), None)
    origin = Origin("otlp", spans[0].trace, time=utc_time(began), canary=canary)
    observed = Observed(spans[0].trace, origin, inputs, trace, tokens=trace.tokens, models=models_of(trace))
    if documents := [each for span in spans if kind_of(span) == "retriever" for each in conventions.documents_of(span)]:
        observed.metadata = {"context": documents}
    has_text = bool(models) and all(span.error or conventions.output_messages(span) for span in models)
    observed.shows_calls = has_text or bool(trace.tool_calls)
    observed.shows_answer = has_text or trace.output is not None
    return observed


def _merged(run: list[ToolCall], asked_for: list[ToolCall]) -> list[ToolCall]:
    """The calls that the model asked for, with what the tools' own spans add. Either may be all there is."""
    if Counter(call.name for call in run) >= Counter(call.name for call in asked_for) and len(run) > len(asked_for):
        return run
    waiting: dict[str, list[ToolCall]] = {}
    for call in reversed(run):
        waiting.setdefault(call.name, []).append(call)
    for call in asked_for:
        if same := waiting.get(call.name):
            ran = same.pop()
            call.result = ran.result if call.result is None else call.result
            call.failed |= ran.failed
    return asked_for + [call for calls in waiting.values() for call in reversed(calls)]


def _output_of(agent: Span) -> Any:
    messages = conventions.output_messages(agent)
    return (read_message(messages[-1]).text or None) if messages else conventions.value_of(agent, "output")


def _inputs_of(first: Span, names: InputNames) -> dict[str, Any]:
    if kind_of(first) != "agent":
        return {}
    given = conventions.value_of(first, "input")
    if isinstance(given, dict) and (known := names.among(given)):
        return known
    messages = map(read_message, conventions.input_messages(first) or transcript_in(given) or [])
    said = [message.text for message in messages if message.role == "user"]
    texts = list(given.values()) if isinstance(given, dict) else [given]
    text = said[-1] if said else texts[0] if len(texts) == 1 else None
    return {names.main: text} if text and isinstance(text, str) else {}
