import signal
from collections import Counter

import pytest
from commandline import evaltap, finish, start, write
from echo_suites import app_suite, counts, echo_cases, logged, prompt_suite, wait_until

from evaltap import checks, evaluate, get_run, run_suite
from evaltap.core.errors import Interrupted
from evaltap.store.executions import Executions

APPS = """
    import asyncio, os, signal, sys, time

    def is_held(q):
        with open("log", "a") as log:
            log.write(q + "\\n")
        return q >= "q2" and not os.path.exists("go")

    def blocking(q):
        time.sleep(600 * is_held(q))
        return q

    async def awaiting(q):
        await asyncio.sleep(600 * is_held(q))
        return q

    def swallowing(q):
        try:
            return blocking(q)
        except BaseException:
            return "sorry"

    def stubborn(q):
        held = is_held(q)
        while held:
            try:
                time.sleep(600)
            except BaseException:
                pass
        return q

    def graceful(q):
        return blocking(q)
"""


@pytest.mark.parametrize(
    ("app", "concurrency", "number"),
    [
        ("blocking", 1, signal.SIGINT),
        ("blocking", 1, signal.SIGTERM),
        ("blocking", 2, signal.SIGINT),
        ("blocking", 2, signal.SIGTERM),
        ("awaiting", 2, signal.SIGINT),
        ("awaiting", 2, signal.SIGTERM),
        ("swallowing", 1, signal.SIGINT),
        ("stubborn", 1, signal.SIGINT),
        ("graceful", 1, signal.SIGTERM),
    ],
)
def test_a_signal_stops_the_run_and_resume_does_only_the_rest(app, concurrency, number):
    own_handler = "signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))" if app == "graceful" else ""
    app_suite(f"{APPS}\n    app = {app}\n    {own_handler}", 5, concurrency=concurrency)
    running = start("run", "--json")
    wait_until(lambda: len(logged()) == 2 + concurrency)
    running.send_signal(number)
    stopped = finish(running)
    assert (stopped.code, stopped.json["passed"], stopped.json["failed"]) == (3, 2, 0), stopped
    assert "--resume" in stopped.stderr
    assert "Traceback" not in stopped.stderr

    write({"go": "", "log": "", "cases.jsonl": echo_cases(5)[::-1]})
    before = signal.getsignal(signal.SIGTERM)
    resumed = run_suite("suite.yaml", resume=True)
    signal.signal(signal.SIGTERM, before)
    assert (resumed.id, counts(resumed), resumed.exit_code) == (stopped.json["run"], (5, 0, 0), 0)
    assert sorted(logged()) == ["q2", "q3", "q4"]


def test_after_a_kill_among_2000_calls_only_those_in_flight_are_repeated(server):
    def answer(request):
        if len(server.requests) >= 1000:
            running.kill()
        return request.user

    prompt_suite(server, 2000, concurrency=64)
    server.script = answer
    running = start("run")
    assert finish(running).code == -signal.SIGKILL
    killed = get_run()
    assert (killed.run.status, killed.exit_code) == ("partial", 3)
    saved = {row["inputs"]["q"] for row in killed.rows()}

    resumed = evaltap("run", "--resume", "--json")
    assert (resumed.code, resumed.json["run"], resumed.json["passed"]) == (0, killed.id, 2000)
    asked = Counter(request.user for request in server.requests)
    assert len(asked) == 2000
    assert asked.total() <= 2000 + 64
    assert {asked[question] for question in saved} == {1}


@pytest.mark.parametrize("stage", ["import", "app", "evidence", "check"])
def test_a_kill_at_any_stage_loses_no_finished_call(stage):
    source = """
        import os, time
        def reach(stage, q):
            if os.environ.get("DIE_AT") == stage and q == "q2":
                os.kill(os.getpid(), 9)
        reach("import", "q2")
        def app(q):
            reach("app", q)
            time.sleep(0.002)
            with open("log", "a") as log:
                log.write(q + "\\n")
            return q
        def facts(answer):
            reach("evidence", answer)
            return answer
        def check(evidence, expected):
            reach("check", evidence)
            return evidence == expected
    """
    app_suite(source, 5, evidence="app.py:facts", checks=[{"python": "app.py:check"}])
    assert evaltap("run", env={"DIE_AT": stage}).code == -signal.SIGKILL
    assert counts(run_suite("suite.yaml", resume=True)) == (5, 0, 0)
    assert logged() == ["q0", "q1", "q2", "q3", "q4"]


@pytest.mark.parametrize("step", ["put_trace", "put_result"])
def test_ctrl_c_between_stages_loses_nothing(monkeypatch, step):
    called, put = [], getattr(Executions, step)

    def app(q):
        called.append(q)
        return q

    def put_interrupted(self, position, *rest):
        if position == 1:
            signal.raise_signal(signal.SIGINT)
        return put(self, position, *rest)

    with monkeypatch.context() as patch, pytest.raises(Interrupted):
        patch.setattr(Executions, step, put_interrupted)
        evaluate(app, echo_cases(4), [checks.equals()])
    assert called == ["q0", "q1"]
    assert [row["id"] for row in get_run().rows()] == ["c0", "c1"]


def test_ctrl_c_does_not_wait_for_a_backlog_of_slow_checks(monkeypatch):
    monkeypatch.setattr("evaltap.engine.pipeline._PARTING_SECONDS", 0.1)
    source = """
        import asyncio, os, signal, time
        async def app(q):
            with open("log", "a") as log:
                log.write(q + "\\n")
            while q == "q0" and not os.path.exists("go"):
                await asyncio.sleep(0.01)
            if q == "q5" and not os.path.exists("go"):
                signal.raise_signal(signal.SIGINT)
            return q
        def slow(answer):
            time.sleep(0 if os.path.exists("go") else 600)
            return True
    """
    with pytest.raises(Interrupted):
        run_suite(app_suite(source, 6, concurrency=2, checks=[{"python": "app.py:slow"}]))
    assert get_run().summary.check_errors == 0
    write({"go": "", "log": ""})
    assert counts(run_suite("suite.yaml", resume=True)) == (6, 0, 0)
    assert sorted(logged()) == ["q0", "q5"]


def test_an_app_can_still_terminate_the_workers_that_it_forks():
    source = """
        import multiprocessing, time
        def app(q):
            context = multiprocessing.get_context("fork")
            ready = context.Event()
            worker = context.Process(target=lambda: (ready.set(), time.sleep(600)))
            worker.start()
            ready.wait()
            worker.terminate()
            worker.join()
            return worker.exitcode
    """
    app_suite(source, [{"q": "", "expected": -signal.SIGTERM}])
    assert evaltap("run").code == 0
