"""One field of a good log line, span or call is given a value of another kind. Nothing may raise."""

import copy
import json
import random
from pathlib import Path
from types import SimpleNamespace

import httpx
import msgspec
import pytest
from monitoring import append_log, monitoring, write_suite
from scripted_server import Answer

from evaltap import wire
from evaltap.core.jsondata import to_json
from evaltap.core.score import Result
from evaltap.core.variant import Replacement, Variant
from evaltap.monitor.calls import CallGrouper
from evaltap.monitor.inputs import InputNames
from evaltap.monitor.logs import LogReader
from evaltap.monitor.observed import Observed
from evaltap.monitor.otlp import take_spans
from evaltap.monitor.scorer_process import Cleaner, cleaned
from evaltap.monitor.spans import SpanGrouper
from evaltap.suite.file import load_suite
from evaltap.tap.proxy_arms import CanaryDraw
from evaltap.tap.proxy_standing import Ended
from evaltap.wire.body import parse

DEEP = "[" * 900 + "]" * 900
ODD = [None, True, -1, 10**30, 1e308, float("nan"), "", "\ud800", "{", DEEP, [], [None], [[1]], {}, {"a": {"b": []}}]
CALL = {"id": "c1", "type": "function", "function": {"name": "find", "arguments": '{"q": 1}'}}
MESSAGES = [
    {"role": "user", "content": [{"type": "text", "text": "hi"}]},
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "c1", "content": "found"},
]
REQUEST = {"model": "m", "messages": MESSAGES, "tools": [{"type": "function", "function": {"name": "find"}}]}


def odd_copies(value):
    """With each odd value in each place."""
    yield from ODD
    places = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, item in places:
        for odd in odd_copies(item):
            changed = copy.copy(value)
            changed[key] = odd
            yield changed


@pytest.fixture
def monitor():
    """Takes a trace as far as the checks' process would."""
    write_suite()
    suite, taken, skipped = load_suite("suite.yaml"), [], []
    cleaner = Cleaner(suite)

    def skip(*why):
        skipped.append(why)

    def take(observed):
        if observed.is_too_deep:
            skip("too deep")
            return
        [arrived] = msgspec.json.decode(to_json([observed]), type=list[Observed])
        taken.append(to_json(cleaned(0, arrived, Result("failed"), cleaner())))

    intake = SimpleNamespace(take=take, skip=skip, lose=skip, taken=taken, skipped=skipped)
    return intake, InputNames(suite), suite.monitor


def test_every_odd_log_line_is_taken_or_reported(monitor):
    intake, names, _ = monitor
    line = {"id": 1, "time": 2, "inputs": {"question": "q"}, "seconds": 1, "tokens": 2, "model": "m", "canary": "c"}
    line |= {"error": None, "metadata": {}, "output": "a", "tool_calls": [{"name": "f", "arguments": {}, "result": 1}]}
    rows = [*odd_copies(line), *odd_copies({"messages": [*MESSAGES, {"role": "assistant", "content": "a"}]})]
    append_log(map(json.dumps, rows))
    reader = LogReader(Path("log.jsonl"), names, {})
    for chunk in reader.chunks(is_growing=False):
        intake.skipped += chunk.problems
        for observed in chunk.traces:
            intake.take(observed)
    reader.close()
    assert len(intake.taken) + len(intake.skipped) == len(rows) and len(intake.taken) > len(rows) / 2


def test_every_odd_span_is_taken_or_reported(monitor):
    parts = [{"type": "text", "content": "a"}, {"type": "tool_call", "id": "c", "name": "f", "arguments": "{}"}]
    said = [{"role": "assistant", "parts": [*parts, {"type": "tool_call_response", "id": "c", "response": "r"}]}]
    flat = "llm.output_messages.0.message."
    kinds = [
        {"gen_ai.operation.name": "chat", "gen_ai.output.messages": said, "gen_ai.system_instructions": parts[:1]},
        {"gen_ai.operation.name": "invoke_agent", "gen_ai.input.messages": said, "evaltap.canary": "c"},
        {"llm.request.type": "llm", f"{flat}content": "a", f"{flat}tool_calls.0.tool_call.function.arguments": "{}"},
        {"openinference.span.kind": "CHAIN", "input.mime_type": "application/json", "input.value": {"messages": said}},
    ]
    ids = {"traceId": "ab" * 16, "spanId": "01" * 8, "startTimeUnixNano": "1", "endTimeUnixNano": "2"}

    def span(attributes):
        texts = {key: value if isinstance(value, str) else json.dumps(value) for key, value in attributes.items()}
        pairs = [{"key": key, "value": {"stringValue": text}} for key, text in texts.items()]
        return ids | {"attributes": pairs, "status": {"code": 2, "message": "m"}, "events": [{"attributes": []}]}

    spans = [span(odd) for kind in kinds for odd in odd_copies(kind) if isinstance(odd, dict)]
    spans += odd_copies(span(kinds[0]))
    grouper, intake = SpanGrouper(*monitor), monitor[0]
    for each in spans:
        body = json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [each]}]}]}).encode()
        take_spans(body, "application/json", grouper.take, intake)
        grouper.sweep(stopping=True)
    assert len(intake.taken) + len(intake.skipped) == len(spans) and len(intake.taken) > len(spans) / 2


