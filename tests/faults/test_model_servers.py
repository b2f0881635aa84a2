"""A model server that restarts, stalls or sends rubbish."""

import socket
import threading
from collections import Counter
from contextlib import closing, suppress
from random import Random
from urllib.parse import urlsplit

import pytest
from commandline import evaltap
from echo_suites import app_suite, counts, prompt_suite, write_suite
from faults.apps import write_app
from scripted_server import Answer

from evaltap import Unavailable, get_run, run_suite

OK = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\nconnection: close\r\n"
RUBBISH = [
    b"",
    Random(0).randbytes(500),
    b"HTTP/1.1 200 OK\r\ncontent-length: many\r\n\r\n",
    OK + b'content-length: 999\r\n\r\n{"choices": [{"message": {"content": "q1"',
    OK + b"transfer-encoding: chunked\r\n\r\nzz\r\n",
    OK + b"content-encoding: gzip\r\ncontent-length: 8\r\n\r\nnot gzip",
    OK + b"\r\n<html>\xff\xfe Bad gateway</html>",
    OK + b'\r\n{"choices": 7}',
    OK + b"\r\n" + b"[" * 50_000,
]


class Front:
    """Stands before the scripted server, on a port that stays its own while it is down."""

    def __init__(self, server):
        self._behind = ("127.0.0.1", urlsplit(server.url).port)
        self._port = self._bound(0)
        self.url = f"http://127.0.0.1:{self._port.getsockname()[1]}"
        # Given a request, it returns the bytes to send in place of the reply, or None.
        self.meddle = lambda request: None

    @staticmethod
    def _bound(port):
        bound = socket.socket()
        bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        bound.bind(("127.0.0.1", port))
        return bound

    def up(self):
        self._listener = self._bound(self._port.getsockname()[1])
        self._listener.listen()
        threading.Thread(target=self._serve, args=[self._listener], daemon=True).start()

    def down(self):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def close(self):
        self.down()
        self._port.close()

    def _serve(self, listener):
        with suppress(OSError):
            while True:
                with listener.accept()[0] as client, suppress(ConnectionError):
                    request = _read_message(client)
                    client.sendall(self._relayed(request) if (reply := self.meddle(request)) is None else reply)

    def _relayed(self, request):
        with socket.create_connection(self._behind) as behind:
            behind.sendall(request)
            return _read_message(behind).replace(b"\r\n", b"\r\nconnection: close\r\n", 1)


def _read_message(connection):
    with connection.makefile("rb") as stream:
        head = list(iter(lambda: stream.readline().rstrip(), b""))
        size = next((int(line[15:]) for line in head if line.lower().startswith(b"content-length:")), 0)
        return b"\r\n".join([*head, b"", stream.read(size)])


@pytest.fixture
def front(server):
    with closing(Front(server)) as front:
        front.up()
        yield front


@pytest.fixture(params=["prompt", "app"])
def suite_on(request):
    def suite_on(server, cases, **keys):
        if request.param == "prompt":
            return prompt_suite(server, cases, model={"retries": 0}, concurrency=1, **keys)
        write_app(server.url)
        return write_suite({"python": "app.py:app"}, cases, **keys)

    return suite_on


def asked(server):
    return Counter(request.user for request in server.requests)


def test_a_quick_restart_is_ridden_out(server, front):
    def restart(request):
        if b'"q1"' in request:
            front.meddle = lambda request: None
            front.down()
            front.up()
            return b""
        return None

    front.meddle = restart
    assert counts(run_suite(prompt_suite(front, 3, concurrency=1))) == (3, 0, 0)
    assert asked(server) == {"q0": 1, "q1": 1, "q2": 1}


def test_a_server_that_stays_down_stops_the_run_and_a_resume_does_the_rest(server, front, suite_on):
    front.meddle = lambda request: front.down() if b'"q1"' in request else None
    suite_on(front, 8)
    done = evaltap("run")
    assert (done.code, "Cannot reach" in done.text, "--resume" in done.text) == (3, True, True), done
    assert (get_run().summary.passed, get_run().summary.unfinished) == (2, 6)
    front.up()
    assert counts(run_suite("suite.yaml", resume=True)) == (8, 0, 0)
    assert asked(server) == {f"q{n}": 1 for n in range(8)}


@pytest.mark.parametrize("cases", [3, 4])
def test_a_server_that_dies_during_the_last_cases_leaves_them_for_a_resume(server, front, suite_on, cases):
    front.meddle = lambda request: front.down() if b'"q1"' in request else None
    with pytest.raises(Unavailable, match="Cannot reach"):
        run_suite(suite_on(front, cases))
    assert (get_run().summary.app_errors, get_run().summary.unfinished) == (0, cases - 2)
    front.up()
    assert counts(run_suite("suite.yaml", resume=True)) == (cases, 0, 0)


def test_a_server_that_dies_between_an_agent_s_steps_leaves_the_case_for_a_resume(server, front):
    front.meddle = lambda request: front.down() if b'"q1"' in request else None
    suite = app_suite(
        f"from echo_suites import app_suite, chat\ndef app(q): return [chat({front.url!r}, q) for _ in range(2)][1]", 2
    )
    with pytest.raises(Unavailable, match="Cannot reach"):
        run_suite(suite)
    front.meddle = lambda request: None
    front.up()
    assert counts(run_suite(suite, resume=True)) == (2, 0, 0)


def test_a_judge_s_server_that_stays_down_leaves_its_cases_for_a_resume(server, front):
    server.script = lambda request: '{"reason": "fine", "verdict": "pass"}'
    front.meddle = lambda request: front.down() if len(server.requests) == 1 else None
    judge = {"rubric": "It is right.", "model": {"name": "openai/judge", "url": front.url, "retries": 0}}
    cases = [{"q": f"q{n}", "said": f"a{n}"} for n in range(6)]
    write_suite({"recorded": "said"}, cases, checks=[{"judge": judge}], concurrency=1)
    with pytest.raises(Unavailable, match="Cannot reach"):
        run_suite("suite.yaml")
    front.up()
    assert (counts(run_suite("suite.yaml", resume=True)), len(server.requests)) == ((6, 0, 0), 6)


def test_a_stall_costs_one_case(server, suite_on):
    server.script = lambda request: Answer(request.user, delay=600 * (request.user == "q1"))
    results = run_suite(suite_on(server, 3, timeout=1.5))
    assert ([row["status"] for row in results.rows()], results.exit_code) == (["passed", "error", "passed"], 1)
    assert "timed out" in results.report().lower()
    assert asked(server) == {"q0": 1, "q1": 1, "q2": 1}


def test_rubbish_is_an_error_of_its_case_and_is_never_replayed(server, front, suite_on):
    by_case = {b'"q%d"' % (2 * n + 1): reply for n, reply in enumerate(RUBBISH)}
    front.meddle = lambda request: next((reply for case, reply in by_case.items() if case in request), None)
    results = run_suite(suite_on(front, 2 * len(RUBBISH)))
    assert ([row["status"] for row in results.rows()], results.exit_code) == (["passed", "error"] * len(RUBBISH), 1)
    front.meddle = lambda request: None
    assert counts(run_suite("suite.yaml", replay=True)) == (2 * len(RUBBISH), 0, 0)
    assert set(asked(server).values()) == {1}
