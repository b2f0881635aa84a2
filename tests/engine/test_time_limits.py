import asyncio
import socket
import threading
import time
from contextlib import suppress

import pytest
from commandline import evaltap, write
from echo_suites import app_suite, chat, counts, echo_cases, prompt_suite
from scripted_server import Answer

from evaltap import checks, evaluate, run_suite

LIMIT = 0.2


def spin():
    while True:
        pass


def read_socket():
    near, far = socket.socketpair()
    with near, far:
        near.recv(1)


def retry_for_ever():
    while True:
        try:  # noqa: SIM105
            time.sleep(600)
        except BaseException:  # noqa: BLE001
            pass


def swallow_and_answer():
    with suppress(BaseException):
        time.sleep(600)


def statuses(results):
    return [row["error"][:9] if row["error"] else row["status"] for row in results.rows()]


@pytest.mark.parametrize("hang", [lambda: time.sleep(600), spin, read_socket, retry_for_ever, swallow_and_answer])
@pytest.mark.parametrize("kind", ["blocking", "async"])
def test_a_hang_is_one_timed_out_case(kind, hang):
    def blocking(q):
        if q == "q1":
            hang()
        return q

    async def stalling(q):
        await asyncio.sleep(0.01 if q == "q1" else 0.03)
        return blocking(q)

    app, concurrency = (blocking, 1) if kind == "blocking" else (stalling, 3)
    results = evaluate(app, echo_cases(3), [checks.equals()], timeout=LIMIT, max_concurrency=concurrency)
    assert statuses(results) == ["passed", "Timed out", "passed"]


def test_a_thread_that_spins_past_its_limit_is_ended():
    ended = threading.Event()

    def app(q):
        try:
            return spin() if q == "q0" else q
        finally:
            if q == "q0":
                ended.set()

    results = evaluate(app, echo_cases(1), [checks.equals()], timeout=LIMIT, max_concurrency=2)
    assert statuses(results) == ["Timed out"]
    assert ended.wait(30)


def test_a_task_that_blocks_while_it_is_cancelled_does_not_stop_the_rest():
    async def app(q):
        if q == "q0":
            try:
                await asyncio.sleep(600)
            finally:
                time.sleep(600)
        await asyncio.sleep(0.01)
        return q

    assert statuses(evaluate(app, echo_cases(2), [checks.equals()], timeout=LIMIT)) == ["Timed out", "passed"]


def test_an_app_that_swallows_its_time_limit_may_call_no_model(server):
    def app(q):
        swallow_and_answer()
        return chat(server.url, q)

    assert statuses(evaluate(app, echo_cases(1), [checks.equals()], timeout=LIMIT)) == ["Timed out"]
    assert server.requests == []


HANGS = """
    import asyncio, time
    from concurrent.futures import ThreadPoolExecutor

    def own_pool(q):
        with ThreadPoolExecutor() as pool:
            return pool.submit(time.sleep, 600).result()

    async def to_thread(q):
        await asyncio.to_thread(time.sleep, 600)

    def check(answer):
        return own_pool(answer)

    def echo(q):
        return q
"""


@pytest.mark.parametrize(
    ("app", "keys", "code"),
    [
        ("own_pool", {}, 1),
        ("own_pool", {"concurrency": 2}, 1),
        ("to_thread", {}, 1),
        ("echo", {"checks": [{"python": "app.py:check"}]}, 3),
    ],
)
def test_threads_left_hanging_do_not_hold_up_the_exit(app, keys, code):
    app_suite(f"{HANGS}\n    app = {app}", 1, timeout=LIMIT, **keys)
    done = evaltap("run", "--json")
    assert (done.code, done.json["errors"]) == (code, 1), done


def test_a_hung_thread_does_not_freeze_a_run_under_coverage_or_a_debugger():
    app_suite("import sys, time\nsys.settrace(lambda *_: None)\napp = lambda q: time.sleep(600)", 1, timeout=LIMIT)
    assert evaltap("run", "--concurrency", 2).code == 1


def sleeps(answer):
    time.sleep(600)


def passes_too_late(answer):
    swallow_and_answer()
    return True


async def awaits(answer):
    await asyncio.sleep(600)


async def stalls(answer):
    time.sleep(600)


@pytest.mark.parametrize(
    ("check", "concurrency"), [(sleeps, 1), (passes_too_late, 1), (awaits, 1), (stalls, 1), (sleeps, 2), (stalls, 2)]
)
def test_a_hung_check_is_an_error_and_the_one_before_keeps_its_score(check, concurrency):
    def fine(answer):
        return True

    results = evaluate(lambda q: q, echo_cases(1), [fine, check], timeout=LIMIT, max_concurrency=concurrency)
    [row] = results.rows()
    assert [(score["status"], score["reason"]) for score in row["scores"].values()] == [
        ("passed", ""),
        ("error", "took longer than 0.2 s"),
    ]
    assert results.exit_code == 3


@pytest.mark.parametrize("collect", [passes_too_late, awaits])
def test_hung_evidence_is_an_error_and_no_check_runs(collect):
    results = evaluate(lambda q: q, echo_cases(1), [checks.equals()], evidence=collect, timeout=LIMIT)
    named = results.summary.checks
    assert (named["evidence"].errors, named["equals"].not_run, results.exit_code) == (1, 1, 3)


def test_waiting_for_a_turn_does_not_count():
    async def app(q):
        await asyncio.sleep(0.05)
        return q

    assert counts(evaluate(app, echo_cases(24), [checks.equals()], timeout=0.5, max_concurrency=2)) == (24, 0, 0)


def test_a_model_that_hangs_once_costs_one_case(server):
    server.script = lambda request: Answer(request.user, delay=600 if request.user == "q6" else 0)
    results = run_suite(prompt_suite(server, 20, timeout=0.5))
    assert (counts(results), len(server.requests)) == ((19, 0, 1), 20)
    assert results.summary.flags == {"timed out": 1}


def test_a_check_that_exits_cannot_end_the_command_with_success():
    write({"mine.py": "import sys\ndef leave(answer):\n    sys.exit(0)"})
    app_suite("def app(q):\n    return q", checks=[{"python": "mine.py:leave"}])
    done = evaltap("run", "--json")
    assert (done.code, done.json["errors"]) == (3, 3)
