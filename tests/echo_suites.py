"""Suites whose cases expect their own input back, for tests of the engine."""

import time
from pathlib import Path

import requests
from commandline import PATIENCE_SECONDS, write


def echo_cases(count):
    return [{"id": f"c{n}", "q": f"q{n}", "expected": f"q{n}"} for n in range(count)]


def write_suite(target, cases=3, **keys):
    cases = echo_cases(cases) if isinstance(cases, int) else cases
    write({"cases.jsonl": cases, "suite.yaml": {"target": target, "cases": "cases.jsonl", "checks": ["equals"]} | keys})
    return "suite.yaml"


def app_suite(source, cases=3, **keys):
    write({"app.py": source})
    return write_suite({"python": "app.py:app"}, cases, **keys)


def prompt_suite(server, cases=3, *, provider="openai", model=None, system="Echo.", **keys):
    model = {"name": f"{provider}/scripted", "url": server.url} | (model or {})
    return write_suite({"prompt": {"system": system, "user": "{{ q }}"}, "model": model}, cases, **keys)


def chat(url, text, model="scripted"):
    """An app's own model call. It hides any failure."""
    body = {"model": model, "messages": [{"role": "user", "content": text}]}
    response = requests.post(f"{url}/v1/chat/completions", json=body)
    return response.json()["choices"][0]["message"]["content"] if response.ok else "Sorry"


def counts(results):
    return results.summary.passed, results.summary.failed, results.summary.errors


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)


def logged(name="log"):
    """The lines that an app has appended to a file."""
    return Path(name).read_text().split() if Path(name).exists() else []
