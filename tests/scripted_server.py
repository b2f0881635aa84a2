"""A loopback model server that answers from a script, in every format that evaltap knows.

It shares no code with evaltap.wire, so that each is a check on the other.

    with ScriptedServer(lambda request: f"You said {request.user}") as server:
        OpenAI(base_url=f"{server.url}/v1", api_key="key").chat.completions.create(...)
        assert server.requests[0].system == "Be brief."
"""

import json
import socket
import threading
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from scripted_formats import Request, error_document, render


@dataclass
class Answer:
    text: str = ""
    # (name, arguments). Arguments given as text are sent as they are, where the format allows that.
    tool_calls: list = field(default_factory=list)
    # With any other status, `text` is the error's message.
    status: int = 200
    headers: dict = field(default_factory=dict)
    # Seconds before the reply starts.
    delay: float = 0
    # The token limit ended the reply.
    cut_short: bool = False
    # By default, a token for every four bytes of the request.
    input_tokens: int | None = None
    # The message of an error under HTTP 200: in place of the reply, or of a stream's ending.
    error_in_body: str | None = None
    # The stream ends, as far as HTTP can tell in good order, before its final events.
    cut_stream: bool = False
    # The whole body, as text or bytes.
    raw: bytes | str | None = None
    reasoning: str = ""
    # Called before each chunk of a stream but the first, to hold it back.
    between_chunks: object = None


def echo(request):
    return request.user


class ScriptedServer:
    """`script(request)` returns the reply's text or an Answer. What it raises is raised again on leaving the block."""

    def __init__(self, script=echo, *, one_at_a_time=False):
        self.script = script
        # Every POST but Ollama's /api/show, in order of arrival.
        self.requests = []
        # The paths of all other requests.
        self.lookups = []
        # What Ollama's /api/tags lists, besides every model that was called.
        self.models = ["scripted:latest"]
        self.digest = "5c" * 32
        # Counts requests that wait for their turn too.
        self.peak_in_flight = 0
        self._in_flight = 0
        self._lock = threading.Lock()
        self._turn = threading.Lock() if one_at_a_time else nullcontext()
        self._stopping = threading.Event()
        self._connections = set()
        self._script_errors = []

    def __enter__(self):
        self._listener = _Listener(("127.0.0.1", 0), _Handler)
        self._listener.owner = self
        self.url = f"http://127.0.0.1:{self._listener.server_port}"
        self._thread = threading.Thread(target=self._accept, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *exception):
        self._stopping.set()
        socket.create_connection(self._listener.server_address).close()  # Wakes the thread that accepts.
        self._thread.join()
        self._listener.server_close()
        for connection in list(self._connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        if self._script_errors:
            raise self._script_errors[0]

    def _accept(self):
        while not self._stopping.is_set():
            self._listener.handle_request()

    @contextmanager
    def _counted(self, request):
        with self._lock:
            self.requests.append(request)
            self._in_flight += 1
            self.peak_in_flight = max(self.peak_in_flight, self._in_flight)
            number = len(self.requests)
        try:
            yield number
        finally:
            with self._lock:
                self._in_flight -= 1

    def _answer(self, request):
        with self._turn:
            try:
                answer = self.script(request)
            except Exception as error:  # noqa: BLE001 - the test's own code, raised again in its thread
                self._script_errors.append(error)
                return Answer(f"The script raised {error!r}", status=400)
            answer = Answer(answer) if isinstance(answer, str) else answer
            self._stopping.wait(answer.delay)
            return answer

    def _tags(self):
        called = [request.body["model"] for request in self.requests if request.format and "model" in request.body]
        names = dict.fromkeys(name if ":" in name else f"{name}:latest" for name in self.models + called)
        return {"models": [{"name": name, "model": name, "digest": self.digest, "size": 1} for name in names]}


class _Listener(ThreadingHTTPServer):
    request_queue_size = 256

    def server_bind(self):
        # The base class looks up the host's name here, which can take seconds.
        self.socket.bind(self.server_address)
        self.server_address = self.socket.getsockname()
        self.server_port = self.server_address[1]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        connections = self.server.owner._connections
        connections.add(self.connection)
        with suppress(ConnectionError):  # Clients hang up on time-outs, and at the end of a stream.
            super().handle()
        connections.discard(self.connection)

    def log_message(self, *arguments):
        pass

    def do_GET(self):
        owner = self.server.owner
        owner.lookups.append(self.path)
        route = self.path.partition("?")[0]
        if route.endswith("/api/tags"):
            self._send_json(200, owner._tags())
        elif route.endswith("/models"):
            self._send_json(200, {"object": "list", "data": [{"id": name, "object": "model"} for name in owner.models]})
        else:
            self._send_json(404, {"error": "not found"})

    def do_POST(self):
        owner = self.server.owner
        request = Request.read(self.path, self.headers, self._read_body())
        if self.path.endswith("/api/show"):
            owner.lookups.append(self.path)
            self._send_json(200, {"template": "", "model_info": {}, "capabilities": ["completion", "tools"]})
            return
        # Counted out before the reply is sent, or the client's next request could overlap with this one.
        with owner._counted(request) as number:
            answer = owner._answer(request)
        if answer.raw is not None:
            body = answer.raw.encode() if isinstance(answer.raw, str) else answer.raw
            self._send(answer.status, "application/json", body, answer.headers)
        elif answer.status != 200:
            message = answer.text or answer.error_in_body or f"scripted error {answer.status}"
            self._send_json(answer.status, error_document(request.format, message, answer.status), answer.headers)
        elif request.format is None:
            self._send_json(200, {"text": answer.text}, answer.headers)
        else:
            content_type, body = render(request, answer, number)
            if isinstance(body, bytes):
                self._send(200, content_type, body, answer.headers)
            else:
                self._stream(content_type, body, answer)

    def _read_body(self):
        if self.headers.get("transfer-encoding", "").lower() != "chunked":
            return self.rfile.read(int(self.headers.get("content-length", 0)))
        chunks = []
        while size := int(self.rfile.readline().strip() or b"0", 16):
            chunks.append(self.rfile.read(size))
            self.rfile.readline()
        self.rfile.readline()
        return b"".join(chunks)

    def _head(self, status, headers, extra):
        headers = headers | {name.lower(): value for name, value in extra.items()}
        lines = [f"HTTP/1.1 {status} {self.responses.get(status, ['Scripted'])[0]}"]
        lines += [f"{name}: {value}" for name, value in headers.items()]
        self.close_connection |= headers.get("connection") == "close"
        return "\r\n".join([*lines, "", ""]).encode("latin-1")

    def _send_json(self, status, document, headers=None):
        self._send(status, "application/json", json.dumps(document).encode(), headers or {})

    def _send(self, status, content_type, body, headers):
        self.wfile.write(
            self._head(status, {"content-type": content_type, "content-length": len(body)}, headers) + body
        )

    def _stream(self, content_type, chunks, answer):
        self.wfile.write(
            self._head(200, {"content-type": content_type, "transfer-encoding": "chunked"}, answer.headers)
        )
        for index, chunk in enumerate(chunks):
            if index and answer.between_chunks:
                answer.between_chunks()
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")
