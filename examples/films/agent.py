"""Recommends two films, as JSON. It works with Ollama or any other OpenAI-compatible server."""

import os

from openai import OpenAI

MODEL = os.environ.get("FILMS_MODEL", "smollm2:1.7b")
OLLAMA = os.environ.get("OLLAMA_HOST", "127.0.0.1:11434").rstrip("/")

SYSTEM_PROMPT = """You recommend films. Reply with a JSON list of exactly two objects, and nothing else.
Each object has "rank" (1, then 2), "title" and "reason" (one short sentence)."""

if "OPENAI_BASE_URL" in os.environ:
    client = OpenAI(api_key=os.environ.get("OPENAI_API_KEY", "unused"))
else:
    client = OpenAI(base_url=f"{OLLAMA}/v1" if "://" in OLLAMA else f"http://{OLLAMA}/v1", api_key="unused")


def recommend(question: str) -> str:
    reply = client.chat.completions.create(
        model=MODEL,
        messages=[{"role": "system", "content": SYSTEM_PROMPT}, {"role": "user", "content": question}],
        temperature=0,
        max_tokens=300,
    )
    return reply.choices[0].message.content
