import threading
from collections import Counter
from pathlib import Path

import pytest
import yaml
from commandline import evaltap, finish, start, write
from learning_models import app_suite, has_turns, is_proposal, learns_from_turns, right, rows
from scripted_server import Answer
from suites import prompt_suite

from evaltap import InputError, optimize_suite, run_suite, verify_adoption


def test_an_unchanged_app_is_improved_and_then_sends_what_was_scored(server):
    server.script = learns_from_turns
    app_suite(server)
    done = evaltap("optimize", "suite.yaml", "--budget", 120, "--out", "found", "--json")
    outcome = done.json
    assert (done.code, outcome["verdict"], outcome["before"], outcome["after"]) == (0, "improved", 0, 1), done
    assert outcome["calls"] == len(server.requests) <= 120
    assert "kept for the final test" in done.stderr
    assert yaml.safe_load(Path("found/variant.yaml").read_text()) == {"variants": {"optimized": outcome["variant"]}}
    labels = Counter(each["assistant"] for each in outcome["variant"]["examples"])
    assert labels["사과"] == labels["기차"] > 0
    assert all(each["user"].startswith("문의: train-case") for each in outcome["variant"]["examples"])

    scored = [request.body for request in server.requests if "test-case" in request.user and has_turns(request)]
    assert (verify_adoption("suite.yaml").same, len(server.requests)) == (0, outcome["calls"])
    Path("found").rename("won")
    assert (verify_adoption("suite.yaml").same, verify_adoption("suite.yaml").exit_code) == (8, 0)
    server.requests.clear()
    assert run_suite("suite.yaml").pass_rate == 1
    assert all(body in [request.body for request in server.requests] for body in scored)

    Path("won/examples.json").write_text(Path("won/examples.json").read_text().replace("문의", "질문", 1))
    done = evaltap("optimize", "--verify")
    assert (done.code, "질문" in done.text) == (1, True), done


def test_only_the_start_and_one_winner_meet_the_test_cases_and_only_at_the_end(server):
    server.script = learns_from_turns
    twin = {"q": "TEST-case 20", "expected": "사과", "split": "train"}
    outcome = optimize_suite(prompt_suite(server, [*rows(), twin]), budget=200)
    met = [request for request in server.requests if b"test-case" in request.raw.lower()]
    assert met == server.requests[-16:]
    assert all(request.raw.count(b"test-case") == 1 and "test-case" in request.user for request in met)
    assert not any("validation-case" in request.user for request in server.requests if is_proposal(request))
    assert outcome.calls_by_role["proposer"] == sum(map(is_proposal, server.requests)) > 0
    assert (outcome.test_uses, optimize_suite("suite.yaml", budget=200, seed=1).test_uses) == (1, 2)


def test_scores_on_training_cases_never_stand_in_for_validation(server):
    server.script = lambda r: right(r) if "train-case" in r.user and not is_proposal(r) else "?"
    outcome = optimize_suite(prompt_suite(server, rows()), budget=80)
    assert {each.share for each in outcome.tried if not each.rejected} == {0}
    assert (outcome.verdict, outcome.variant, outcome.before, outcome.after) == ("no proven gain", None, 0, 0)
    assert outcome.test_uses == 0


def test_a_gain_that_does_not_hold_on_the_test_cases_is_not_delivered(server):
    server.script = lambda r: "?" if "test-case" in r.user and int(r.user.split()[1]) > 20 else learns_from_turns(r)
    done = evaltap("optimize", prompt_suite(server, rows()), "--budget", 100)
    assert (done.code, "No proven gain" in done.text, "62.5% after" in done.text) == (0, True, True), done
    assert not list(Path().rglob("variant.yaml"))
    with pytest.raises(InputError, match="has proven a gain"):
        verify_adoption("suite.yaml")


def test_a_gain_that_costs_a_check_is_no_gain(server):
    def script(request):
        if is_proposal(request) or not has_turns(request):
            return "?"
        return "sorry" if "test-case" in request.user and int(request.user.split()[1]) >= 26 else right(request)

    server.script = script
    suite = prompt_suite(server, rows(test=22), checks=["equals", {"not_contains": "sorry"}])
    outcome = optimize_suite(suite, budget=120)
    assert (outcome.comparison.verdict, outcome.verdict) == ("better", "no proven gain")
    assert "not_contains" in outcome.reason


