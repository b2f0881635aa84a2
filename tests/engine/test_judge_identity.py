import json

import pytest
from echo_suites import app_suite, counts
from scripted_server import ScriptedServer

from evaltap import run_suite, score_run
from evaltap.core.errors import InputError


def judged_suite(server):
    server.script = lambda _: json.dumps({"reason": "fine", "pass": True})
    judge = {"judge": "Is it fine?", "model": {"name": "ollama/scripted", "url": server.url}}
    return app_suite("def app(q): return q", checks=[judge])


def test_verdicts_are_reused_only_under_the_same_weights(server):
    first = run_suite(judged_suite(server))
    [model] = first.run.judge_models
    assert (model.name, model.origin, model.digest) == ("scripted", server.url, server.digest)
    assert (score_run().summary.judge_calls.replayed, len(server.requests)) == (3, 3)

    server.digest, server.script = "77" * 32, lambda _: json.dumps({"reason": "poor", "pass": False})
    again = score_run(first)
    assert (counts(again), again.summary.judge_calls.live, again.run.judge_models[0].digest) == (
        (0, 3, 0),
        3,
        "77" * 32,
    )
    with pytest.raises(InputError, match="`scripted` has changed"):
        run_suite("suite.yaml", resume=True)


def test_with_its_server_gone_the_stored_verdicts_still_serve():
    with ScriptedServer() as server:
        suite = judged_suite(server)
        run_suite(suite)
    for results in (score_run(), run_suite(suite, replay=True), run_suite(suite, offline=True)):
        assert (counts(results), results.run.judge_models[0].digest) == ((3, 0, 0), server.digest)
