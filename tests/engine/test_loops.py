import asyncio
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import aiohttp
import pytest
from echo_suites import counts, echo_cases, prompt_suite

from evaltap import aevaluate, checks, evaluate, get_run, run_suite

EQUALS = [checks.equals()]


async def echo_later(q):
    await asyncio.sleep(0)
    return q


def handlers():
    return [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGURG)]


@pytest.mark.parametrize("concurrency", [1, 3])
def test_blocking_apps_and_checks_may_run_loops_of_their_own(concurrency):
    def app(q):
        return asyncio.run(echo_later(q))

    def check(answer, expected):
        return asyncio.run(echo_later(answer)) == expected

    for target in (app, echo_later):
        assert counts(evaluate(target, echo_cases(4), [check], max_concurrency=concurrency)) == (4, 0, 0)


def test_it_works_inside_a_running_loop_as_in_a_notebook(server):
    async def cell():
        return [
            evaluate(lambda q: q, echo_cases(3), EQUALS),
            evaluate(lambda q: q, echo_cases(3), EQUALS, max_concurrency=2),
            evaluate(echo_later, echo_cases(3), EQUALS),
            await aevaluate(echo_later, echo_cases(3), EQUALS),
            run_suite(prompt_suite(server)),
        ]

    assert list(map(counts, asyncio.run(cell()))) == [(3, 0, 0)] * 5


def test_two_evaluations_share_one_async_client(server):
    clients = []

    async def app(q):
        if not clients:
            clients.append(aiohttp.ClientSession())
        async with clients[0].get(f"{server.url}/api/tags") as response:
            await response.read()
        return q

    async def close(q):
        await clients[0].close()

    both = [counts(evaluate(app, echo_cases(3), EQUALS, max_concurrency=2)) for _ in range(2)]
    evaluate(close, echo_cases(1), EQUALS)
    assert both == [(3, 0, 0)] * 2


def test_overlapping_runs_keep_their_time_limits_and_leave_the_signals_as_they_were():
    before = handlers()

    async def main():
        first = asyncio.create_task(aevaluate(echo_later, echo_cases(1), EQUALS))

        async def stall(q):
            await first
            time.sleep(600)

        await asyncio.sleep(0)
        return await aevaluate(stall, echo_cases(1), EQUALS, timeout=0.3)

    assert asyncio.run(main()).summary.flags == {"timed out": 1}
    assert handlers() == before


def test_it_works_off_the_main_thread():
    def app(q):
        while q == "q0":
            time.sleep(0.01)
        return q

    with ThreadPoolExecutor(1) as thread:
        assert counts(thread.submit(evaluate, app, echo_cases(2), EQUALS, timeout=0.2).result()) == (1, 0, 1)


def test_cancelling_aevaluate_keeps_what_had_finished():
    async def main():
        async def app(q):
            if q == "q2":
                running.cancel()
                await asyncio.sleep(600)
            return q

        running = asyncio.create_task(aevaluate(app, echo_cases(5), EQUALS))
        await running

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(main())
    assert (get_run().summary.passed, get_run().exit_code) == (2, 3)


@pytest.mark.parametrize("mishap", ["exit", "exit in a task", "cancel", "stop the loop"])
def test_what_one_async_case_does_to_its_loop_costs_no_other(mishap):
    async def leave():
        sys.exit(0)

    async def app(q):
        if q != "q1":
            return await echo_later(q)
        if mishap == "stop the loop":
            asyncio.get_running_loop().stop()
            raise RuntimeError
        if mishap == "cancel":
            raise asyncio.CancelledError
        return await (leave() if mishap == "exit" else asyncio.create_task(leave()))

    assert counts(evaluate(app, echo_cases(4), EQUALS, max_concurrency=2)) == (3, 0, 1)


def test_an_output_that_makes_up_attributes_is_not_awaited():
    class Record(dict):
        __getattr__ = dict.get

    assert counts(evaluate(lambda q: Record(output=q), echo_cases(1), EQUALS)) == (1, 0, 0)
