"""A connection that the garbage collector closed never disturbs the next owner of its descriptor's number."""

import asyncio
import fcntl
import gc
import os
import socket

import pytest

from evaltap import aevaluate, evaluate


def heard(answer):
    return answer == "heard"


def outcome(results):
    [row] = results.rows()
    return row["status"], row["error"]


async def listen_on(number, meanwhile):
    """Wait for a reply on a new connection that has this number, as the next model call would."""
    loop = asyncio.get_running_loop()
    with socket.socket() as spare:
        # Held at once, so that neither end of the pair gets it.
        taken = spare.detach() if spare.fileno() == number else fcntl.fcntl(spare, fcntl.F_DUPFD, number)
    assert taken == number
    ours, theirs = socket.socketpair()
    with ours, theirs:
        os.dup2(ours.fileno(), number)
        with socket.socket(fileno=number) as connection:
            readable = asyncio.Event()
            loop.add_reader(number, readable.set)
            try:
                await meanwhile()
                theirs.send(b"heard")
                await readable.wait()
            finally:
                loop.remove_reader(number)
            return connection.recv(5).decode()


def test_an_sdk_client_that_an_earlier_run_left_open(server):
    from openai import AsyncOpenAI

    clients, numbers = [AsyncOpenAI(base_url=f"{server.url}/v1", api_key="key")], []

    async def earlier(question):
        create = clients[0].chat.completions.with_raw_response.create
        reply = await create(model="m", messages=[{"role": "user", "content": question}])
        numbers.append(reply.http_response.extensions["network_stream"].get_extra_info("socket").fileno())
        return reply.parse().choices[0].message.content

    async def later(question):
        before = asyncio.all_tasks()
        clients.clear()
        gc.collect()
        closing = asyncio.all_tasks() - before
        assert closing
        return await listen_on(numbers[0], lambda: asyncio.wait(closing))

    for app in (earlier, later):
        assert outcome(evaluate(app, [{"question": "heard"}], [heard], timeout=20)) == ("passed", None)


class Idle(asyncio.Protocol):
    """After the peer's last byte the loop no longer watches the connection, so it can be collected."""

    def __init__(self, ended, lost):
        self.ended, self.lost = ended, lost

    def eof_received(self):
        self.ended.set()
        return True

    def connection_lost(self, error):
        self.lost.set()


class Client:
    def __init__(self, transport, revived):
        self.transport, self.revived, self.cycle = transport, revived, self

    def __del__(self):
        self.revived.append(self.transport)


async def use_after_collection(use):
    ended, lost, revived = asyncio.Event(), asyncio.Event(), []
    ours, theirs = socket.socketpair()
    theirs.close()
    number = ours.fileno()
    transport, _ = await asyncio.get_running_loop().create_connection(lambda: Idle(ended, lost), sock=ours)
    await ended.wait()
    if use == "resume_reading":
        transport.pause_reading()
    client = Client(transport, revived)
    del ours, transport, client
    gc.collect()

    async def meanwhile():
        getattr(revived[0], use)(*[b"goodbye"] * (use == "write"))
        await lost.wait()

    return await listen_on(number, meanwhile)


@pytest.mark.parametrize("use", ["close", "abort", "write", "pause_reading", "resume_reading"])
def test_any_use_of_a_collected_connection(use):
    assert outcome(evaluate(use_after_collection, [{"use": use}], [heard], timeout=20)) == ("passed", None)


def test_on_the_callers_loop():
    results = asyncio.run(aevaluate(use_after_collection, [{"use": "close"}], [heard], timeout=20))
    assert outcome(results) == ("passed", None)
