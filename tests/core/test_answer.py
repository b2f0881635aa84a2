import pytest

from evaltap.core.answer import answer_of
from evaltap.core.errors import Unanswered

CHAT = [{"role": "user", "content": "어디?"}, {"role": "assistant", "content": "부산"}]


@pytest.mark.parametrize(
    ("output", "answer"),
    [
        ("부산", "부산"),
        (0, 0),
        ({"output": "부산", "steps": 2}, "부산"),
        ({"city": "부산"}, "부산"),
        ({"messages": CHAT, "steps": 2}, "부산"),
        ({"messages": CHAT}, "부산"),
        (
            {"type": "ai", "content": [{"type": "thinking", "thinking": "대구"}, {"type": "text", "text": "부산"}]},
            "부산",
        ),
        ({"city": "부산", "code": 51}, {"city": "부산", "code": 51}),
        ("<think>부산인가?</think>대구", "대구"),
        ("부산인가?</think>\n\n대구", "대구"),
        ("<THINKING>a</THINKING> <think>b</think>대구", "대구"),
        ("Well. <think>부산</think>대구", "Well. 대구"),
        ('{"tag": "<think>"}', '{"tag": "<think>"}'),
        ("3 < 5 ", "3 < 5 "),
    ],
)
def test_answer(output, answer):
    assert answer_of(output) == answer


@pytest.mark.parametrize(
    "output", [None, "<think>부산", "<think>부산</think> ", {"messages": CHAT[:1]}, {"output": None}]
)
def test_no_answer(output):
    with pytest.raises(Unanswered):
        answer_of(output)
