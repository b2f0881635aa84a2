"""The proxy's calls, gathered into traces."""

from collections.abc import Hashable
from secrets import token_hex
from time import monotonic
from typing import Any

from evaltap.core.clock import Clock
from evaltap.core.errors import AppError
from evaltap.core.jsondata import as_data
from evaltap.core.limits import MEBIBYTE
from evaltap.core.monitor_settings import MonitorSettings
from evaltap.core.trace import ModelCall, Reply, Trace
from evaltap.core.urls import split_url
from evaltap.engine.tracing import take_calls
from evaltap.monitor.inputs import InputNames
from evaltap.monitor.observed import Intake, Observed, Origin, models_of, utc_time
from evaltap.tap import Scope
from evaltap.tap.proxy_standing import Began, Ended, Event, Passed
from evaltap.wire import FORMATS, Message
from evaltap.wire.body import parse

# How long a trace that is plainly unfinished may be silent: a tool and the next call may both be slow.
PATIENCE_SECONDS = 600
MAX_OPEN_BYTES = 128 * MEBIBYTE
MAX_OPEN_TRACES = 50_000
UNFINISHED = "traces unfinished when the monitor stopped"
CROWDED_OUT = "traces dropped because too many were open"


class _Open:
    def __init__(self, trace_id: str | None) -> None:
        self.trace_id = trace_id
        self.calls: list[ModelCall] = []
        self.keys: list[Hashable] = []
        self.canary: str | None = None
        self.joined_late = False
        self.in_flight = self.size = 0
        self.heard_at = monotonic()


class CallGrouper:
    def __init__(self, intake: Intake, names: InputNames, settings: MonitorSettings) -> None:
        self._intake, self._names, self._settings = intake, names, settings
        self._open: dict[_Open, None] = {}
        # Several users may ask the same at once, so a key may have several traces.
        self._waiting: dict[Hashable, dict[_Open, None]] = {}
        self._size = 0
        # The models that an Ollama server has answered as, with its origin.
        self.ollama_models: dict[str, str] = {}

    def take(self, event: Event) -> None:
        if isinstance(event, Passed):
            (self._intake.lose if event.is_model_call else self._intake.skip)(event.reason, event.message)
        elif isinstance(event, Began):
            trace = self._named(event.trace)
            trace.in_flight, trace.heard_at = trace.in_flight + 1, monotonic()
        else:
            self._take_call(event)
        while self._size > MAX_OPEN_BYTES or len(self._open) > MAX_OPEN_TRACES:
            self._forget(next(iter(self._open)))
            self._intake.lose(CROWDED_OUT, "The oldest open trace was dropped.")

    def sweep(self, *, stopping: bool = False) -> None:
        now = monotonic()
        for trace in list(self._open):
            is_whole = not trace.in_flight and bool(trace.calls) and not self._awaits_tool(trace.calls[-1].reply)
            is_due = now - trace.heard_at > (self._settings.trace_gap if is_whole else PATIENCE_SECONDS)
            if trace.calls and (is_due or (stopping and is_whole)):
                self._close(trace)
            elif is_due or stopping:
                self._forget(trace)
                self._intake.skip(UNFINISHED if stopping else "traces with no finished call", "It was not scored.")

    def _take_call(self, ended: Ended) -> None:
        try:
            call = _model_call(ended)
        except (ValueError, AppError):
            if ended.trace:
                self._named(ended.trace).in_flight -= 1
            self._intake.lose("unreadable calls", f"A request to {ended.url} cannot be read.")
            return
        messages = FORMATS[call.format].messages(call.request)
        said = _last_said(messages)
        if ended.trace:
            trace = self._named(ended.trace)
            trace.in_flight = max(0, trace.in_flight - 1)
        else:
            keys = [("retry", hash(ended.request))] * ended.is_retry + _continued(messages, said)
            trace = self._find(keys) or self._start(None)
            self._unlist(trace)
        trace.joined_late |= not trace.calls and bool(_continued(messages, said))
        trace.calls.append(call)
        trace.canary, trace.heard_at = trace.canary or ended.canary, monotonic()
        size = len(ended.request) + len(ended.reply)
        trace.size, self._size = trace.size + size, self._size + size
        is_ollama = call.format.startswith("ollama") or b'"fp_ollama"' in ended.reply
        if is_ollama and call.reply.error is None and not ended.canary:
            self.ollama_models[call.model] = split_url(call.url)[0]
        if not ended.trace:
            self._wait_or_close(trace, ended, said)

    def _wait_or_close(self, trace: _Open, ended: Ended, said: str) -> None:
        reply = trace.calls[-1].reply
        if reply.error is not None:
            self._list(trace, [("retry", hash(ended.request))])
        elif self._awaits_tool(reply):
            ids = [call.id for call in reply.tool_calls if call.id]
            keys: list[Hashable] = [("id", each, text) for each in ids for text in {said, ""}]
            self._list(trace, [*keys, ("said", said)])
        else:
            self._close(trace)

    def _awaits_tool(self, reply: Reply) -> bool:
        return bool(reply.tool_calls) and self._settings.answer_tool not in [call.name for call in reply.tool_calls]

    def _named(self, trace_id: str) -> _Open:
        return self._find([trace_id]) or self._start(trace_id)

    def _find(self, keys: list[Any]) -> _Open | None:
        return next((next(iter(self._waiting[key])) for key in keys if key in self._waiting), None)

    def _start(self, trace_id: str | None) -> _Open:
        trace = _Open(trace_id)
        self._open[trace] = None
        self._list(trace, [trace_id] if trace_id else [])
        return trace

    def _list(self, trace: _Open, keys: list[Hashable]) -> None:
        trace.keys = list(dict.fromkeys(keys))
        for key in trace.keys:
            self._waiting.setdefault(key, {})[trace] = None

    def _unlist(self, trace: _Open) -> None:
        while trace.keys:
            traces = self._waiting[key := trace.keys.pop()]
            del traces[trace]
            if not traces:
                del self._waiting[key]

    def _forget(self, trace: _Open) -> None:
        self._unlist(trace)
        self._size -= trace.size
        del self._open[trace]

    def _close(self, gathered: _Open) -> None:
        self._forget(gathered)
        calls = sorted(gathered.calls, key=lambda call: call.started)
        began = calls[0].started
        for call in calls:
            call.started -= began
        trace = trace_of_calls(calls, self._settings.answer_tool)
        origin = Origin("proxy", gathered.trace_id, time=utc_time(began), canary=gathered.canary)
        observed = Observed(token_hex(12), origin, inputs_of(calls[0], self._names), trace)
        observed.tokens, observed.models = trace.tokens, models_of(trace)
        observed.shows_calls = not gathered.joined_late
        self._intake.take(observed)


