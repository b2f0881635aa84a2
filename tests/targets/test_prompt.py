import pytest
from commandline import write
from echo_suites import counts, prompt_suite, write_suite
from scripted_server import Answer

from evaltap import run_suite
from evaltap.core.errors import InputError


@pytest.mark.parametrize("provider", ["openai", "anthropic", "ollama"])
def test_the_run_records_the_prompt_and_model_that_were_sent(server, provider):
    run = run_suite(prompt_suite(server, 1, provider=provider, system="{{ q }}?", model={"temperature": 0})).run
    assert (server.requests[0].system, server.requests[0].user) == ("q0?", "q0")
    assert set(run.prompts.values()) == {"{{ q }}?", "{{ q }}"}
    assert (run.models[0].name, run.models[0].params["temperature"]) == ("scripted", 0)


def test_a_prompt_may_be_a_file(server):
    write({"user.txt": "답: {{ q }}"})
    model = {"name": "openai/scripted", "url": server.url}
    run_suite(write_suite({"prompt": {"user_file": "user.txt"}}, 1, model=model))
    assert server.requests[0].user == "답: q0"


@pytest.mark.parametrize("name", ["missing", "expected"])
def test_a_prompt_sees_only_the_inputs(server, name):
    with pytest.raises(InputError, match=name):
        run_suite(prompt_suite(server, system=f"{{{{ {name} }}}}"))
    assert server.requests == []


def test_a_variant_changes_the_model_and_its_parameters(server):
    variants = {"other": {"model": "larger", "params": {"temperature": 1}}}
    assert run_suite(prompt_suite(server, 1, variants=variants), variant="other").exit_code == 0
    assert (server.requests[0].body["model"], server.requests[0].body["temperature"]) == ("larger", 1)


@pytest.mark.parametrize("provider", ["openai", "anthropic", "ollama"])
def test_a_reply_that_never_left_its_reasoning_passes_nothing(server, provider):
    server.script = lambda _: Answer("", reasoning="Let me think", cut_short=True)
    assert counts(run_suite(prompt_suite(server, 1, provider=provider, checks=[{"not_contains": "x"}]))) == (0, 1, 0)


def test_a_prompt_that_ollama_cut_is_flagged_and_the_context_size_recorded(server):
    server.script = lambda request: Answer("ok", input_tokens=2000 if len(request.user) > 100 else 12)
    cases = [{"q": q, "expected": "ok"} for q in ("short", "many words " * 3000)]
    results = run_suite(prompt_suite(server, cases, provider="ollama"))
    assert [row["flags"] for row in results.rows()] == [[], ["prompt probably cut to fit the context"]]
    assert results.run.models[0].context_tokens == 2000
