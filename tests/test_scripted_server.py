import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from scripted_server import Answer, ScriptedServer

CHAT = {"model": "m", "messages": [{"role": "user", "content": "hi"}]}


def test_requests_run_side_by_side(server):
    together = threading.Barrier(4)
    server.script = lambda request: str(together.wait(10))
    with httpx.Client(base_url=server.url) as client, ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: client.post("/api/chat", json=CHAT), range(4)))
    assert server.peak_in_flight == 4


def test_one_at_a_time():
    inside, seen = [], []

    def script(request):
        inside.append(request)
        time.sleep(0.01)
        seen.append(len(inside))
        return inside.pop().user

    with ScriptedServer(script, one_at_a_time=True) as server, httpx.Client() as client, ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: client.post(f"{server.url}/api/chat", json=CHAT), range(4)))
    assert seen == [1] * 4


def test_an_error_with_headers_keeps_the_connection(server):
    server.script = lambda request: Answer("slow down", status=429, headers={"Retry-After": "2"})
    with httpx.Client(base_url=server.url) as client:
        first, second = (client.post("/api/chat", json=CHAT) for _ in range(2))
    assert (first.status_code, first.headers["retry-after"], first.json()) == (429, "2", {"error": "slow down"})
    assert first.extensions["network_stream"] is second.extensions["network_stream"]
    assert server.peak_in_flight == 1


def test_a_broken_script_fails_the_test():
    with pytest.raises(ZeroDivisionError), ScriptedServer(lambda request: 1 / 0) as server:
        httpx.post(f"{server.url}/api/chat", json=CHAT)
