"""A reply that a filter or a fault ended must not pass for a clean answer. The reasons are from the SDKs' types."""

import json

import pytest
import requests
from echo_suites import chat, counts, prompt_suite
from scripted_server import Answer

from evaltap import evaluate, run_suite
from evaltap.checks import judge, not_contains

MESSAGES = {"model": "m", "messages": [{"role": "user", "content": "hi"}], "max_tokens": 9}
GEMINI = ("/v1beta/models/m:generateContent", {"contents": [{"parts": [{"text": "hi"}]}]})


def completion(reason, text=""):
    return {"choices": [{"message": {"content": text}, "finish_reason": reason}]}


def incomplete(reason):
    return {"status": "incomplete", "incomplete_details": {"reason": reason}, "output": []}


def scored(app):
    [row] = evaluate(app, [{"q": "hi"}], [not_contains("secret")]).rows()
    return row


def in_turn(server, *replies):
    answers = [Answer(raw=json.dumps(reply)) for reply in replies]
    server.script = lambda _: answers.pop(0)


@pytest.mark.parametrize(
    ("path", "body", "reply", "reason"),
    [
        ("/v1/chat/completions", MESSAGES, completion("content_filter", "Here is"), "content_filter"),
        ("/v1/chat/completions", MESSAGES, {"choices": [{"finish_reason": "content_filter: OTHER"}]}, "OTHER"),
        ("/v1/chat/completions", MESSAGES, completion("function_call_filter: MALFORMED_FUNCTION_CALL"), "MALFORMED"),
        ("/v1/responses", {"model": "m", "input": "hi"}, incomplete("content_filter"), "content_filter"),
        ("/v1/responses", {"model": "m", "input": "hi"}, incomplete("reasoning_deadline_exceeded"), "deadline"),
        ("/v1/messages", MESSAGES, {"content": [], "stop_reason": "refusal"}, "refusal"),
        ("/v1/messages", MESSAGES, {"content": [], "stop_reason": "pause_turn"}, "pause_turn"),
        (*GEMINI, {"promptFeedback": {"blockReason": "SAFETY"}}, "SAFETY"),
        (*GEMINI, {"candidates": [{"finishReason": "RECITATION"}]}, "RECITATION"),
        (*GEMINI, {"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]}, "MALFORMED"),
    ],
)
def test_a_withheld_last_reply_is_an_error_however_the_app_wraps_it(server, path, body, reply, reason):
    in_turn(server, reply)
    row = scored(lambda q: requests.post(server.url + path, json=body).ok and "Answer: ")
    assert (row["status"], "withheld" in row["error"], reason in row["error"]) == ("error", True, True)


@pytest.mark.parametrize(
    ("first", "kept", "status"), [("", 1, "passed"), ("", 0, "error"), ("Half", 1, "passed"), ("Half", 0, "error")]
)
def test_an_app_that_asks_again_is_scored_if_it_uses_the_new_reply(server, first, kept, status):
    in_turn(server, completion("content_filter", first), completion("stop", "Fine"))
    row = scored(lambda q: [chat(server.url, q), chat(server.url, "again")][kept])
    assert (row["status"], row["flags"]) == (status, ["reply withheld by the provider"])


@pytest.mark.parametrize("reason", ["content_filter", "abort"])
def test_a_stream_that_the_sdk_closes_at_its_end(server, reason):
    import openai

    chunk = {"choices": [{"index": 0, "delta": {"content": "Half"}, "finish_reason": reason}]}
    raw = f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n"
    server.script = lambda _: Answer(raw=raw)

    def app(q):
        with openai.OpenAI(base_url=f"{server.url}/v1", api_key="none") as client:
            return "".join(
                each.choices[0].delta.content for each in client.chat.completions.create(**MESSAGES, stream=True)
            )

    row = scored(app)
    assert (row["status"], reason in row["error"]) == ("error", True)


def test_a_prompt_s_withheld_reply_is_an_error_live_and_replayed(server):
    in_turn(server, completion("content_filter"))
    suite = prompt_suite(server, 1, checks=[{"not_contains": "secret"}])
    for results in (run_suite(suite), run_suite(suite, offline=True)):
        assert (counts(results), "content_filter" in next(results.rows())["error"]) == ((0, 0, 1), True)


def test_a_judge_s_withheld_reply_is_no_verdict(server):
    in_turn(server, *[completion("content_filter", '{"reason": "Fine.", "pass": true}')] * 3)
    check = judge("It is polite.", model={"name": "openai/judge", "url": server.url})
    score = next(evaluate(lambda q: "Hello", [{"q": 1}], [check]).rows())["scores"]["judge"]
    assert (score["status"], "withheld" in score["reason"]) == ("error", True)
