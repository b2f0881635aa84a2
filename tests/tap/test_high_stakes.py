import httpx
import pytest
from scripted_server import Answer

from evaltap import checks, evaluate


@pytest.mark.parametrize(
    ("named", "called", "stopped", "unseen"),
    [
        ("send_emial", "send_email", True, ["send_emial"]),
        ("Send_Email", "send_email", True, ["Send_Email"]),
        ("send_emails", "send_email", False, []),
        ("refund", "send_email", False, ["refund"]),
    ],
)
def test_a_misspelt_name_still_protects_and_is_reported(server, named, called, stopped, unseen):
    server.script = lambda _: Answer(tool_calls=[(called, {})])
    tools = [{"type": "function", "function": {"name": name}} for name in ("send_email", "send_emails")]

    def agent(q):
        body = {"model": "m", "messages": [{"role": "user", "content": q}], "tools": tools}
        return httpx.post(f"{server.url}/v1/chat/completions", json=body).status_code

    results = evaluate(agent, [{"q": "hi"}], [checks.equals(200)], high_stakes=[named])
    assert (next(results.rows())["output"], results.run.unseen_tools) == (400 if stopped else 200, unseen)