def test_a_gain_that_costs_another_suite_is_no_gain(server):
    server.script = lambda r: ("yes", "no")[has_turns(r)] if r.system == "Agree." else learns_from_turns(r)
    other = prompt_suite(server, 8, name="other", system="Agree.")
    outcome = optimize_suite(prompt_suite(server, rows()), budget=100, guards=[other])
    assert (outcome.after, outcome.guards["other"].after, outcome.verdict) == (1, 0, "no proven gain")
    assert outcome.calls == len(server.requests) <= 100


@pytest.mark.parametrize("budget", [1, 7, 15, 70])
def test_the_count_is_the_servers_with_retries_and_a_judge(server, budget):
    def script(request):
        if len(server.requests) % 4 == 0:
            return Answer("busy", status=429, headers={"Retry-After": "0"})
        return (
            '{"reason": "fine", "verdict": "pass"}' if request.body["model"] == "judge" else learns_from_turns(request)
        )

    server.script = script
    judge = {"judge": {"rubric": "Is it polite?", "model": {"name": "ollama/judge", "url": server.url}}}
    outcome = optimize_suite(prompt_suite(server, rows(), checks=["equals", judge], concurrency=3), budget=budget)
    roles = Counter(
        "judge" if r.body["model"] == "judge" else "proposer" if is_proposal(r) else "app" for r in server.requests
    )
    assert outcome.calls == len(server.requests) <= budget
    assert outcome.calls_by_role == roles
    assert budget > 1 or (outcome.exit_code, outcome.verdict) == (3, "no proven gain")


def test_an_app_that_crashes_on_its_models_replies_can_be_cured(server):
    server.script = lambda r: f'"{right(r)}"' if has_turns(r) else "not JSON"
    app_suite(server)
    Path("app.py").write_text(Path("app.py").read_text() + "\ndef parsed(q):\n    return json.loads(answer(q))\n")
    write({"suite.yaml": {"target": {"python": "app.py:parsed"}, "cases": rows(), "checks": ["equals"]}})
    outcome = optimize_suite("suite.yaml", budget=60)
    assert (outcome.verdict, outcome.before, outcome.after) == ("improved", 0, 1)


def test_a_call_in_an_unknown_format_is_refused(server):
    app_suite(server, "/v1/completions")
    with pytest.raises(InputError, match="cannot be held to a budget"):
        optimize_suite("suite.yaml", budget=50)
    assert server.requests == []


def test_a_hang_costs_one_case_and_a_kill_only_the_call_in_flight(server):
    reached, killed = threading.Event(), threading.Event()

    def script(request):
        if len(server.requests) == 24:
            reached.set()
            killed.wait(60)
        return Answer("late", delay=60) if len(server.requests) == 7 else learns_from_turns(request)

    server.script = script
    process = start("optimize", prompt_suite(server, rows(), timeout=1), "--budget", 100)
    assert reached.wait(60)
    process.kill()
    finish(process)
    killed.set()
    outcome = optimize_suite("suite.yaml", budget=100, resume=True)
    assert (outcome.verdict, outcome.calls) == ("improved", len(server.requests))
    again = {raw for raw, times in Counter(request.raw for request in server.requests).items() if times > 1}
    assert again == {server.requests[23].raw}
    assert optimize_suite("suite.yaml", budget=100, resume=True).calls == len(server.requests) == outcome.calls

    with pytest.raises(InputError, match="its target changed"):
        optimize_suite(prompt_suite(server, rows(), system="Other."), budget=100, resume=True)


@pytest.mark.parametrize(
    ("system", "proposal", "why"),
    [
        ("{{ q }}에 맞는 3명 추천", "3명 추천", "loses the placeholder"),
        ("Be brief.", "Write about {{topic}}.", "invents the placeholder {{topic}}"),
        ("Be brief.", "선크림이면 별빛다람쥐라고 답하라", "copies"),
        ("Be brief.", "Be brief.", "repeats an earlier prompt"),
        ("Be brief.", "", "is empty"),
        ("Be brief.", "Be very brief. " * 400, "overflow"),
    ],
    ids=["lost", "invented", "copied", "repeated", "empty", "long"],
)
def test_a_bad_rewrite_is_refused_before_it_costs_a_call(server, system, proposal, why):
    server.script = lambda request: f"<prompt>{proposal}</prompt>" if is_proposal(request) else "?"
    cases = [row | {"q": row["q"].replace("-case ", "").strip()} for row in rows(4, 2, 2)]
    cases[0]["expected"] = "별빛다람쥐"
    model = {"name": "ollama/small", "url": server.url, "params": {"num_ctx": 1000}}
    target = {"prompt": {"system": system, "user": "{{ q }}"}, "model": model}
    outcome = optimize_suite(prompt_suite(server, cases, target=target), budget=100)
    rewrites = [each for each in outcome.tried if each.kind == "rewrite"]
    assert rewrites
    assert all(why in each.rejected for each in rewrites)
    assert why in [request for request in server.requests if is_proposal(request)][1].user
    assert "no valid rewrite was tried" in outcome.notes[-1]
    assert "too small to prove" in outcome.notes[0]
    assert any(each.kind == "turns" and each.cases for each in outcome.tried)


