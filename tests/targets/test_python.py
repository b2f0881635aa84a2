import os

import pytest

from evaltap import InputError, evaluate


def typed(count: int, exact: bool, code: str):
    return [count, exact, code]


def whole(input: dict):
    return input


@pytest.mark.parametrize(
    ("app", "inputs", "output"),
    [
        (lambda b, a: [a, b], {"a": 1, "b": 2, "unused": 3}, [1, 2]),
        (lambda a, b=5: [a, b], {"a": 1}, [1, 5]),
        (lambda **named: named, {"a": 1}, {"a": 1}),
        (lambda row: row, {"a": 1}, {"a": 1}),
        (lambda row, retries=2: row, {"a": 1}, {"a": 1}),
        (typed, {"count": "3", "exact": "FALSE", "code": "007"}, [3, False, "007"]),
        (whole, {"input": "text"}, {"input": "text"}),
        (whole, {"input": {"a": 1}}, {"a": 1}),
    ],
)
def test_how_inputs_reach_the_app(app, inputs, output):
    assert [row["output"] for row in evaluate(app, [inputs]).rows()] == [output]


def asks(question: str):
    return question


@pytest.mark.parametrize(
    ("app", "inputs", "message"),
    [
        (asks, {"query": "?"}, "takes `question`, which the case does not have"),
        (lambda a=1, b=2, **named: a, {"a": 1, "expeced": 1}, "looks like `expected`"),
        (typed, {"count": "many", "exact": "true", "code": "1"}, "takes int"),
        (3, {"a": 1}, "cannot be called"),
    ],
)
def test_inputs_that_do_not_fit(app, inputs, message):
    with pytest.raises(InputError, match=message):
        evaluate(app, [inputs])


@pytest.mark.parametrize("is_async", [False, True])
def test_a_key_that_the_app_loads_when_it_is_called_is_masked(monkeypatch, is_async):
    def app(q):
        monkeypatch.setenv("SEARCH_API_KEY", "sk-" + "Zq81" * 6)
        raise ValueError(f"Bad key {os.environ['SEARCH_API_KEY']}")

    async def async_app(q):
        app(q)

    [row] = evaluate(async_app if is_async else app, [{"q": "a"}]).rows()
    assert row["error"].startswith("ValueError: Bad key [redacted:")
