"""Apps and servers that could make a search claim too much, or deliver what it did not score."""

from commandline import write
from learning_models import has_turns, is_proposal, learns_from_turns, right, rows
from scripted_server import Answer
from suites import prompt_suite

from evaltap import optimize_suite

CLIENT = """
    import json, urllib.request

    def chat(messages):
        body = json.dumps(dict(model="small", messages=messages)).encode()
        return json.load(urllib.request.urlopen("URL/v1/chat/completions", body))["choices"][0]["message"]["content"]

    def ask(system, user):
        return chat([dict(role="system", content=system), dict(role="user", content=user)])
"""


def app(server, source, cases, **keys):
    suite = {"target": {"python": "app.py:answer"}, "cases": cases, "checks": ["equals"], **keys}
    write({"app.py": CLIENT.replace("URL", server.url) + source, "suite.yaml": suite})
    return "suite.yaml"


def likes_the_rewrite(request):
    if is_proposal(request):
        return "<prompt>Be the best sorter there is.</prompt>"
    return right(request) if "best sorter" in request.system else "?"


def test_an_outage_while_the_starting_prompt_is_tested_is_no_gain(server):
    def script(request):
        if "test-case" not in request.user:
            return learns_from_turns(request)
        is_down = not has_turns(request) and int(request.user.split()[-1]) % 5 < 2
        return Answer("busy", status=503) if is_down else right(request)

    server.script = script
    outcome = optimize_suite(app(server, "\n    def answer(q): return ask('Sort.', q)", rows(8, 8, 20)), budget=150)
    assert (outcome.verdict, outcome.before, outcome.after) == ("no proven gain", 1, 1)
    assert "Left out 8 test cases" in outcome.notes[-1]


def test_a_guard_too_small_for_significance_still_guards(server):
    server.script = lambda r: ("fine", "broken")[has_turns(r)] if "other" in r.user else learns_from_turns(r)
    guard = prompt_suite(server, [{"q": f"other {n}", "expected": "fine"} for n in range(5)], name="other")
    outcome = optimize_suite(prompt_suite(server, rows()), budget=200, guards=[guard])
    assert (outcome.verdict, outcome.after, outcome.guards["other"].after) == ("no proven gain", 1, 0)


def test_reused_replies_do_not_starve_the_final_test(server):
    server.script = lambda r: "" if is_proposal(r) else right(r) if "exactly one" in r.system + r.user else "?"
    source = """
    def answer(q):
        for n in range(9):
            ask("Step: prepare the message.", f"{n} {q}")
        return ask("Sort the message.", q)
    """
    outcome = optimize_suite(app(server, source, rows(4, 10, 60)), budget=500)
    assert (outcome.concluded, outcome.before) == (True, 0)


def test_a_rewrite_that_would_change_another_agent_is_refused(server):
    server.script = likes_the_rewrite
    source = """
    def answer(q):
        ask("Sort the message. First take careful notes on it.", q)
        return ask("Sort the message.", q)
    """
    outcome = optimize_suite(app(server, source, rows()), budget=300)
    assert outcome.verdict == "no proven gain"
    assert any("in another prompt too" in (each.rejected or "") for each in outcome.tried)


def test_a_rewrite_of_a_prompt_that_no_test_case_sends_is_no_gain(server):
    server.script = likes_the_rewrite
    source = "\n    def answer(q): return ask('Another route.' if 'test' in q else 'Sort the message.', q)"
    outcome = optimize_suite(app(server, source, rows()), budget=200)
    assert (outcome.verdict, "which no request holds" in outcome.reason) == ("no proven gain", True)


def test_a_conversation_gets_no_contract_in_the_users_message(server):
    server.script = lambda _: "?"
    source = "\n    def answer(messages): return chat([dict(role='system', content='Sort.'), *messages])"
    cases = [{"turns": ["hello", row.pop("q")], **row} for row in rows()]
    outcome = optimize_suite(app(server, source, cases, conversation={}), budget=400)
    assert {each.description.endswith("system prompt") for each in outcome.tried if each.kind == "contract"} == {True}
