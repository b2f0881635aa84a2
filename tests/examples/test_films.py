import json
import os
import subprocess
import sys
from pathlib import Path

from commandline import evaltap

FILMS = Path(__file__).parents[2] / "examples" / "films"


def films(*ranks):
    return json.dumps([{"rank": rank, "title": f"Film {rank}", "reason": "Good."} for rank in ranks])


REPLIES = {
    "five": films(1, 2, 3, 4, 5),
    "just one": films(2, 1),
    "paragraph": "Try Shane.",
    "Korean": '[{"rank": 1, "title": "기생충"}, {"rank": 2, "title": "마더", "reason": "긴장감"}]',
}


def answer(request):
    return next((reply for words, reply in REPLIES.items() if words in request.user), films(1, 2))


def test_the_suite_on_ollama(server):
    server.script = answer
    done = evaltap("run", FILMS, "--json", env={"OLLAMA_HOST": server.url, "OPENAI_API_KEY": "sk-for-another-server"})

    assert (done.code, done.json["passed"], done.json["failed"]) == (1, 4, 4), done
    failures = {name: counts["failed"] for name, counts in done.json["checks"].items()}
    assert failures == {"json": 2, "list_shape": 3, "format": 4}
    assert {request.body["model"] for request in server.requests} == {"smollm2:1.7b"}
    assert "sk-for-another-server" not in str(server.requests[0].headers)


def test_the_script_on_another_server(server):
    server.script = answer
    variables = os.environ | {"OPENAI_BASE_URL": f"{server.url}/v1", "FILMS_MODEL": "other"}
    done = subprocess.run([sys.executable, FILMS / "run.py"], env=variables, capture_output=True, text=True)

    assert done.returncode == 1, done.stderr
    assert done.stdout.count("two ranked films") == 4
    assert "korean: item 1 has no `reason`" in done.stdout
    assert "one: item 1 does not have rank 1" in done.stdout
    assert {request.body["model"] for request in server.requests} == {"other"}
