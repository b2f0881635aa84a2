import pytest
from commandline import evaltap
from learning_models import learns_from_turns, rows
from scripted_server import Answer
from suites import prompt_suite

from evaltap import InputError, optimize_suite
from evaltap.tap import budget
from evaltap.tap.budget import Amounts, Budget


def priced_suite(server, **model):
    model = {"name": "openai/small", "url": server.url, **model}
    return prompt_suite(server, rows(20, 30, 30), target={"prompt": {"user": "{{ q }}"}, "model": model}, concurrency=1)


def tokens(request):
    return len(request.raw) // 4


@pytest.mark.parametrize("dollars", [0.002, 0.01, 0.03, 1])
def test_a_sum_of_money_is_not_exceeded(server, dollars):
    server.script = learns_from_turns
    model = {"name": "openai/small", "url": server.url, "price": {"input": 1, "output": 0}}
    outcome = optimize_suite(priced_suite(server, **model), dollars=dollars)
    assert outcome.dollars == pytest.approx(sum(map(tokens, server.requests)) / 1e6)
    assert outcome.dollars <= dollars
    assert outcome.concluded
    assert outcome.verdict == "improved" or dollars < 0.01


def test_money_cannot_limit_a_model_of_unknown_price(server):
    done = evaltap("optimize", priced_suite(server), "--dollars", 5)
    assert (done.code, len(server.requests), "price" in done.stderr) == (2, 1, True), done


def test_no_call_starts_after_the_time_limit_and_the_final_test_still_fits(server, monkeypatch):
    class ServersClock:
        monotonic = staticmethod(lambda: 2.0 * len(server.requests))

    monkeypatch.setattr(budget, "time", ServersClock)
    server.script = learns_from_turns
    outcome = optimize_suite(priced_suite(server), minutes=4)
    assert (outcome.verdict, outcome.budget) == ("improved", {"seconds": 240})
    assert outcome.seconds == 2 * len(server.requests) <= 240
    assert "The budget covers" in outcome.notes[0]


def test_calls_in_flight_are_taken_to_cost_as_much_as_the_dearest():
    ledger = []
    purse = Budget(Amounts(dollars=10), [], ledger.append)
    assert purse.take("app")
    purse.pay(3)
    assert [purse.take("app") for _ in range(3)] == [True, True, False]
    resumed = Budget(Amounts(), ledger, ledger.append).spent
    assert (resumed.calls, resumed.dollars) == (3, 3)


@pytest.mark.parametrize("limits", [{}, {"minutes": 0}, {"dollars": float("nan")}, {"minutes": "5"}])
def test_bad_limits(server, limits):
    with pytest.raises(InputError, match=r"limit|above 0"):
        optimize_suite(prompt_suite(server, rows()), **limits)


def test_the_first_calls_go_one_at_a_time_until_a_price_is_known(server):
    server.script = lambda _: Answer("?", input_tokens=100_000, delay=0.05)
    model = {"name": "openai/small", "url": server.url, "price": {"input": 1, "output": 0}}
    suite = prompt_suite(server, rows(12), target={"prompt": {"user": "{{ q }}"}, "model": model}, concurrency=8)
    assert optimize_suite(suite, dollars=0.25).dollars == pytest.approx(0.2)
