"""A blocking app on httpx."""

from functools import cache

import httpx
import task

client = cache(httpx.Client)


def ask_repeatedly(question, calls):
    for step in range(calls):
        response = client().post(f"{task.base_url()}/chat/completions", json=task.chat(f"{question} {step}"))
        answer = response.json()["choices"][0]["message"]["content"]
    return answer
