"""Against a real Ollama and a real, very small model. `.ci/ollama 135m -- pytest` provides both."""

import json
import os
from urllib.request import urlopen

import pytest
from commandline import write

import evaltap

URL = os.environ.get("EVALTAP_TEST_OLLAMA")
MODEL = "smollm2:135m"

pytestmark = [
    pytest.mark.skipif(not URL, reason=f"EVALTAP_TEST_OLLAMA is not the URL of an Ollama that has {MODEL}"),
    pytest.mark.parametrize("route", ["ollama", "openai"]),
]


def write_suite(route, user, model=MODEL, **options):
    suite = {
        "target": {"prompt": {"system": "Answer briefly.", "user": user}},
        "model": {"name": f"{route}/{model}", "url": URL, "temperature": 0, "max_tokens": 16, **options},
        "cases": [{"country": "France", "expected": "Paris"}, {"country": "Japan", "expected": "Lisbon"}],
        "checks": ["contains"],
    }
    write({"suite.yaml": suite})


def test_a_run_is_scored_counted_identified_and_replayed(route):
    write_suite(route, "What is the capital of {{ country }}?")
    live = evaltap.run_suite("suite.yaml")

    assert [each.result.outcome for each in live.executions()] == ["passed", "failed"]
    replies = [call.reply for each in live.executions() for call in each.trace.calls]
    assert all(15 < reply.input_tokens < 60 and 0 < reply.output_tokens <= 16 for reply in replies)
    assert live.summary.tokens == sum(reply.input_tokens + reply.output_tokens for reply in replies)
    [model] = live.run.models
    assert model.name == MODEL
    if route == "ollama":
        with urlopen(f"{URL}/api/tags") as listing:
            assert model.digest == {each["name"]: each["digest"] for each in json.load(listing)["models"]}[MODEL]

    replayed = evaltap.run_suite("suite.yaml", offline=True)
    assert (replayed.summary.calls.live, replayed.summary.calls.replayed) == (0, 2)
    assert [row["output"] for row in replayed.rows()] == [row["output"] for row in live.rows()]


def test_a_reply_that_hits_the_token_limit_is_flagged(route):
    write_suite(route, "Write a long story about {{ country }}.", max_tokens=3)
    assert evaltap.run_suite("suite.yaml").summary.flags == {"reply cut short by the token limit": 2}


def test_an_unknown_model_stops_the_run(route):
    write_suite(route, "{{ country }}", model="never-imported")
    with pytest.raises(evaltap.Unavailable, match="never-imported"):
        evaltap.run_suite("suite.yaml")
