import math
import sqlite3
import sys
import threading
import unicodedata
from pathlib import Path

import pytest
from commandline import evaltap
from echo_suites import app_suite, counts, echo_cases, prompt_suite, write_suite
from scripted_server import Answer

from evaltap import checks, evaluate, run_suite
from evaltap.core.errors import InputError


def echo(q):
    return q


def test_a_crashed_case_stays_in_the_denominator_and_is_not_checked():
    checked = []

    def app(q):
        if q == "q3":
            raise RuntimeError("down")
        return "wrong" if q == "q2" else q

    def same(answer, expected):
        checked.append(expected)
        return answer == expected

    results = evaluate(app, echo_cases(4), [same])
    assert (counts(results), results.pass_rate, results.exit_code) == ((2, 1, 1), 0.5, 1)
    assert checked == ["q0", "q1", "q2"]
    assert (results.summary.checks["same"].not_run, results.summary.checks["same"].pass_rate) == (1, 0.5)


def test_a_crashed_case_counts_against_its_own_second_check_of_a_kind():
    cases = [{"q": q, "checks": [{"contains": q}]} for q in ("a1", "a2")]
    source = "def app(q):\n    assert q == 'a1'\n    return q"
    results = run_suite(app_suite(source, cases, checks=[{"contains": "a"}], gate={"checks": {"contains_2": 1}}))
    assert {name: each.pass_rate for name, each in results.summary.checks.items()} == {
        "contains": 0.5,
        "contains_2": 0.5,
    }
    assert results.exit_code == 1


@pytest.mark.parametrize(
    "verdict",
    [lambda: None, lambda: math.nan, lambda: object(), dict, list, lambda: 1 / 0, lambda: sys.exit(0)],
)
def test_a_broken_check_is_an_error_that_no_gate_passes_over(verdict):
    def broken(answer):
        return verdict() if answer == "q0" else True

    results = evaluate(echo, echo_cases(2), [broken, checks.equals()], gate={"min_pass_rate": 0})
    assert (counts(results), results.exit_code) == ((1, 0, 1), 3)
    assert results.summary.checks["broken"].mean == 1
    assert results.summary.checks["equals"].passed == 2


@pytest.mark.parametrize("verdict", [{"skip": True}, "a label", 42])
def test_a_case_that_no_check_scored_is_no_pass(verdict):
    results = evaluate(echo, echo_cases(2), [lambda answer: verdict])
    assert (results.pass_rate, results.summary.unscored, results.exit_code) == (0, 2, 1)


def test_a_case_passes_only_if_all_its_checks_do():
    summary = evaluate(echo, echo_cases(4), [checks.equals(), checks.contains("0")]).summary
    assert (summary.pass_rate, summary.check_pass_rate) == (1 / 4, 5 / 8)


def test_repeats_and_groups_do_not_narrow_the_interval_as_new_cases_would():
    def interval(cases, **options):
        rows = [{"q": n % 2, "n": n, "expected": 0} | extra for n, extra in enumerate(cases)]
        return evaluate(echo, rows, [checks.equals()], **options).interval

    ten = interval([{}] * 10)
    assert interval([{}] * 10, num_repetitions=5) == pytest.approx(ten)
    assert interval([{"group": f"g{n % 10}"} for n in range(50)]) == pytest.approx(ten)
    low, high = interval([{}] * 50)
    assert ten[0] < low < 0.5 < high < ten[1]


def test_with_no_gate_every_case_must_pass():
    source = "def app(q):\n    return q.replace('9', '')"
    assert run_suite(app_suite(source, 9)).exit_code == 0
    assert run_suite(app_suite(source, 10)).exit_code == 1
    assert run_suite(app_suite(source, 10, gate={"min_pass_rate": 0.9})).exit_code == 0


def test_a_new_run_calls_the_model_and_a_replay_says_so(server):
    suite = prompt_suite(server, repeats=2)
    modes = [{}, {}, {"replay": True}, {"offline": True}]
    calls = [run_suite(suite, **mode).summary.calls for mode in modes]
    assert [(each.live, each.replayed) for each in calls] == [(6, 0), (6, 0), (0, 6), (0, 6)]
    assert len(server.requests) == 12


