import gzip
import json
import os
import random
import subprocess
import sys

import pytest
from commandline import PATIENCE_SECONDS, write
from monitoring import NO_APOLOGY, counted_so_far, http_post, monitoring, wait_for, write_suite
from scripted_server import Answer

import evaltap

APP = """
import sys
import openai
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from {module} import OpenAIInstrumentor

provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(), max_export_batch_size=2))
trace.set_tracer_provider(provider)
OpenAIInstrumentor().instrument()
client = openai.OpenAI(base_url=sys.argv[1], api_key="key")

for question in ("주문 조회", "refund me", "crash"):
    messages = [dict(role="system", content="Be kind."), dict(role="user", content=question)]
    try:
        with trace.get_tracer("shop").start_as_current_span("POST /ask"):
            while (reply := client.chat.completions.create(model="m", messages=messages).choices[0].message).tool_calls:
                result = dict(role="tool", tool_call_id=reply.tool_calls[0].id, content="shipped")
                messages += [reply.model_dump(exclude_none=True), result]
    except openai.BadRequestError:
        pass
provider.shutdown()
"""


@pytest.mark.parametrize("module", ["opentelemetry.instrumentation.openai_v2", "openinference.instrumentation.openai"])
def test_an_app_with_the_real_sdk_and_instrumentation_is_scored(server, module):
    def script(request):
        if request.user == "crash":
            return Answer("too long", status=400)
        tool = "refund" if "refund" in request.user else "look_up"
        return "배송되었습니다." if request.tool_results else Answer(tool_calls=[(tool, {"order": 7})])

    server.script = script
    seen = "[(c.arguments, c.result) for c in trace.tool_calls] == [({'order': 7}, 'shipped')]"
    write({"shop.py": APP.format(module=module), "mine.py": f"def whole(trace): return {seen}"})
    write_suite([{"language": "ko"}, {"forbidden_tools": ["refund"]}, {"max_steps": 2}, {"python": "mine.py:whole"}])
    with monitoring(otlp=0) as live:
        settings = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": live.ready["otlp"],
            "OTEL_EXPORTER_OTLP_COMPRESSION": "gzip",
            "OTEL_SEMCONV_STABILITY_OPT_IN": "gen_ai_latest_experimental",
            "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "span_only",
        }
        app = [sys.executable, "shop.py", f"{server.url}/v1"]
        subprocess.run(app, env=os.environ | settings, check=True, timeout=PATIENCE_SECONDS)
    status = live.result
    assert (status.traffic.passed, status.traffic.failed, status.traffic.errors) == (1, 1, 1), status
    passes = {name: each.passed for name, each in status.checks.items()}
    assert passes == {"language": 2, "forbidden_tools": 1, "max_steps": 2, "whole": 2}
    assert status.traffic.mean_tokens > 14 and status.models and not status.skipped
    assert [case.inputs["question"] for case in evaltap.cases_from_traffic("suite.yaml")] == ["refund me", "crash"]


def span(trace, own, parent, start, end, attributes, **more):
    pairs = [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()]
    times = {"startTimeUnixNano": str(start * 10**9), "endTimeUnixNano": end * 10**9}
    ids = {"traceId": trace * 16, "spanId": own * 8, "parentSpanId": parent * 8}
    return {**ids, **times, "attributes": pairs, **more}


def export(url, spans):
    body = gzip.compress(json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}).encode())
    headers = {"content-type": "application/json", "content-encoding": "gzip"}
    return http_post(f"{url}/v1/traces", content=body, headers=headers)


def test_json_spans_come_in_any_order_and_twice_and_keep_their_hex_ids():
    kind, as_json = "openinference.span.kind", {"input.mime_type": "application/json"}
    root = {kind: "CHAIN", "input.value": '{"question": "When?"}', "output.value": "It opens at 11.", **as_json}
    found = {kind: "RETRIEVER", "retrieval.documents.0.document.content": "It opens at 9."}
    draft = {kind: "LLM", "llm.output_messages.0.message.content": "It opens at 9."}
    tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "clock"}
    spans = [span("AB", "01", "", 1, 9, root), span("ab", "02", "01", 2, 3, found), span("ab", "03", "01", 3, 5, draft)]
    spans.append(span("ab", "04", "03", 4, 5, tool, status={"code": 2, "message": "no clock"}))
    write_suite(["supported", "no_tool_errors"])
    with monitoring(otlp=0) as live:
        for each in random.Random(1).sample(spans * 2, 8):
            assert export(live.ready["otlp"], [each]).json() == {}
    assert (live.result.traces, live.result.traffic.seconds["p50"]) == (1, 8)
    [case] = evaltap.cases_from_traffic("suite.yaml")
    origin = case.metadata["origin"]
    assert (case.inputs, origin["trace"], origin["output"]) == ({"question": "When?"}, "ab" * 16, "It opens at 11.")
    assert set(origin["failed"]) == {"supported", "no_tool_errors"} and "no context" not in str(origin["failed"])
    with monitoring(otlp=0) as live:
        export(live.ready["otlp"], spans)
    assert live.result.traces == 1


def test_one_span_without_text_does_not_hide_the_errors_after_it():
    write_suite()
    chat = {"gen_ai.operation.name": "chat"}
    answered = chat | {"gen_ai.completion.0.content": "Here."}
    spans = [
        span("01", "01", "", 1, 2, answered),
        span("02", "01", "", 1, 2, answered),
        span("03", "01", "", 1, 2, chat),
    ]
    spans += [span(f"1{n}", "01", "", 1, 2, chat, status={"code": 2}) for n in range(5)]
    with monitoring(otlp=0) as live:
        export(live.ready["otlp"], spans)
    assert (live.result.traffic.passed, live.result.traffic.errors) == (2, 5)


def test_bad_spans_and_bodies_are_counted_and_spans_without_text_never_pass(monkeypatch):
    monkeypatch.setattr("evaltap.tap.proxy_server.MAX_BODY_BYTES", 10_000)
    write_suite([NO_APOLOGY], monitor={"trace_gap": 0.01})
    silent = span("cd", "01", "", 1, 2, {"gen_ai.operation.name": "chat"})
    bad = [7, {}, silent | {"traceId": "zz"}, silent | {"endTimeUnixNano": "never"}, silent | {"attributes": 3}]
    with monitoring(otlp=0) as live:
        url = live.ready["otlp"]
        assert export(url, [*bad, silent]).json()["partialSuccess"]["rejectedSpans"] == "5"
        assert export(url, [span("ef", "01", "", 1, 2, {"pad": "x" * 50_000})]).status_code == 413
        for headers, status in (
            ({"content-type": "application/x-protobuf"}, 400),
            ({"content-type": "application/json", "content-encoding": "gzip"}, 400),
            ({"content-type": "text/plain"}, 415),
        ):
            assert http_post(f"{url}/v1/traces", content=b"\xff\xff" * 9, headers=headers).status_code == status
        wait_for(lambda: counted_so_far() == 1)
    assert (live.result.scored, live.result.exit_code) == (0, 3)
    assert list(live.result.skipped.values()) == [5, 4, 1]
    assert any("CAPTURE_MESSAGE_CONTENT" in notice for notice in live.notices)
