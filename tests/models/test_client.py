import json
import signal
import socket
import threading
import time
from email.utils import formatdate
from types import SimpleNamespace

import pytest
from commandline import evaltap
from echo_suites import counts, prompt_suite
from scripted_server import Answer, ScriptedServer

from evaltap import get_run, run_suite
from evaltap.core.errors import InputError, Unavailable
from evaltap.engine.asking import ask_all
from evaltap.models import ModelSpec, client
from evaltap.models.client import retry_after
from evaltap.tap import pace

PROVIDERS = ["openai", "anthropic", "ollama"]


@pytest.fixture
def waits(monkeypatch):
    """The client's waits, which pass in no time."""
    asked = []

    async def skip(scope, seconds):
        asked.append(seconds)

    monkeypatch.setattr(client, "_sleep", skip)
    for module in (client, pace):
        monkeypatch.setattr(module, "monotonic", lambda: 1000 + sum(asked))
    return asked


def first(*answers):
    answers = list(answers)
    return lambda request: answers.pop(0) if answers else request.user


@pytest.mark.parametrize("provider", PROVIDERS)
def test_it_backs_off_and_honours_retry_after(server, waits, provider):
    server.script = first(Answer(status=500), Answer(status=429), Answer(status=429, headers={"Retry-After": "40"}))
    assert counts(run_suite(prompt_suite(server, 1, provider=provider))) == (1, 0, 0)
    assert waits == [pytest.approx(0.44, abs=0.07), pytest.approx(0.88, abs=0.13), pytest.approx(40)]


@pytest.mark.parametrize(("status", "attempts"), [(503, 3), (400, 1)])
def test_a_call_that_keeps_failing_is_one_case_s_error(server, waits, status, attempts):
    server.script = lambda request: Answer(request.user, status=status if request.user == "q0" else 200)
    assert counts(run_suite(prompt_suite(server, 2, model={"retries": 2}))) == (1, 0, 1)
    assert len(server.requests) == attempts + 1


def test_a_wait_that_the_server_asks_for_is_not_the_case_s_time(server):
    server.script = first(Answer(status=429, headers={"retry-after-ms": "600"}))
    assert counts(run_suite(prompt_suite(server, 1, timeout=0.5))) == (1, 0, 0)


def test_a_rate_limit_spaces_the_calls(server, waits):
    assert counts(run_suite(prompt_suite(server, 4, model={"rate_limit": 30}))) == (4, 0, 0)
    assert waits == [2, 2, 2]


def test_retry_after_is_read_in_each_form():
    assert retry_after({"retry-after": "1.5"}) == retry_after({"retry-after-ms": "1500", "retry-after": "9"}) == 1.5
    assert retry_after({"retry-after": formatdate(0, usegmt=True)}) == 0
    assert 3000 < retry_after({"retry-after": formatdate(time.time() + 3600, usegmt=True)}) <= 3600
    assert [retry_after({"retry-after": text}) for text in ("", "-1", "nan", "soon")] == [None] * 4


@pytest.mark.parametrize("provider", PROVIDERS)
def test_tokens_cost_and_a_cut_reply_are_recorded(server, provider):
    server.script = lambda request: Answer(request.user, input_tokens=10, cut_short=request.user == "q0")
    summary = run_suite(prompt_suite(server, 2, provider=provider, model={"price": {"input": 1, "output": 2}})).summary
    assert (summary.tokens, summary.cost) == (2 * 17, pytest.approx(2 * (10 + 2 * 7) / 1e6))
    assert summary.flags == {"reply cut short by the token limit": 1}


def test_an_unknown_price_is_not_zero(server):
    results = run_suite(prompt_suite(server, gate={"max_cost": 1}))
    assert (results.summary.cost, results.exit_code) == (None, 3)


@pytest.mark.parametrize("provider", PROVIDERS)
@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (Answer("bad key", status=401), "refused the key"),
        (Answer("model not found", status=404), "does not know the model `scripted`"),
        (Answer(status=429, headers={"retry-after": "86400"}), "takes no more calls"),
    ],
)
def test_a_hopeless_model_stops_the_run_at_its_first_call_with_no_probe(server, provider, answer, cause):
    server.script = lambda _: answer
    with pytest.raises(Unavailable, match=cause):
        run_suite(prompt_suite(server, 50, provider=provider))
    assert (len(server.requests), server.lookups, get_run().summary.unfinished) == (1, [], 50)


def test_a_refused_key_costs_no_more_than_the_calls_that_start_together(server):
    server.script = lambda _: Answer(status=401)
    with pytest.raises(Unavailable):
        run_suite(prompt_suite(server, 50, concurrency=4))
    assert len(server.requests) <= 4


def test_an_unreachable_server_is_named_with_exit_2():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        prompt_suite(SimpleNamespace(url=url), provider="ollama")
        done = evaltap("run")
    assert done.code == 2
    assert f"Cannot reach {url}" in done.text
    assert "ollama serve" in done.text


@pytest.mark.parametrize(
    ("provider", "url_variable"),
    [("openai", "OPENAI_BASE_URL"), ("anthropic", "ANTHROPIC_BASE_URL"), ("ollama", "OLLAMA_HOST")],
)
def test_the_vendor_s_key_never_goes_to_the_suite_s_url(server, monkeypatch, provider, url_variable):
    monkeypatch.setenv(f"{provider.upper()}_API_KEY", "vendor-key-123")
    monkeypatch.setenv(url_variable, server.url)
    monkeypatch.setenv("MINE", "my-own-key-456")
    for model in ({"url": None}, {}, {"key_env": "MINE"}):
        run_suite(prompt_suite(server, 1, provider=provider, model=model))
    sent = [str(request.headers) for request in server.requests]
    assert ["vendor-key-123" in headers for headers in sent] == [True, False, False]
    assert "my-own-key-456" in sent[2]


