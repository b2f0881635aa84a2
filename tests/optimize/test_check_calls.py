"""The model calls of the user's own checks and evidence count against the budget, and are not the app's."""

from collections import Counter

import pytest
from commandline import write
from suites import prompt_suite

from evaltap import optimize_suite

CODE = """
    import json, threading, urllib.request
    from concurrent.futures import ThreadPoolExecutor

    def ask(text):
        messages = [dict(role="system", content="Be brief."), dict(role="user", content=text)]
        body = json.dumps(dict(model="small", messages=messages)).encode()
        request = urllib.request.Request("URL/v1/chat/completions", body, {"Content-Type": "application/json"})
        return json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"]

    def app(q):
        return ask(q)

    def plain(answer):
        return ask("grade") == answer

    def pooled(answer):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(plain, answer).result()

    def threaded(answer):
        said = []
        thread = threading.Thread(target=lambda: said.append(ask("grade")))
        thread.start()
        thread.join()
        return said == [answer]

    async def awaited(answer):
        import aiohttp

        messages = [dict(role="system", content="Be brief."), dict(role="user", content="grade")]
        body = dict(model="small", messages=messages)
        async with aiohttp.ClientSession() as session, session.post("URL/v1/chat/completions", json=body) as reply:
            return (await reply.json())["choices"][0]["message"]["content"] == answer

    def facts(answer):
        return ask("grade")

    models = []

    def cached(answer):
        from langchain_core.caches import InMemoryCache
        from langchain_ollama import ChatOllama

        if not models:
            models.append(ChatOllama(model="small", base_url="URL", cache=InMemoryCache()))
        return models[0].invoke("grade").text == answer

    def greedy(answer):
        if answer == "yes":
            for _ in range(200):
                try:
                    ask("grade")
                except OSError:
                    pass
        return answer == "yes"
"""
UNCHANGED = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "grade"}]
ROWS = [
    {"q": f"{split} {n}", "expected": "yes", "split": split}
    for split in ("train", "validation", "test")
    for n in range(8)
]


def learns_from_turns(request):
    if "<prompt>" in request.user:
        return "<prompt>Say it.</prompt>"
    has_turns = any(message["role"] == "assistant" for message in request.body["messages"])
    return "yes" if has_turns or request.user == "grade" else "no"


def optimize(server, target, budget=300, **keys):
    server.script = learns_from_turns
    write({"own.py": CODE.replace("URL", server.url)})
    if target == "python":
        keys["target"] = {"python": "own.py:app"}
    return optimize_suite(prompt_suite(server, ROWS, **keys), budget=budget)


def check(name):
    return {"checks": [{"python": f"own.py:{name}"}]}


@pytest.mark.parametrize(
    ("target", "keys"),
    [
        *(("python", check(name)) for name in ("plain", "pooled", "awaited")),
        *(("prompt", check(name)) for name in ("plain", "threaded")),
        ("python", {"evidence": "own.py:facts"}),
    ],
)
def test_they_are_counted_as_checks_and_never_rewritten(server, target, keys):
    outcome = optimize(server, target, **keys)
    grading = [request.body["messages"] for request in server.requests if request.user.startswith("grade")]
    assert outcome.verdict == "improved"
    assert grading == [UNCHANGED] * outcome.calls_by_role["check"] != []
    assert Counter(outcome.calls_by_role).total() == len(server.requests) <= 300


def test_a_call_that_may_be_the_apps_or_a_checks_is_counted_once(server):
    outcome = optimize(server, "python", **check("threaded"))
    assert Counter(outcome.calls_by_role).total() == len(server.requests)


@pytest.mark.parametrize("target", ["python", "prompt"])
def test_a_check_that_hides_refusals_cannot_overspend_or_win(server, target):
    outcome = optimize(server, target, budget=100, **check("greedy"))
    assert outcome.calls_by_role["check"] > 0
    assert len(server.requests) <= 100
    assert outcome.verdict != "improved"


def test_a_check_keeps_its_frameworks_cache(server):
    outcome = optimize(server, "prompt", **check("cached"))
    assert (outcome.verdict, outcome.calls_by_role["check"]) == ("improved", 1)
