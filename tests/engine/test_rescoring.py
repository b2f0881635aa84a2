from pathlib import Path

import pytest
from commandline import write
from echo_suites import app_suite, counts, prompt_suite, write_suite
from scripted_server import Answer

from evaltap import get_run, run_suite, score_run
from evaltap.core.errors import InputError, Unavailable

ECHO = "def app(q):\n    return q"


def test_it_makes_a_new_run_with_the_present_checks_and_never_loads_the_app():
    first = run_suite(app_suite(ECHO))
    app_suite("raise SystemExit('loaded')", checks=[{"contains": "1"}])
    second = score_run(first.id)
    assert (counts(second), second.run.traces_from) == ((1, 2, 0), first.id)
    assert [row["output"] for row in score_run(second.id).rows()] == ["q0", "q1", "q2"]
    assert counts(get_run(first.id)) == (3, 0, 0)


def test_an_edited_expectation_counts_but_an_edited_input_is_not_put_on_an_old_output():
    run_suite(app_suite(ECHO, [{"q": "a", "expected": "typo"}, {"id": "x", "q": "b", "expected": "wrong"}]))
    write({"cases.jsonl": [{"id": "x", "q": "new", "expected": "b"}, {"q": "a", "expected": "a"}]})
    assert [row["status"] for row in score_run().rows()] == ["passed", "failed"]


def test_evidence_is_collected_again_unless_it_is_kept():
    source = """
        def facts(answer):
            return {"stock": open("stock").read()}
        def in_stock(evidence):
            return evidence["stock"] == "yes"
    """
    write({"mine.py": source, "stock": "yes"})
    first = run_suite(app_suite(ECHO, evidence="mine.py:facts", checks=[{"python": "mine.py:in_stock"}]))
    write({"stock": "no"})
    assert counts(score_run(first.id)) == (0, 3, 0)
    Path("stock").unlink()
    kept = score_run(score_run(first.id, keep_evidence=True).id, keep_evidence=True)
    assert [row["evidence"] for row in kept.rows()] == [{"stock": "yes"}] * 3
    assert kept.exit_code == 0
    failed = score_run(first.id)
    assert [failed.exit_code, score_run(failed.id, keep_evidence=True).exit_code] == [3, 3]


def test_there_must_be_evidence_to_keep():
    run_suite(app_suite(ECHO))
    with pytest.raises(InputError, match="no evidence to keep"):
        score_run(keep_evidence=True)


def test_a_partial_run_stays_partial(server):
    server.script = lambda request: Answer(request.user, status=401 if request.user == "q2" else 200)
    with pytest.raises(Unavailable):
        run_suite(prompt_suite(server, gate={"min_pass_rate": 0.5}))
    again = score_run()
    assert (counts(again), again.summary.unfinished, again.exit_code) == ((2, 0, 1), 1, 3)


def test_a_crash_stays_a_crash():
    run_suite(app_suite("def app(q):\n    raise ValueError(q)"))
    app_suite(ECHO, checks=[{"not_contains": "x"}])
    assert score_run().summary.app_errors == 3


def test_one_answer_reached_by_two_paths_gets_two_scores():
    call = {"id": "1", "type": "function", "function": {"name": "check_competitor", "arguments": "{}"}}
    used = [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "1", "content": "ok"}]
    passed = []
    for steps in ([], used):
        cases = [{"q": "?", "out": [*steps, {"role": "assistant", "content": "완료"}]}]
        run_suite(write_suite({"recorded": "out"}, cases, checks=[{"forbidden_tools": ["check_competitor"]}]))
        passed.append(score_run().summary.passed)
    assert passed == [1, 0]


def test_a_reply_belongs_to_its_request_and_not_to_its_position(server):
    run_suite(prompt_suite(server, [{"id": "0", "q": "사과", "expected": "사과"}]))
    results = run_suite(prompt_suite(server, [{"id": "0", "q": "기차", "expected": "사과"}]), replay=True)
    assert (results.pass_rate, server.requests[-1].user) == (0, "기차")