def test_a_redirect_is_not_followed(server):
    with ScriptedServer() as elsewhere:
        server.script = lambda _: Answer(status=307, headers={"location": f"{elsewhere.url}/v1/chat/completions"})
        with pytest.raises(Unavailable, match="redirects"):
            run_suite(prompt_suite(server))
        assert elsewhere.requests == []


def test_a_key_pasted_as_key_env_is_not_repeated(server):
    with pytest.raises(InputError, match="not the name of a variable") as refusal:
        run_suite(prompt_suite(server, model={"key_env": "sk-pasted-here"}))
    assert "sk-pasted" not in str(refusal.value)


@pytest.mark.parametrize(("concurrency", "peak"), [(None, 1), (12, 12)])
def test_a_server_that_answers_one_at_a_time_causes_no_time_outs(concurrency, peak):
    with ScriptedServer(lambda request: Answer(request.user, delay=0.08), one_at_a_time=True) as server:
        results = run_suite(prompt_suite(server, 12, concurrency=concurrency, timeout=0.5))
    assert counts(results) == (12, 0, 0)
    assert peak / 2 <= server.peak_in_flight <= peak


def test_a_parallel_server_gets_every_call_at_once(server):
    together = threading.Barrier(16)
    server.script = lambda request: together.wait(30) * "" + request.user
    assert counts(run_suite(prompt_suite(server, 16, concurrency=16))) == (16, 0, 0)


def test_a_call_that_later_ones_overtake_was_in_no_line_and_times_out(server):
    server.script = lambda request: Answer(request.user, delay=1 if request.user == "q0" else 0.08)
    results = run_suite(prompt_suite(server, 10, concurrency=2, timeout=0.7))
    assert [row["id"] for row in results.rows() if row["error"]] == ["c0"]


def test_ctrl_c_stops_ask_all(server):
    def interrupt(_):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return Answer(delay=600)

    server.script = interrupt
    with pytest.raises(KeyboardInterrupt):
        ask_all(ModelSpec("openai/scripted", server.url), ["a", "b", "c"])
    assert len(server.requests) == 1


def test_ask_all_keeps_order_and_reports_a_failed_call(server):
    server.script = lambda request: Answer(request.user, status=400 if request.user == "b" else 200)
    replies = ask_all(ModelSpec("openai/scripted", server.url), ["a", "b", "c"])
    assert [(reply.text, bool(reply.error)) for reply in replies] == [("a", False), ("", True), ("c", False)]


@pytest.mark.parametrize(("status", "advice", "attempts"), [(529, None, 2), (500, "false", 1), (400, "true", 2)])
def test_the_server_s_word_on_retrying_is_taken_as_the_sdks_take_it(server, waits, status, advice, attempts):
    server.script = first(Answer(status=status, headers={"x-should-retry": advice} if advice else {}))
    run_suite(prompt_suite(server, 1))
    assert len(server.requests) == attempts


def test_anthropic_s_token_stands_in_for_its_key_as_in_the_sdk(server, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "gateway-token-1")
    for key, model in (("", {"url": None}), ("", {}), ("vendor-key-123", {"url": None})):
        monkeypatch.setenv("ANTHROPIC_API_KEY", key)
        run_suite(prompt_suite(server, 1, provider="anthropic", model=model))
    sent = [(request.headers.get("authorization"), request.headers.get("x-api-key")) for request in server.requests]
    assert sent == [("Bearer gateway-token-1", None), (None, None), (None, "vendor-key-123")]


def test_openai_s_account_goes_only_where_its_key_goes(server, monkeypatch):
    for name, value in {"BASE_URL": server.url, "ORG_ID": "org-a", "PROJECT_ID": "proj_b"}.items():
        monkeypatch.setenv(f"OPENAI_{name}", value)
    for model in ({"url": None}, {}):
        run_suite(prompt_suite(server, 1, model=model))
    sent = [[each.headers.get(f"openai-{name}") for name in ("organization", "project")] for each in server.requests]
    assert sent == [["org-a", "proj_b"], [None, None]]


def google_quota(period):
    details = [{"violations": [{"quotaId": f"GenerateRequestsPer{period}PerProjectPerModel"}]}, {"retryDelay": "26s"}]
    error = {"message": "You exceeded your current quota, please check your plan.", "details": details}
    return Answer(raw=json.dumps([{"error": error}]), status=429)


def test_google_s_quota_for_a_minute_is_waited_out(server, waits):
    server.script = first(google_quota("Minute"))
    assert (counts(run_suite(prompt_suite(server, 1))), waits) == ((1, 0, 0), [pytest.approx(26)])


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (google_quota("Day"), "takes no more calls"),
        (Answer("You exceeded your current quota, please check your plan.", status=429), "takes no more calls"),
        (Answer("Your credit balance is too low to access the Anthropic API.", status=400), "takes no more calls"),
        (Answer("You have reached your specified API usage limits.", status=400), "takes no more calls"),
        (Answer("API key not valid. Please pass a valid API key.", status=400), "refused the key"),
    ],
)
def test_the_providers_own_words_for_what_never_clears(server, answer, cause):
    server.script = lambda _: answer
    with pytest.raises(Unavailable, match=cause):
        run_suite(prompt_suite(server))
    assert len(server.requests) == 1


def test_openrouter_s_moderation_is_one_case_s_error(server):
    server.script = first(Answer("m requires moderation on OpenAI. Your input was flagged.", status=403))
    assert counts(run_suite(prompt_suite(server, 2))) == (1, 0, 1)
