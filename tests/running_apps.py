"""Suites whose app is another process, for the tests of commands, services and the proxy."""

import json
import shutil
import socket
import sys
import textwrap
import time
from pathlib import Path

import pytest

import evaltap

needs_node = pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")


def python_app(source, name="app.py"):
    """A command that runs `source`, with the commonest modules imported."""
    Path(name).write_text("import json, os, sys, time\n" + textwrap.dedent(source))
    return [sys.executable, "-S", name]


def write_suite(target, questions=("hello",), **more):
    """Each case's question is its id, and its expected answer too."""
    cases = [q if isinstance(q, dict) else {"id": q, "question": q, "expected": q} for q in questions]
    suite = {"target": target, "cases": cases, "checks": ["equals"], "timeout": 20} | more
    Path("suite.yaml").write_text(json.dumps(suite, ensure_ascii=False, indent=1))


def run_traces(**options):
    return [each.trace for each in evaltap.run_suite("suite.yaml", **options).executions()]


def traces_of(target, questions=("hello",), **more):
    write_suite(target, questions, **more)
    return run_traces()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def eventually(condition):
    deadline = time.monotonic() + 10
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.01)
    return condition()


def is_gone(pid):
    """A dead process stays listed until it is reaped, which in a container may be never."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except OSError:
        return True


def stored_bytes():
    return b"".join(file.read_bytes() for file in Path(".evaltap").rglob("*") if file.is_file())
