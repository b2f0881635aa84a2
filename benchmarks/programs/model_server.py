"""An OpenAI-compatible server with one answer. It prints its port, and ends when its standard input closes.

It is written on bare asyncio because it shares the cores with the contestant, and must cost next to nothing.
`POST /reset` with a latency in seconds returns what was seen since the last reset.
"""

import asyncio
import json
import re
import sys
from time import monotonic

import task

CONTENT_LENGTH = re.compile(rb"(?im)^content-length: *(\d+)")


def response(document, status="200 OK"):
    body = json.dumps(document)
    return f"HTTP/1.1 {status}\r\ncontent-type: application/json\r\ncontent-length: {len(body)}\r\n\r\n{body}".encode()


COMPLETION = response(
    {
        "id": "chatcmpl-benchmark",
        "object": "chat.completion",
        "created": 1,
        "model": task.MODEL,
        "choices": [{"index": 0, "message": {"role": "assistant", "content": task.ANSWER}, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 15, "completion_tokens": 50, "total_tokens": 65},
    }
)


class Traffic:
    def __init__(self, latency):
        self.latency = latency
        self.bodies = set()
        self.calls = self.bytes = self.waiting = self.most_at_once = 0
        self.first = self.last = 0.0

    def take(self, body, transport):
        self.first = self.first or monotonic()
        self.bodies.add(hash(body))
        self.calls += 1
        self.bytes += len(body)
        self.waiting += 1
        self.most_at_once = max(self.most_at_once, self.waiting)
        asyncio.get_running_loop().call_later(self.latency, self.answer, transport)

    def answer(self, transport):
        self.waiting -= 1
        self.last = monotonic()
        if not transport.is_closing():
            transport.write(COMPLETION)

    def totals(self):
        return {
            "calls": self.calls,
            "distinct": len(self.bodies),
            "bytes": self.bytes,
            "most_at_once": self.most_at_once,
            "seconds": self.last - self.first,
        }


class Connection(asyncio.Protocol):
    traffic = Traffic(0)

    def connection_made(self, transport):
        self.transport, self.received = transport, b""

    def data_received(self, data):
        # No client pipelines, so there is at most one request here.
        self.received += data
        head, complete, body = self.received.partition(b"\r\n\r\n")
        length = CONTENT_LENGTH.search(head)
        if not complete or (length and len(body) < int(length[1])):
            return
        self.received = b""
        if head.startswith(b"POST /v1/chat/completions "):
            self.traffic.take(body, self.transport)
        elif head.startswith(b"POST /reset "):
            self.transport.write(response(self.traffic.totals()))
            Connection.traffic = Traffic(float(body))
        else:
            self.transport.write(response({}, "404 Not Found"))


async def serve():
    server = await asyncio.get_running_loop().create_server(Connection, "127.0.0.1", 0, backlog=4 * task.CONCURRENCY)
    print(server.sockets[0].getsockname()[1], flush=True)
    await asyncio.to_thread(sys.stdin.read)


if __name__ == "__main__":
    asyncio.run(serve())
