"""Stage 1's product: a trace, from what the app returned and what the tap saw."""

from typing import Any

from evaltap import wire
from evaltap.core.answer import answer_of, transcript_in
from evaltap.core.errors import Unanswered
from evaltap.core.jsondata import as_data, to_json
from evaltap.core.limits import MAX_BODY_BYTES, MEBIBYTE
from evaltap.core.trace import TIMED_OUT, Reply, Trace
from evaltap.engine.runner import Work
from evaltap.engine.watchdog import TimeUp
from evaltap.tap import Scope
from evaltap.tap.tap import UNFINISHED
from evaltap.targets.target import Produced
from evaltap.usercode import describe, format_traceback


def trace_of(work: Work, *, timed: bool) -> tuple[Trace, Any]:
    """The trace, and the object that the app returned if the trace holds only a picture of it."""
    scope, returned, error = work.scope, work.value, work.error
    trace = Trace(seconds=round(work.seconds + scope.saved_seconds, 6) if timed else None)
    scope.state = "finished"
    if isinstance(error, TimeUp):
        scope.state = "stopped"
        scope.flag(TIMED_OUT)
    if work.steps:
        trace.turns = work.steps.turns
    if type(returned) is Produced:
        trace.files, trace.error = returned.files, returned.error
        trace.traceback, returned = returned.log, returned.output
    if error is None:
        try:
            _take_output(trace, returned)
        except Exception as raised:  # noqa: BLE001 - turning objects into data runs the user's code
            error = raised
    if error is not None:
        timed_out = f"Timed out after {work.clock.limit:g} s. If the app needs longer, raise `timeout`."
        trace.error = timed_out if isinstance(error, TimeUp) else describe(error)
        trace.traceback = format_traceback(error)
    if scope.calls or scope.faults or scope.flags:
        take_calls(trace, scope)
    if not trace.calls and type(trace.output) is not str and (transcript := transcript_in(trace.output)):
        trace.tool_calls = wire.read_transcript(transcript)
    return trace, returned if trace.from_objects else None


def _take_output(trace: Trace, returned: Any) -> None:
    output = as_data(returned)
    # A character takes at most four bytes, so most text need not be encoded to be measured.
    if (type(output) is not str or len(output) * 4 > MAX_BODY_BYTES) and len(to_json(output)) > MAX_BODY_BYTES:
        trace.error = f"The output is over the limit of {MAX_BODY_BYTES // MEBIBYTE} MiB."
        return
    trace.output = output
    trace.from_objects = output is not returned and not _is_plain(returned)


def _is_plain(value: Any) -> bool:
    if type(value) is dict:
        return all(type(key) is str and _is_plain(item) for key, item in value.items())
    return (
        all(map(_is_plain, value)) if type(value) is list else value is None or type(value) in (str, int, float, bool)
    )


def take_calls(trace: Trace, scope: Scope) -> None:
    trace.calls = list(scope.calls)
    calls = trace.app_calls
    if any(call.reply.tool_calls for call in calls):
        trace.tool_calls = wire.tool_calls_of(calls)
    trace.tools = wire.tools_of(calls)
    for call in calls:
        if call.reply.cut_short:
            scope.flag("reply cut short by the token limit")
        if call.reply.halted_by:
            scope.flag("reply withheld by the provider")
    if calls and calls[-1].reply.error and trace.error is None:
        scope.flag("the app's last model call failed" if calls[-1].reply.error != UNFINISHED else "call left running")
    trace.flags = list(scope.flags)
    if scope.faults:
        # What the tap did is the cause of whatever the app did next.
        trace.error = next(iter(scope.faults.values()))
    elif trace.error is None and (halted := [call.reply for call in calls if call.reply.halted_by]):
        trace.error = _halt_behind(trace, halted, calls[-1].reply)


def _halt_behind(trace: Trace, halted: list[Reply], last: Reply) -> str | None:
    """No SDK raises on a filtered reply, and what is left of one would pass `not_contains`.

    An app that went on, and answers with something else, has recovered.
    """
    answers = set(map(_text_answer, (trace.output, *(turn.output for turn in trace.turns))))
    return next((reply.halt_message for reply in halted if reply is last or answers & {"", reply.text.strip()}), None)


def _text_answer(output: Any) -> str | None:
    try:
        answer = answer_of(output)
    except Unanswered:
        return None
    return answer.strip() if isinstance(answer, str) else None
