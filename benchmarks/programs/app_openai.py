"""Apps on the openai SDK."""

from functools import cache

import openai
import task

client, async_client = cache(openai.OpenAI), cache(openai.AsyncOpenAI)


async def ask(question):
    return (await async_client().chat.completions.create(**task.chat(question))).choices[0].message.content


def ask_repeatedly(question, calls):
    for step in range(calls):
        answer = client().chat.completions.create(**task.chat(f"{question} {step}")).choices[0].message.content
    return answer
