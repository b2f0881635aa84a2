import asyncio
import time

import pytest
import requests
from genai_prices import Usage, calc_price
from hypothesis import given
from hypothesis import strategies as st

from evaltap import evaluate
from evaltap.core.trace import Reply
from evaltap.tap.prices import Price, Pricer

LOCAL = "http://127.0.0.1:1"


@pytest.mark.parametrize(
    ("provider", "model"), [("openai", "gpt-4o-mini"), ("anthropic", "claude-sonnet-4-5"), ("google", "gemini-2.5-pro")]
)
@given(st.one_of(st.integers(0, 9_000), st.integers(0, 900_000)), *[st.integers(0, 9_000)] * 3)
def test_agrees_with_the_price_list_in_every_tier(provider, model, fresh, received, cached, written):
    sent = fresh + cached + written
    usage = Usage(input_tokens=sent, output_tokens=received, cache_read_tokens=cached, cache_write_tokens=written)
    reply = Reply(input_tokens=sent, output_tokens=received, cached_tokens=cached, cache_write_tokens=written)
    listed = calc_price(usage, model, provider_id=provider).total_price
    assert Pricer(provider, LOCAL, model).cost(reply) == pytest.approx(float(listed))


def test_an_unknown_price_or_usage_is_not_free():
    used = Reply(input_tokens=1_000_000, output_tokens=500_000)
    assert Pricer("openai", LOCAL, "my-own-model").cost(used) is None
    assert Pricer("openai", LOCAL, "gpt-4o-mini").cost(Reply()) is None
    assert Pricer("ollama", LOCAL, "small", Price(1, 4)).cost(used) == pytest.approx(3)


def test_no_case_in_flight_is_charged_for_loading_the_lists(server, monkeypatch):
    def slowly(*_):
        time.sleep(0.8)

    async def app(n):
        if n:
            await asyncio.sleep(0.01)
            return True
        await asyncio.sleep(0)
        body = {"model": "m", "messages": [{"role": "user", "content": "hello"}]}
        return requests.post(f"{server.url}/v1/chat/completions", json=body).ok

    monkeypatch.setattr("evaltap.tap.prices._look_up", slowly)
    results = evaluate(app, [{"n": n} for n in (2, 1, 0)], [lambda answer: answer], max_concurrency=3, timeout=0.6)
    assert [row["error"] for row in results.rows()] == [None] * 3