def trace_of_calls(calls: list[ModelCall], answer_tool: str | None) -> Trace:
    """The answer is the reply that ended last."""
    last = max(reversed(calls), key=lambda call: call.started + call.seconds)
    reply, trace = last.reply, Trace(seconds=round(last.started + last.seconds, 6))
    scope = Scope("", 0, Clock(0))
    scope.calls, trace.error = calls, reply.error
    take_calls(trace, scope)
    if reply.tool_calls:
        trace.output = next((call.arguments for call in reply.tool_calls if call.name == answer_tool), None)
    elif reply.text.strip():  # Empty text would pass `not_contains`.
        trace.output = reply.text
    return trace


def inputs_of(call: ModelCall, names: InputNames) -> dict[str, Any]:
    said = _last_said(FORMATS[call.format].messages(call.request))
    return names.of_text(said) if said else {}


def _model_call(ended: Ended) -> ModelCall:
    format, request = FORMATS[ended.format], as_data(parse(ended.request))
    reply = format.read_reply(ended.status, ended.reply) if ended.error is None else Reply(error=ended.error)
    model = format.model(split_url(ended.url)[1], request)
    return ModelCall(ended.format, ended.url, model, request, reply, ended.status, ended.started, ended.seconds)


def _last_said(messages: list[Message]) -> str:
    return next((message.text for message in reversed(messages) if message.role == "user" and message.text), "")


def _continued(messages: list[Message], said: str) -> list[Any]:
    """The keys of the trace that this request brings tools' results for. Clients drop, invent and reuse ids."""
    last = next((message for message in reversed(messages) if message.role != "system"), None)
    return [("id", last.tool_call_id, said), ("said", said)] if last and last.role == "tool" else []
