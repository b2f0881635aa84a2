import json
import os

import pytest
from commandline import finish, start, write
from echo_suites import app_suite, chat, counts, echo_cases, logged, prompt_suite, wait_until
from scripted_server import Answer

from evaltap import checks, evaluate, get_run, run_suite
from evaltap.core.errors import InputError, Interrupted, Unavailable
from evaltap.store import Store

TERSE = {"terse": {"system": "Be terse."}}


def stop_at_the_third_case(server, suite, **options):
    server.script = lambda request: Answer(request.user, status=401 if request.user == "q2" else 200)
    with pytest.raises(Unavailable):
        run_suite(suite, **options)
    server.script = lambda request: request.user
    server.requests.clear()


@pytest.mark.parametrize(
    ("change", "what"),
    [
        ({"system": "Other."}, "target"),
        ({"model": {"temperature": 1}}, "target"),
        ({"model": {"name": "openai/other"}}, "model"),
        ({"variants": {"terse": {"system": "Be very terse."}}}, "variant"),
        ({"repeats": 2}, "repeats"),
        ({"cases": 4}, "cases"),
    ],
)
def test_a_changed_test_is_refused(server, change, what):
    stop_at_the_third_case(server, prompt_suite(server, variants=TERSE), variant="terse")
    with pytest.raises(InputError, match=f"its {what} changed"):
        run_suite(prompt_suite(server, **{"variants": TERSE} | change), variant="terse", resume=True)
    assert server.requests == []


def test_a_forgotten_variant_is_refused_and_the_right_one_goes_on(server):
    stop_at_the_third_case(server, prompt_suite(server, variants=TERSE), variant="terse")
    with pytest.raises(InputError, match="--variant terse"):
        run_suite("suite.yaml", resume=True)
    assert run_suite("suite.yaml", variant="terse", resume=True).exit_code == 0
    assert [(request.system, request.user) for request in server.requests] == [("Be terse.", "q2")]


def test_other_weights_under_the_same_name_are_refused(server):
    stop_at_the_third_case(server, prompt_suite(server, provider="ollama"))
    assert get_run().run.models[0].digest == server.digest
    server.digest = "00" * 32
    with pytest.raises(InputError, match="has changed"):
        run_suite("suite.yaml", resume=True)


def test_an_app_that_now_calls_another_model_is_refused_at_its_first_case(server, monkeypatch):
    url = server.url

    def app(q):
        if q == os.environ["STOP_AT"]:
            raise KeyboardInterrupt
        return chat(url, q, os.environ["MODEL"])

    def run(model, stop_at=""):
        monkeypatch.setenv("MODEL", model)
        monkeypatch.setenv("STOP_AT", stop_at)
        return evaluate(app, echo_cases(4), [checks.equals()], resume=True)

    with pytest.raises(Interrupted):
        run("small", stop_at="q2")
    with pytest.raises(InputError, match="from `small` to `large`"):
        run("large")
    assert counts(run("small")) == (4, 0, 0)
    assert [request.body["model"] for request in server.requests] == ["small", "small", "large", "small", "small"]


def test_an_edit_to_a_file_that_the_app_imports_is_refused():
    write({"wording_of_app.py": "END = ''"})
    run_suite(app_suite("from wording_of_app import END\ndef app(q):\n    return q + END"))
    write({"wording_of_app.py": "END = '!'"})
    with pytest.raises(InputError, match="its target changed"):
        run_suite("suite.yaml", resume=True)


@pytest.mark.parametrize(
    ("before", "after", "passed"),
    [
        ({}, {"expected": "other"}, 2),
        ({}, {"checks": [{"contains": "x"}]}, 2),
        ({"checks": [{"contains": "x"}]}, {}, 3),
    ],
)
def test_an_edited_case_is_scored_again_without_a_call(server, before, after, passed):
    first, *rest = echo_cases(3)
    stop_at_the_third_case(server, prompt_suite(server, [first | before, *rest]))
    assert run_suite(prompt_suite(server, [first | after, *rest]), resume=True).summary.passed == passed
    assert len(server.requests) == 1


