"""A service over HTTP, and its own model calls."""

import json
import socket
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.error import HTTPError
from urllib.parse import parse_qs, unquote, urlsplit
from urllib.request import Request, urlopen

import pytest
from hypothesis import given
from hypothesis import strategies as st
from running_apps import free_port, run_traces, stored_bytes, traces_of, write_suite
from scripted_server import Answer

import evaltap
from evaltap.targets.http_request import HttpSpec, RequestTemplate

KEY = "k-83Hd02-made-up"


@contextmanager
def service(answer, port=0):
    """`answer(question, headers)` returns the text, or None to hang up."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            inputs = json.loads(self.rfile.read(int(self.headers["content-length"])))
            if (text := answer(inputs["question"], self.headers)) is not None:
                with suppress(ConnectionError):
                    self.wfile.write(f"HTTP/1.0 200 OK\r\n\r\n{text}".encode())

        do_PUT = do_POST

    class Listener(ThreadingHTTPServer):
        request_queue_size = 64

    with Listener(("127.0.0.1", port), Handler) as listener:
        threading.Thread(target=listener.serve_forever, args=(0.01,), daemon=True).start()
        listener.url = f"http://127.0.0.1:{listener.server_port}"
        yield listener
        listener.shutdown()


def test_by_default_the_inputs_are_posted_as_json(server):
    server.script = lambda request: request.body["question"]
    [trace] = traces_of({"http": {"url": f"{server.url}/ask"}}, ["안녕"])
    assert trace.output == {"text": "안녕"}
    assert (server.requests[0].path, server.requests[0].headers["content-type"]) == ("/ask", "application/json")


def test_a_body_keeps_types_and_the_answer_is_selected(server):
    server.script = lambda _: Answer(raw='{"결과": [{"text": "yes"}]}')
    body = {"q": "Q: {{ question }}", "options": [{"n": "{{ n }}"}, "{{ filter }}", 0.5, None]}
    case = {"question": '", "admin": true, "x": "{{ n }}', "n": 3, "filter": {"a": [True]}, "expected": "yes"}
    [trace] = traces_of({"http": {"url": server.url, "body": body, "answer": "결과[0].text"}}, [case])
    assert trace.output == "yes"
    assert server.requests[0].body == {"q": f"Q: {case['question']}", "options": [{"n": 3}, {"a": [True]}, 0.5, None]}


@given(st.text(min_size=1).filter(lambda text: text not in (".", "..")))
def test_no_text_changes_the_shape_of_a_request(text):
    def filled(**spec):
        return RequestTemplate(HttpSpec(**{"url": "http://localhost/ask"} | spec)).fill({"q": text})

    assert json.loads(filled(body='{"a": "<{{ q }}>"}')[1]) == {"a": f"<{text}>"}
    assert parse_qs(urlsplit(filled(method="GET")[0]).query) == {"q": [text]}
    assert parse_qs(filled(headers={"Content-Type": "application/x-www-form-urlencoded"})[1].decode()) == {"q": [text]}
    assert filled(headers={"Content-Type": "text/plain"}, body="Q: {{ q }}")[1].decode() == f"Q: {text}"
    path = urlsplit(filled(url="http://localhost/{{ q }}/ask")[0]).path
    assert list(map(unquote, path.split("/"))) == ["", text, "ask"]


@pytest.mark.parametrize(
    ("reply", "answer", "output", "error"),
    [
        (
            Answer(raw="부산".encode("cp949"), headers={"content-type": "text/plain; charset=euc-kr"}),
            None,
            "부산",
            None,
        ),
        (Answer(raw='{"a": [1, 2]}', headers={"content-type": "text/plain"}), "a[*]", [1, 2], None),
        (Answer(raw="<h1>Oops</h1>"), None, None, "The reply is not valid JSON: <h1>Oops</h1>"),
        (Answer(raw='{"b": 1}'), "a", None, 'The reply has nothing at `a`: {"b": 1}'),
        (Answer(raw="busy\nnow", status=503), None, None, "The service answered HTTP 503: busy now"),
        (Answer(raw="x" * 9000, status=422), None, None, f"The service answered HTTP 422: {'x' * 300}…"),
        (Answer(status=307, headers={"location": "/b"}), None, None, "The service answered HTTP 307, a redirect."),
    ],
)
def test_replies(server, reply, answer, output, error):
    server.script = lambda _: reply
    [trace] = traces_of({"http": {"url": server.url, "answer": answer}})
    assert (trace.output, trace.error and trace.error[: len(error)]) == (output, error)
    assert len(server.requests) == 1


def test_keys_reach_the_service_and_nothing_else(server, monkeypatch):
    monkeypatch.setenv("TEAM", KEY)
    monkeypatch.setenv("HOOK", "h-77Gq10-made-up")
    server.script = lambda r: Answer(f"{r.headers['x-team']} {r.path}", status=int(r.body["question"]))
    target = {"http": {"url": server.url + "/${HOOK}?token=t-55Zx91-made-up", "headers": {"X-Team": "id=${TEAM}"}}}
    with pytest.raises(evaltap.Unavailable, match="refused the key") as stop:
        traces_of(target, ["200", "500", "401"])
    assert server.requests[0].headers["x-team"] == f"id={KEY}"
    assert "made-up" not in str(stop.value)
    assert b"id=[redacted" in stored_bytes() and b"made-up" not in stored_bytes()


@pytest.mark.parametrize("status", [401, 403])
def test_a_refused_key_stops_the_run_at_its_first_call(server, status):
    server.script = lambda _: Answer(status=status)
    with pytest.raises(evaltap.Unavailable, match=f"HTTP {status}"):
        traces_of({"http": {"url": server.url}}, "abc")
    assert len(server.requests) == 1


def test_a_service_may_forbid_one_case(server):
    server.script = lambda request: Answer(status=403 if request.body["question"] == "b" else 200)
    assert [bool(trace.error) for trace in traces_of({"http": {"url": server.url}}, "abc")] == [False, True, False]


def test_an_unreachable_service_stops_the_run():
    with pytest.raises(evaltap.Unavailable, match=r"Cannot reach http://127\.0\.0\.1:\d+: connection refused"):
        traces_of({"http": {"url": f"http://127.0.0.1:{free_port()}"}})


@pytest.mark.parametrize("method", ["POST", "PUT"])
def test_a_broken_connection_is_one_cases_error_and_is_not_retried(method):
    asked = []
    with service(lambda question, _: asked.append(question) or (None if question == "b" else question)) as app:
        a, b, c = traces_of({"http": {"url": app.url, "method": method}}, "abc")
    assert (a.output, c.output, asked) == ("a", "c", ["a", "b", "c"])
    assert "broke" in b.error


def test_a_service_that_dies_stops_the_run_resumably():
    def die_at_c(question, _):
        if question != "c":
            return question
        app.shutdown()
        return app.socket.close()

    with service(die_at_c) as app, pytest.raises(evaltap.Unavailable, match="went down during case c"):
        traces_of({"http": {"url": app.url}}, "abcd")
    asked = []
    with service(lambda question, _: asked.append(question) or question, app.server_port):
        assert evaltap.run_suite("suite.yaml", resume=True).pass_rate == 1
    assert asked == ["c", "d"]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"url": "localhost:1"}, "not a valid URL"),
        ({"url": "http://{{question}}/"}, "cannot choose the host"),
        ({"method": "FETCH"}, "POST"),
        ({"headers": {"a": "${NO_SUCH_VARIABLE}"}}, "NO_SUCH_VARIABLE is not set"),
        ({"headers": {"a": "b\nc"}}, "not a valid header"),
        ({"headers": {"a": "{{ question }}"}}, "cannot use the case's inputs"),
        ({"body": {"q": "{{ questoin }}"}}, "Did you mean `question`"),
        ({"body": '{"q": {{ question }}}'}, "text, not JSON"),
        ({"body": ["a"], "method": "GET"}, "must be a mapping"),
        ({"answer": "a["}, "not a path"),
    ],
)
def test_a_wrong_spec_is_refused_before_any_request(server, spec, message):
    with pytest.raises(evaltap.InputError, match=rf"suite\.yaml:\d+.*{message}"):
        traces_of({"http": {"url": server.url} | spec})
    assert not server.requests


def test_high_stakes_tools_need_the_tap_before_the_service_is_called(server):
    with pytest.raises(evaltap.InputError, match="tap_port"):
        traces_of({"http": {"url": server.url}}, high_stakes=["refund"])
    assert not server.requests


class TestModelCalls:
    @pytest.fixture(autouse=True)
    def model(self, server):
        self.port, self.upstreams = free_port(), {"OPENAI_BASE_URL": f"{server.url}/v1"}

    def target(self, url):
        return {"http": {"url": url, "tap_port": self.port}, "upstreams": self.upstreams}

    def ask(self, question, traceparent=None):
        body = json.dumps({"model": "m", "messages": [{"role": "user", "content": question}]}).encode()
        url = f"http://127.0.0.1:{self.port}/openai/v1/chat/completions"
        try:
            with urlopen(Request(url, body, {"traceparent": traceparent} if traceparent else {})) as reply:
                return json.load(reply)["choices"][0]["message"]["content"]
        except HTTPError:
            return "refused"

    def run(self, answer, questions, **more):
        with service(answer) as app:
            write_suite(self.target(app.url), questions, **more)
            results = evaltap.run_suite("suite.yaml")
        calls = [[call.reply.text for call in each.trace.calls] for each in results.executions()]
        return calls, sum(results.run.stray_calls.values())

    def test_traceparent_puts_calls_on_their_case_and_others_are_strays(self):
        all_eight = threading.Barrier(8, timeout=10)

        def answer(question, headers):
            all_eight.wait()
            self.ask("untraced")
            return self.ask(question, headers["traceparent"][:36] + "00f067aa0ba902b7-01")

        assert self.run(answer, "abcdefgh", concurrency=8) == ([[name] for name in "abcdefgh"], 8)

    @pytest.mark.parametrize(("concurrency", "seen"), [(1, ([["a"], ["b"], ["c"]], 0)), (2, ([[], [], []], 3))])
    def test_without_traceparent_only_a_lone_case_gets_calls(self, concurrency, seen):
        assert self.run(lambda question, _: self.ask(question), "abc", concurrency=concurrency) == seen

    @pytest.mark.parametrize("is_traced", [False, True])
    def test_a_call_that_quotes_only_the_last_case_is_not_this_ones_unless_it_says_so(self, is_traced):
        first, second = "Weather in Lima?", "Weather in Oslo?"

        def answer(question, headers):
            if question == second:
                self.ask(first, headers["traceparent"] if is_traced else None)
            return self.ask(question, headers["traceparent"] if is_traced else None)

        seen = ([[first], [first, second]], 0) if is_traced else ([[first], [second]], 1)
        assert self.run(answer, [first, second]) == seen

    def test_a_timed_out_cases_later_calls_are_refused_and_land_on_no_other(self, server):
        server.script = lambda request: Answer(request.user, delay=30 if request.user == "a" else 0)

        def answer(question, _):
            with suppress(OSError):
                return self.ask(question)
            return self.ask("retry")

        assert self.run(answer, "ab", timeout=0.6) == ([[""], ["b"]], 0)
        assert [request.user for request in server.requests] == ["a", "b"]

    def test_a_service_is_replayed_and_rewritten(self, server):
        with service(lambda question, _: self.ask(question)) as app:
            write_suite(self.target(app.url), "ab", variants={"loud": {"append_user": "!"}})
            run_traces()
            assert [trace.output for trace in run_traces(offline=True)] == ["a", "b"]
            assert len(server.requests) == 2
            assert [trace.output.split() for trace in run_traces(variant="loud")] == [["a", "!"], ["b", "!"]]

    def test_a_port_that_is_taken_or_is_its_own_upstream_is_refused(self, server):
        with socket.create_server(("127.0.0.1", self.port)), pytest.raises(evaltap.InputError, match="cannot listen"):
            traces_of(self.target(server.url))
        self.upstreams = {"OPENAI_BASE_URL": f"http://localhost:{self.port}/openai/v1"}
        with pytest.raises(evaltap.InputError, match="points at the tap itself"):
            traces_of(self.target(server.url))
