"""Apps for `features.py`, on invented data. A question starts with the name of its input and its number."""

import json
import os
from functools import cache

STEPS = 50
# The worse app breaks one case in this many.
BROKEN_EVERY = 100
_TOOLS = [{"type": "function", "function": {"name": "look_up", "parameters": {"type": "object"}}}]


def question(shape, number):
    wish = "영화 두 편을 추천해 주세요." if shape in ("korean", "million-csv") else "name two invented films."
    return f"{shape} {number} {wish}"


def number_of(question):
    return int(question.split(maxsplit=2)[1])


@cache
def _megabyte():
    lines = (
        f"Scene {n} of Harbour Lights runs {n % 89} minutes. 항구의 불빛 {n}장면은 조용합니다.\n" for n in range(11_000)
    )
    return "".join(lines)


def answer(question):
    shape, number, _ = question.split(maxsplit=2)
    if shape == "long":
        return f"OK {number}. {_megabyte()}"
    if shape == "korean":
        return f"OK {number}번 손님께는 항구의 불빛을 추천합니다. 관객은 삼만 명이었고 표는 12,000원이에요. " * 3
    return f"OK {number}. Harbour Lights and The Long Field suit the request."


def worse(question):
    return answer(question) if number_of(question) % BROKEN_EVERY else "Sorry."


def agent(question, system="Be brief."):
    """Calls a tool until the model stops asking. Each result is a kilobyte."""
    from urllib.request import Request, urlopen

    messages = [{"role": "system", "content": system}, {"role": "user", "content": question}]
    while True:
        body = json.dumps({"model": "scripted", "messages": messages, "tools": _TOOLS}).encode()
        request = Request(f"{os.environ['OLLAMA_HOST']}/v1/chat/completions", body)
        with urlopen(request) as response:
            message = json.load(response)["choices"][0]["message"]
        if not message.get("tool_calls"):
            return message["content"]
        found = f"Page {len(messages)} for {question} Harbour Lights, The Long Field. ".ljust(1000, ".")
        messages += [message, {"role": "tool", "tool_call_id": message["tool_calls"][0]["id"], "content": found}]


def careless_agent(question):
    return agent(question, "Be quick.")


def worse_agent(question):
    output = agent(question)
    return output if number_of(question) % BROKEN_EVERY else "Sorry."
