"""Suites, logs and a running monitor or proxy, for the tests of production traffic."""

import json
import queue
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import httpx
from commandline import PATIENCE_SECONDS, write

import evaltap

NO_APOLOGY = {"not_contains": "sorry"}


def write_suite(checks=(NO_APOLOGY,), cases=None, monitor=None, **more):
    """A trace ends when the monitor stops, and not when a busy machine leaves a gap between its calls."""
    cases = cases or [{"question": "Where is my parcel?", "expected": "In Busan."}]
    suite = {"name": "shop", "target": {"python": "app.py:answer"}, "cases": cases, "checks": list(checks)}
    app = "raise SystemExit('the monitor must not load the app')\ndef answer(question): ..."
    write({"suite.yaml": suite | {"monitor": {"trace_gap": 3600} | (monitor or {})} | more, "app.py": app})


def append_log(rows, name="log.jsonl"):
    with Path(name).open("a", encoding="utf-8") as file:
        file.writelines((row if isinstance(row, str) else json.dumps(row, ensure_ascii=False)) + "\n" for row in rows)


def lines(outcomes, **fields):
    """A log line for each character: + passes `NO_APOLOGY`, and - fails it."""
    return [{"question": "Where is it?", "output": "Here." if each == "+" else "sorry", **fields} for each in outcomes]


def watch(rows=(), **options):
    append_log(rows)
    return evaltap.monitor_suite("suite.yaml", logs="log.jsonl", **options)


def stored_bytes():
    return b"".join(path.read_bytes() for path in Path(".evaltap").rglob("*") if path.is_file())


@contextmanager
def running(function, *arguments, **options):
    """Gives `.ready`, `.notices` and, after the block, `.result`."""
    stop, ready = threading.Event(), queue.Queue()
    live = SimpleNamespace(notices=[])
    with ThreadPoolExecutor(1) as thread:
        future = thread.submit(
            function, *arguments, stop=stop, on_ready=ready.put, on_notice=live.notices.append, **options
        )
        future.add_done_callback(lambda _: ready.put(None))
        try:
            live.ready = ready.get(timeout=PATIENCE_SECONDS) or (future.done() and future.result()) or {}
            yield live
        finally:
            stop.set()
        live.result = future.result()


def monitoring(**options):
    return running(evaltap.monitor_suite, "suite.yaml", port=0, **options)


def wait_for(condition):
    never = threading.Event()
    for _ in range(PATIENCE_SECONDS * 50):
        if condition():
            return
        never.wait(0.02)
    raise AssertionError("it never happened")


def http_post(url, **options):
    # These servers have no TLS, and loading the certificates takes longer than the call.
    return httpx.post(url, timeout=PATIENCE_SECONDS, verify=False, **options)


def counted_so_far():
    return evaltap.monitor_status("suite.yaml").traces