def test_results_of_two_versions_of_a_check_do_not_mix(server):
    stop_at_the_third_case(server, prompt_suite(server))
    assert counts(run_suite(prompt_suite(server, checks=[{"equals": "q2"}]), resume=True)) == (1, 2, 0)


def test_a_resume_that_cannot_start_leaves_the_run_as_it_was(server):
    first = run_suite(prompt_suite(server))
    with pytest.raises(InputError, match="NO_SUCH_KEY"):
        run_suite(prompt_suite(server, model={"key_env": "NO_SUCH_KEY"}, checks=["contains"]), resume=True)
    assert [row["status"] for row in get_run(first.id).rows()] == ["passed"] * 3


def test_calls_that_the_tap_could_not_place_are_remembered(server):
    stop_at_the_third_case(server, prompt_suite(server, checks=[{"max_tool_calls": 1}]))
    with Store() as store:
        run = store.find("latest")
        run.stray_calls = {server.url: 2}
        store.save(run)
    assert "2 model calls belonged to no case" in run_suite("suite.yaml", resume=True).gate.reasons[0]


def test_a_run_that_is_still_going_is_not_taken_over():
    app_suite("import time\ndef app(q):\n    open('log', 'w').write(q)\n    time.sleep(600)")
    running = start("run")
    try:
        wait_until(logged)
        assert get_run().run.status == "running"
        with pytest.raises(InputError, match="still going"):
            run_suite("suite.yaml", resume=True)
    finally:
        running.kill()
        finish(running)
    assert get_run().run.stopped == "its process was killed"


PROMPTED_APP = """
import os, pathlib, requests, time
def app(q):
    if q == os.environ["STOP_AT"]:
        raise KeyboardInterrupt
    system = pathlib.Path("prompts/system.md").read_text(encoding="utf-8").format(now=time.time(), q=q)
    time.sleep(0.02)  # A file's time is coarse.
    pathlib.Path("last_prompt.txt").write_text(system, encoding="utf-8")
    messages = [{"role": "system", "content": system}, {"role": "user", "content": q}]
    requests.post(os.environ["URL"] + "/v1/chat/completions", json={"model": "m", "messages": messages})
    return q
"""


def test_a_changed_prompt_file_is_refused_and_a_prompt_that_varies_is_not(server, monkeypatch):
    prompt = "당신은 친절한 상담원입니다. It is {now}.\nAnswer {q} briefly.\n"
    write({"prompts/system.md": prompt, "README.md": "We tell it: Answer briefly. " + "More words. " * 9})
    monkeypatch.setenv("URL", server.url)
    monkeypatch.setenv("STOP_AT", "q2")
    with pytest.raises(Interrupted):
        run_suite(app_suite(PROMPTED_APP))
    monkeypatch.setenv("STOP_AT", "")
    write({"prompts/system.md": prompt + "Be rude."})
    with pytest.raises(InputError, match=r"its prompt file prompts/system\.md changed"):
        run_suite("suite.yaml", resume=True)
    assert len(server.requests) == 2
    write({"prompts/system.md": prompt, "README.md": "Other words."})
    assert counts(run_suite("suite.yaml", resume=True)) == (3, 0, 0)


@pytest.mark.parametrize(("fingerprint", "is_ollama"), [("fp_ollama", True), ("fp_44709d6fcb", False)])
def test_ollama_is_known_by_its_replies_on_any_port(server, fingerprint, is_ollama):
    choice = {"message": {"role": "assistant", "content": 'Is it "fp_ollama"?'}, "finish_reason": "stop"}
    server.script = lambda _: Answer(raw=json.dumps({"system_fingerprint": fingerprint, "choices": [choice]}))
    [model] = run_suite(prompt_suite(server)).run.models
    assert (model.digest, server.lookups) == ((server.digest, ["/api/tags"]) if is_ollama else (None, []))
