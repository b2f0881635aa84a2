import json
from pathlib import Path

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scripted_formats import WRITERS, Request, render
from scripted_server import Answer

from evaltap.core.jsondata import to_json
from evaltap.core.trace import Reply, ToolCall
from evaltap.wire import FORMATS, detect

# The format, its path, and the text that makes its final event whole.
STREAMS = [
    ("openai-chat", "/chat/completions", b'"finish_reason": "tool_calls"}]}'),
    ("openai-responses", "/responses", None),
    ("anthropic", "/messages", None),
    ("ollama-chat", "/api/chat", None),
    ("ollama-generate", "/api/generate", None),
    ("gemini", "/models/m:streamGenerateContent?alt=sse", None),
    ("gemini", "/models/m:streamGenerateContent", None),
]
ROUTES = [stream[:2] for stream in STREAMS]
RECORDING = json.loads((Path(__file__).parent / "ollama_recording.json").read_text())["calls"]


def body_of(path, answer, stream=True):
    path = path if stream else path.replace("streamG", "g")
    body = render(Request.read(path, {}, to_json({"model": "m", "stream": stream})), answer, 1)[1]
    return body if isinstance(body, bytes) else b"".join(body)


def read(name, document):
    return FORMATS[name].read_reply(200, document if isinstance(document, bytes) else json.dumps(document).encode())


def sse(*events):
    return b"".join(b"data: %s\n\n" % (event if isinstance(event, bytes) else to_json(event)) for event in events)


def delta(finish_reason=None, index=0, **fields):
    return {"choices": [{"index": index, "delta": fields, "finish_reason": finish_reason}]}


@pytest.mark.parametrize("call", RECORDING, ids=lambda call: call["path"])
def test_a_real_ollamas_replies(call):
    reply = detect(call["path"], call["request"]).read_reply(200, call["body"].encode())
    assert (reply.error, reply.model, reply.input_tokens, reply.output_tokens) == (None, "smollm2:135m", 15, 4)
    assert len(reply.text.split()) == 4
    assert reply.cut_short


@given(st.sampled_from(ROUTES), st.text(), st.text(), st.dictionaries(st.text(), st.text()), st.booleans())
def test_a_stream_reads_as_the_whole_reply_does(route, text, reasoning, arguments, cut_short):
    name, path = route
    calls = [] if name == "ollama-generate" else [("a", arguments), ("b", {})]
    answer = Answer(text, calls, reasoning=reasoning, cut_short=cut_short)
    for stream in (False, True):
        reply = read(name, body_of(path, answer, stream))
        assert (reply.error, reply.text, reply.reasoning, reply.cut_short) == (None, text, reasoning, cut_short)
        assert [(call.name, call.arguments) for call in reply.tool_calls] == calls


@pytest.mark.parametrize(("name", "path", "early_end"), STREAMS)
def test_every_prefix_without_the_final_event_is_an_error(name, path, early_end):
    body = body_of(path, Answer('한 "}\n\n', [("find", {"q": "값"})]))
    end = body.index(early_end) + len(early_end) if early_end else len(body.rstrip())
    assert [size for size in range(end) if read(name, body[:size]).error is None] == []
    assert read(name, body[:end]) == read(name, body)
    assert read(name, body).error is None


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("name", "path"), ROUTES)
def test_failures_under_http_200(name, path, stream):
    assert read(name, body_of(path, Answer("so far", error_in_body="no memory"), stream)).error == "no memory"
    assert read(name, body_of(path, Answer("so far", cut_stream=True), stream)).error
    empty = read(name, body_of(path, Answer(), stream))
    assert (empty.error, empty.text) == (None, "")


@pytest.mark.parametrize("form", FORMATS.values(), ids=FORMATS)
def test_errors_and_rubbish(form):
    assert form.read_reply(429, form.error_body("느리게\n보내세요")).error == "HTTP 429: 느리게 보내세요"
    assert form.read_reply(502, b"<h1>Bad gateway</h1>").error == "HTTP 502: <h1>Bad gateway</h1>"
    assert form.read_reply(500, b"").error == "HTTP 500"
    for body in (b"", b"{}", b"[]", b"null", b"<html>", b"\xff\xfe", b"data: [DONE]\n\n", b"[" * 9999, b'{"a":' * 9999):
        assert form.read_reply(200, body).error


def test_a_long_message_is_not_clipped_inside_an_echoed_key():
    form = FORMATS["openai-chat"]
    error = form.read_reply(401, form.error_body("word " * 98 + "sk-0123456789abcdefghij")).error
    assert error.endswith("word…")


@given(st.integers(0, 599), st.binary(), st.sampled_from([b"", b"data: ", b"{", b"["]))
def test_arbitrary_bytes_are_an_error(status, noise, start):
    assert all(form.read_reply(status, start + noise).error for form in FORMATS.values())


def spoiled(value, junk):
    """Each copy of `value` in which one member is `junk`."""
    yield junk
    if isinstance(value, dict):
        yield from ({**value, key: new} for key, item in value.items() for new in spoiled(item, junk))
    elif isinstance(value, list):
        yield from ([*value[:i], new, *value[i + 1 :]] for i, item in enumerate(value) for new in spoiled(item, junk))


