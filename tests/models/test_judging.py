"""How a judge's failures are explained. The messages about length are from LiteLLM's exception mapping."""

import pytest
from scripted_server import Answer

from evaltap import evaluate
from evaltap.checks import judge


def reason_given(server, answer):
    server.script = lambda _: answer
    check = judge("It is polite.", model={"name": "openai/judge", "url": server.url, "retries": 0})
    [row] = evaluate(lambda q: "Hello", [{"q": 1}], [check]).rows()
    assert row["status"] == "error"
    return str(row)


@pytest.mark.parametrize(
    ("status", "message", "is_too_long"),
    [
        (400, "The input token count exceeds the maximum number of tokens allowed", True),
        (400, "input length and `max_tokens` exceed context limit", True),
        (400, "Input tokens exceed the configured limit", True),
        (429, "Too many tokens, please wait before trying again.", False),
    ],
)
def test_a_text_that_is_too_long_is_told_from_a_rate_limit(server, status, message, is_too_long):
    assert ("does not fit" in reason_given(server, Answer(message, status=status))) is is_too_long