def test_every_odd_call_is_taken_or_reported(monitor):
    reply = {
        "model": "m",
        "choices": [{"message": {"content": "a", "tool_calls": [CALL]}}],
        "usage": {"prompt_tokens": 1},
    }
    pairs = [(odd, reply) for odd in odd_copies(REQUEST) if isinstance(odd, dict)]
    pairs += [(REQUEST, odd) for odd in odd_copies(reply)]
    intake, names, settings = monitor
    grouper = CallGrouper(intake, names, msgspec.structs.replace(settings, answer_tool="find"))
    for request, answer in pairs:
        sent, got = json.dumps(request).encode(), json.dumps(answer).encode()
        grouper.take(Ended("openai-chat", "http://localhost/v1/chat/completions", sent, 1, status=200, reply=got))
        grouper.sweep(stopping=True)
    assert len(intake.taken) + len(intake.skipped) == len(pairs) and len(intake.taken) > len(pairs) / 2


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/chat/completions", REQUEST),
        ("/api/chat", REQUEST | {"options": {"seed": 1}}),
        ("/api/generate", {"model": "m", "prompt": "hi", "system": "s"}),
        ("/v1/messages", {"model": "m", "max_tokens": 1, "system": [{"text": "s"}], "messages": MESSAGES[:1]}),
        (
            "/v1/responses",
            {"model": "m", "conversation": {"id": ""}, "input": [*MESSAGES[:1], {"type": "function_call"}]},
        ),
        (
            "/v1beta/models/m:generateContent",
            {"contents": [{"role": "model", "parts": [{"text": "hi"}]}], "tools": [{}]},
        ),
    ],
)
def test_an_odd_request_in_any_format_can_be_given_a_side_and_a_variant(path, body):
    variant = Variant(system="s", model="n", params={"temperature": 0}, replace=[Replacement("hi", "ho")])
    requests = [parse(json.dumps(odd)) for odd in odd_copies(body) if isinstance(odd, dict)]
    known = [(format, request) for request in requests if (format := wire.detect(path, request))]
    for format, request in known:
        assert CanaryDraw(0).is_canary(format, request, None) is False
        assert isinstance(parse(to_json(format.rewrite(path, request, variant)[1])), dict)
    assert len(known) > len(requests) / 4


def test_the_proxy_passes_on_odd_requests_and_headers(server, monkeypatch):
    monkeypatch.setattr("scripted_formats.Request._read_conversation", lambda _: None)
    server.script = lambda _: Answer(raw="served")
    variants = {name: {"system": name, "replace": [{"old": "hi", "new": "ho"}]} for name in ("a", "b")}
    Path("v.yaml").write_text(json.dumps({"variants": variants}))
    bodies = random.Random(1).sample([odd for odd in odd_copies(REQUEST) if isinstance(odd, dict)], 60)
    options = {"variants": "v.yaml", "variant": "a", "canary": "b"}
    write_suite()
    with monitoring(upstream=f"{server.url}/v1", **options) as live, httpx.Client(timeout=None, verify=False) as client:
        url = f"{live.ready['proxy']}/chat/completions"
        replies = [client.post(url, content=json.dumps(body)) for body in bodies]
        for name in (b"cookie", b"x-evaltap-trace", b"traceparent"):
            replies.append(client.post(url, json=REQUEST, headers={name: b"user=Jos\xe9-0123456789"}))
    assert [reply.text for reply in replies] == ["served"] * len(replies)
