"""Async apps on aiohttp. As a program, the floor: the same calls and checks with no harness."""

import asyncio
from functools import cache

import aiohttp
import task

session = cache(aiohttp.ClientSession)


async def send(request):
    async with session().post(f"{task.base_url()}/chat/completions", json=request) as response:
        return (await response.json())["choices"][0]["message"]["content"]


async def ask(question):
    return await send(task.chat(question))


async def agent(question, calls):
    """Each step resends the history, which grows by the reply and a kilobyte that no other step has."""
    request = task.chat(question)
    for step in range(calls):
        answer = await send(request)
        found = f"Step {step} of {question} ".ljust(1000, ".")
        request["messages"] += [{"role": "assistant", "content": answer}, {"role": "user", "content": found}]
    return answer


async def ask_all(questions):
    async def work():
        return sum([task.passes(await ask(question)) for question in questions])

    async with session():
        return sum(await asyncio.gather(*(work() for _ in range(task.CONCURRENCY))))


if __name__ == "__main__":
    task.report(asyncio.run(ask_all(iter(task.arguments()[1]))))