@pytest.mark.parametrize(("name", "path"), ROUTES[:-1])
def test_a_field_of_the_wrong_type_never_reaches_a_reply(name, path):
    answer = Answer("t", [("f", {})], reasoning="r")
    request = Request.read(path, {}, b'{"model": "m"}')
    whole, opening, ending = WRITERS[name](request, answer, 1, 5)
    events = [event for event in opening + ending if event != "[DONE]"]
    frame = (lambda *lines: b"\n".join(map(to_json, lines))) if "ollama" in name else sse
    for junk in (None, -1, "x", [{}], {"x": []}):
        bodies = [*map(to_json, spoiled(whole, junk))]
        bodies += [frame(*each) for each in spoiled(events, junk) if isinstance(each, list)]
        for body in bodies:
            reply = read(name, body)
            assert msgspec.json.decode(to_json(reply), type=Reply) == reply


def test_openai_streams_of_other_servers():
    said = delta(content="<think>a</think>b")
    assert read("openai-chat", sse(said, b"[DONE]")).text == "<think>a</think>b"
    assert read("openai-chat", b": ping\r\n\r\n" + sse({"choices": []}, said, delta("stop"))).error is None
    assert read("openai-chat", sse(said, delta("stop")) + b'data: {"usa').error
    assert read("openai-chat", sse(said, delta(index=1, content="c"), delta("stop"))).error
    assert read("openai-chat", sse(said, delta("error"), b"[DONE]")).error
    assert read("openai-chat", sse(said) + b'error: {"message": "full"}\n\n' + sse(b"[DONE]")).error == "full"


@pytest.mark.parametrize("index", [{}, {"index": 0}])
def test_streamed_calls_that_share_an_index(index):
    pieces = [{**index, "id": id_, "function": {"name": "f", "arguments": '{"n":'}} for id_ in "ab"]
    rest = {**index, "function": {"arguments": "1}"}}
    body = sse(*(delta(tool_calls=[piece]) for piece in (pieces[0], rest, pieces[1], rest)), b"[DONE]")
    assert read("openai-chat", body).tool_calls == [ToolCall("f", {"n": 1}, "a"), ToolCall("f", {"n": 1}, "b")]


def test_arguments_that_are_not_json_stay_text():
    reply = read("openai-chat", body_of("/chat/completions", Answer(tool_calls=[("f", '{"a": '), ("g", "")])))
    assert [call.arguments for call in reply.tool_calls] == ['{"a": ', {}]


def test_arguments_nested_past_the_limit_are_an_error():
    answer = Answer(tool_calls=[("f", "[" * 200 + "]" * 200)])
    assert "nested" in read("openai-chat", body_of("/chat/completions", answer)).error


def test_json_that_only_lenient_parsers_take():
    body = b'{"choices": [{"message": {"content": "hi \\ud83d"}, "logprobs": -Infinity}]}'
    assert read("openai-chat", body).text == "hi \ufffd"


def test_refusals_are_replies():
    refusal = {"type": "message", "content": [{"type": "refusal", "refusal": "No."}]}
    replies = [
        read("openai-chat", {"choices": [{"message": {"content": None, "refusal": "No."}}]}),
        read("openai-responses", {"status": "completed", "error": None, "output": [refusal]}),
        read("anthropic", {"content": [], "stop_reason": "refusal"}),
        read("gemini", {"promptFeedback": {"blockReason": "SAFETY"}}),
        read("gemini", sse({"candidates": [{"finishReason": "SAFETY"}]})),
    ]
    assert [(reply.error, reply.text) for reply in replies] == [(None, "No.")] * 2 + [(None, "")] * 3


def test_cached_and_reasoning_tokens_are_included():
    cached = {"cached_tokens": 60}
    chat = {"prompt_tokens": 100, "completion_tokens": 9, "prompt_tokens_details": cached}
    responses = {"input_tokens": 100, "output_tokens": 9, "input_tokens_details": cached}
    claude = {"input_tokens": 10, "output_tokens": 9, "cache_read_input_tokens": 60, "cache_creation_input_tokens": 30}
    gemini = {
        "promptTokenCount": 100,
        "cachedContentTokenCount": 60,
        "candidatesTokenCount": 4,
        "thoughtsTokenCount": 5,
    }
    replies = [
        read("openai-chat", {"choices": [{"message": {}}], "usage": chat}),
        read("openai-responses", {"output": [], "usage": responses}),
        read("gemini", {"candidates": [{}], "usageMetadata": gemini}),
        read("anthropic", {"content": [], "usage": claude}),
    ]
    assert {(reply.input_tokens, reply.cached_tokens, reply.output_tokens) for reply in replies} == {(100, 60, 9)}
    assert replies[-1].cache_write_tokens == 30
    assert read("openai-chat", {"choices": [{"message": {}}]}).input_tokens is None


def test_tools_that_the_server_ran():
    item = {"type": "mcp_call", "id": "m", "name": "ask", "arguments": "{}", "output": "42", "error": None}
    assert read("openai-responses", {"output": [item]}).tool_calls == [ToolCall("ask", {}, "m", "42")]
    failure = {"type": "web_search_tool_result_error"}
    blocks = [
        {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "q"}},
        {"type": "web_search_tool_result", "tool_use_id": "s", "content": failure},
    ]
    assert read("anthropic", {"content": blocks}).tool_calls == [
        ToolCall("web_search", {"query": "q"}, "s", failure, True)
    ]


def test_a_background_response_is_not_a_reply():
    assert "queued" in read("openai-responses", {"status": "queued", "output": []}).error