@pytest.mark.parametrize("variant", [{"system": "Echo."}, {"replace": [{"old": "absent", "new": "x"}]}])
def test_a_variant_that_changes_no_request_is_refused_before_any_call(server, variant):
    with pytest.raises(InputError, match="The variant"):
        run_suite(prompt_suite(server, variants={"idle": variant}), variant="idle")
    assert server.requests == []


@pytest.mark.parametrize("option", [{"offline": True}, {"high_stakes": ["pay"]}, {"variant": {"system": "x"}}])
def test_a_returned_transcript_does_not_stand_in_for_a_tap_that_saw_nothing(option):
    def app(q):
        return [{"role": "assistant", "content": q}]

    assert evaluate(app, echo_cases(1), [checks.equals(), checks.max_tool_calls(1)]).exit_code == 0
    with pytest.raises(InputError, match="saw no model call"):
        evaluate(app, echo_cases(1), [checks.equals()], **option)


def test_a_blocking_app_runs_case_by_case_on_the_thread_that_opened_its_database():
    source = """
        import sqlite3
        database = sqlite3.connect(":memory:")
        def app(q):
            return database.execute("SELECT ?", (q,)).fetchone()[0]
    """
    assert counts(run_suite(app_suite(source, 5))) == (5, 0, 0)
    [failure] = run_suite("suite.yaml", concurrency=2).summary.failures
    assert sqlite3.ProgrammingError.__name__ in failure.reason


def test_concurrency_runs_a_blocking_app_on_that_many_threads():
    together = threading.Barrier(4)

    def app(q):
        together.wait(30)
        return q

    assert counts(evaluate(app, echo_cases(8), [checks.equals()], max_concurrency=4)) == (8, 0, 0)


@pytest.mark.parametrize("status", [400, 401])
def test_keys_reach_no_file_and_no_output(server, status):
    key, url_key = "hunter2-Zq81xPlm4Tn7Vb0c", "in-the-url-77Hd02kKq"
    echoed = f"bad key {key} for ?key={url_key}"
    server.script = lambda request: Answer(echoed, status=status if request.user == "q1" else 200)
    prompt_suite(server, model={"url": f"{server.url}/v1?key={url_key}", "key_env": "MY_PASS_FOR_LLM"})
    commands = [["run"], ["show", "latest", "--json"], ["report", "latest"], ["export", "latest", "--calls"]]
    commands.append(["export", "latest", "--format", "recording"])
    printed = [
        evaltap(*command, env={"MY_PASS_FOR_LLM": key}).text for command in commands[: 5 if status == 400 else 1]
    ]
    assert server.requests[0].headers["authorization"] == f"Bearer {key}"
    assert all("bad key" in text for text in printed)
    everything = "".join(printed).encode() + b"".join(path.read_bytes() for path in Path(".evaltap").glob("store.db*"))
    assert key.encode() not in everything
    assert url_key.encode() not in everything


def test_case_text_is_never_a_template(server):
    text = "{{ 7 * 7 }} {% raw %} $(id)"
    assert run_suite(prompt_suite(server, [{"q": text, "expected": text}])).exit_code == 0
    assert server.requests[0].user == text


def test_korean_japanese_and_chinese_are_scored_in_any_unicode_form():
    pairs = [("부산입니다", "부산"), ("答えはガラスです", "ガラス"), ("首都是北京。", "北京"), ("대구입니다", "부산")]
    cases = [{"n": n, "out": unicodedata.normalize("NFD", out), "expected": e} for n, (out, e) in enumerate(pairs)]
    results = run_suite(write_suite({"recorded": "out"}, cases, checks=["contains"]))
    assert [row["status"] for row in results.rows()] == ["passed", "passed", "passed", "failed"]


def test_reasoning_is_kept_but_not_graded():
    outputs = ["<think>부산인가?</think>대구", "<think>부산"]
    results = evaluate(echo, [{"q": q, "expected": "부산"} for q in outputs], [checks.contains()])
    rows = list(results.rows())
    assert [(row["output"], row["status"]) for row in rows] == [(output, "failed") for output in outputs]
    assert "incomplete" in rows[1]["scores"]["contains"]["reason"]