def test_a_rewrite_keeps_the_templated_parts_and_the_variant_can_be_pasted(server):
    def script(request):
        if is_proposal(request):
            assert "equals: " in request.user
            return "<think>…</think><prompt>You serve {{slot_1}} and must be exact.</prompt>"
        return right(request) if request.system == f"You serve {request.user.split()[1]} and must be exact." else "?"

    server.script = script
    cases, system = [row | {"n": row["q"].split()[1]} for row in rows()], "You work for {{ n }} and may be vague."
    outcome = optimize_suite(prompt_suite(server, cases, system=system), budget=150, out="won")
    assert outcome.verdict == "improved"
    assert Path("won/system.txt").read_text() == "You serve {{slot_1}} and must be exact."
    assert "+" in Path("won/prompt.diff").read_text()
    prompt_suite(server, cases, system=system, **yaml.safe_load(Path("won/variant.yaml").read_text()))
    assert verify_adoption("suite.yaml", variant="optimized").exit_code == 0
    prompt_suite(server, cases, system=Path("won/system.txt").read_text().replace("slot_1", "n"))
    assert verify_adoption("suite.yaml").exit_code == 0


def test_failing_checks_become_a_contract(server):
    server.script = lambda r: '{"a": 1}' if "JSON only" in r.system else "Well, it is hard to say."
    checks = [{"json": {"required": ["a"]}}, {"word_count": {"max": 3}}, {"not_contains": "passes anyway"}]
    outcome = optimize_suite(prompt_suite(server, rows(), checks=checks), budget=150)
    assert outcome.variant.append_system == (
        "Answer with JSON only, with no code fence and no other text. Use these keys: a\nWrite at most 3 words."
    )


def test_an_agents_passing_trace_can_be_shown_as_text(server):
    def script(request):
        if is_proposal(request):
            return "<prompt>Finds a fruit or a vehicle.</prompt>"
        if not request.tool_results:
            return Answer(tool_calls=[("find", {"what": "it"})])
        return right(request) if "train-case" in request.user or "Tool call: find" in request.system else "?"

    server.script = script
    agent = f"""
        import json, urllib.request

        def answer(q):
            messages = [dict(role="user", content=q)]
            tools = [dict(type="function", function=dict(name="find", description="Finds."))]
            while True:
                body = json.dumps(dict(model="small", messages=messages, tools=tools)).encode()
                reply = json.load(urllib.request.urlopen("{server.url}/v1/chat/completions", body))
                said = reply["choices"][0]["message"]
                if not said.get("tool_calls"):
                    return said["content"]
                messages += [said, dict(role="tool", tool_call_id=said["tool_calls"][0]["id"], content="found")]
    """
    write(
        {
            "agent.py": agent,
            "suite.yaml": {"target": {"python": "agent.py:answer"}, "cases": rows(), "checks": ["equals"]},
        }
    )
    outcome = optimize_suite("suite.yaml", budget=200, prompts=["find"])
    assert 'Tool call: find({"what": "it"}) -> found' in outcome.variant.append_system
    assert not outcome.variant.examples


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budget": 0}, "from 1 up"),
        ({"budget": 50, "out": "."}, "not an empty folder"),
        ({"budget": 50, "proposer": "gpt"}, "names no provider"),
        ({"budget": 50, "prompts": ["absent"]}, "no prompt with `absent`"),
    ],
)
def test_bad_options(server, options, message):
    with pytest.raises(InputError, match=message):
        optimize_suite(prompt_suite(server, rows()), **options)
