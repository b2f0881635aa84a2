import socket
import threading

import pytest
from commandline import PATIENCE_SECONDS, evaltap
from echo_suites import chat, counts, echo_cases, prompt_suite
from scripted_server import Answer, ScriptedServer

from evaltap import checks, evaluate, run_suite
from evaltap.core.errors import InputError, Unavailable


@pytest.fixture
def other():
    with ScriptedServer() as running:
        yield running


@pytest.fixture
def dead():
    """A port that is ours, and refuses."""
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{unused.getsockname()[1]}"


def run(url, servers, cases=6, **options):
    return evaluate(lambda q: chat(url, q), echo_cases(cases), [checks.equals()], servers=servers, **options)


def test_an_unchanged_app_is_spread_and_its_replay_is_not_affected(server, other):
    results = run(server.url, [server.url, other.url])
    assert (counts(results), results.run.servers) == ((6, 0, 0), {server.url: 3, other.url: 3})
    assert [(model.origin, model.digest) for model in results.run.models] == [(server.url, server.digest)]
    assert run(server.url, [], replay=True).summary.calls.replayed == 6
    assert len(server.requests) == len(other.requests) == 3


def test_a_prompt_keeps_each_local_server_busy(server, other):
    both = threading.Barrier(2, timeout=PATIENCE_SECONDS)
    server.script = other.script = lambda request: (both.wait(), request.user)[1]
    done = evaltap("run", prompt_suite(server, 4), "--server", server.url, "--server", other.url, "--json")
    assert (done.json["passed"], server.peak_in_flight, other.peak_in_flight) == (4, 1, 1)


def test_a_dead_server_is_left_out_even_if_it_is_the_app_s_own(server, dead):
    results = run(dead, [dead, server.url])
    assert (counts(results), results.run.servers) == ((6, 0, 0), {server.url: 6})
    assert results.run.models[0].digest == server.digest


def test_a_server_that_dies_midway_costs_no_case(server):
    dying = ScriptedServer().__enter__()

    def app(q):
        if q == "q3":
            dying.__exit__()
        return chat(server.url, q)

    results = evaluate(app, echo_cases(8), [checks.equals()], servers=[server.url, dying.url])
    assert (counts(results), len(dying.requests)) == ((8, 0, 0), 1)


def test_our_own_call_moves_on_from_a_failing_server(server, other):
    server.script = lambda _: Answer("broken", status=500, headers={"retry-after": "0"})
    results = run_suite(prompt_suite(server, 3, servers=[server.url, other.url], concurrency=1))
    assert (counts(results), len(other.requests)) == ((3, 0, 0), 3)


def test_with_every_server_dead_the_run_stops(dead):
    with pytest.raises(Unavailable, match="Cannot reach"), socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        run(dead, [dead, f"http://127.0.0.1:{unused.getsockname()[1]}"])


def test_different_weights_are_refused_before_any_call(server, other):
    other.digest = "77" * 32
    for attempt in (
        lambda: run(server.url, [server.url, other.url]),
        lambda: run_suite(prompt_suite(server, servers=[server.url, other.url])),
    ):
        with pytest.raises(Unavailable, match="`scripted` has other weights on"):
            attempt()
    assert server.requests == other.requests == []


def test_a_server_without_the_model_is_left_out(server, other):
    other.models = []
    assert run(server.url, [other.url, server.url]).run.servers == {server.url: 6}


def test_calls_to_an_unlisted_server_stay_there_and_the_run_says_so(server, other, dead):
    with pytest.raises(InputError, match="No model call went to any of the `servers`"):
        run(server.url, [other.url, dead])
    assert (len(server.requests), other.requests) == (6, [])


def test_the_vendor_s_key_never_goes_to_a_server_that_the_suite_chose(server, other, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-for-the-vendor-alone")
    with pytest.raises(InputError, match="OPENAI_API_KEY is never sent"):
        run_suite(prompt_suite(server, model={"url": None}, servers=[server.url, other.url]))
    assert other.requests == []


@pytest.mark.parametrize(
    ("servers", "problem"),
    [
        (["http://localhost:1", "http://127.0.0.1:1/v1"], "only one server"),
        (["http://127.0.0.1:1", "127.0.0.1:2"], "not a valid URL"),
        (["http://127.0.0.1:1", "http://me:word@127.0.0.1:2"], "only a host and a port"),
    ],
)
def test_mistakes_in_the_list_have_their_line(server, servers, problem):
    with pytest.raises(InputError, match=rf"suite.yaml:\d+.*{problem}"):
        run_suite(prompt_suite(server, servers=servers))
