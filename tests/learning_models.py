"""Cases, an app and scripted models for tests of the optimiser."""

from commandline import write

APP = """
    import json, pathlib, urllib.request

    HERE = pathlib.Path(__file__).parent

    def answer(q):
        turns = HERE / "won" / "examples.json"
        shown = json.loads(turns.read_text()) if turns.exists() else []
        messages = [dict(role="system", content="분류하세요."), *shown, dict(role="user", content=f"문의: {q}")]
        body = json.dumps(dict(model="small", messages=messages)).encode()
        request = urllib.request.Request("URL", body, {"Content-Type": "application/json"})
        return json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"]
"""


def rows(train=8, validation=8, test=8):
    splits = ["train"] * train + ["validation"] * validation + ["test"] * test
    return [
        {"q": f"{name}-case {n} ", "expected": ("사과", "기차")[n % 2], "split": name} for n, name in enumerate(splits)
    ]


def right(request):
    return ("사과", "기차")[int(request.user.partition("-case ")[2].split()[0]) % 2]


def has_turns(request):
    return any(message["role"] == "assistant" for message in request.body["messages"])


def is_proposal(request):
    return "<prompt>" in request.user


def learns_from_turns(request):
    if is_proposal(request):
        return "<prompt>Sort it.</prompt>"
    return right(request) if has_turns(request) else "?"


def app_suite(server, route="/v1/chat/completions"):
    suite = {"target": {"python": "app.py:answer"}, "cases": rows(), "checks": ["equals"]}
    write({"app.py": APP.replace("URL", server.url + route), "suite.yaml": suite})
