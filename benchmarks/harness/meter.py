"""Stands between every optimiser and the model, so that all are counted in the same way."""

import json
import threading
import time
import urllib.error
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Meter(ThreadingHTTPServer):
    """The search is all that comes before the first call that holds a test case's text."""

    def __init__(self, upstream: str) -> None:
        super().__init__(("127.0.0.1", 0), _Forwarder)
        self.upstream, self.url = upstream.removesuffix("/v1"), f"http://127.0.0.1:{self.server_port}/v1"
        self.restart([])
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def restart(self, test_texts: list[str]) -> None:
        self._test_texts, self._began = test_texts, time.perf_counter()
        self.search = {"calls": 0, "input_tokens": 0, "output_tokens": 0, "seconds": 0.0}
        self.test_calls = 0

    def count(self, request: dict, usage: dict, asked_at: float) -> None:
        sent = "\n".join(str(message["content"]) for message in request["messages"])
        if self.test_calls or any(text in sent for text in self._test_texts):
            if not self.test_calls:
                self.search["seconds"] = round(asked_at - self._began, 1)
            self.test_calls += 1
        else:
            self.search["calls"] += 1
            self.search["input_tokens"] += usage.get("prompt_tokens", 0)
            self.search["output_tokens"] += usage.get("completion_tokens", 0)


class _Forwarder(BaseHTTPRequestHandler):
    server: Meter

    def do_POST(self) -> None:
        asked_at, body = time.perf_counter(), self.rfile.read(int(self.headers["Content-Length"]))
        request = urllib.request.Request(self.server.upstream + self.path, body, {"Content-Type": "application/json"})
        try:
            response = urllib.request.urlopen(request)
        except urllib.error.HTTPError as refusal:
            response = refusal
        reply = response.read()
        if self.path.endswith("/chat/completions"):
            self.server.count(json.loads(body), json.loads(reply).get("usage", {}), asked_at)
        self.send_response(response.status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *_: object) -> None:
        pass
