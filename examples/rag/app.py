"""Answers questions about an invented ferry line from its documents, on Ollama or any OpenAI-compatible server."""

import os

from openai import OpenAI
from retriever import search

MODEL = os.environ.get("RAG_MODEL", "smollm2:1.7b")
OLLAMA = os.environ.get("OLLAMA_HOST", "127.0.0.1:11434").rstrip("/")

SYSTEM_PROMPT = """Answer from the sources only, in one short sentence, in the language of the question.
End with the number of the source you used in square brackets, like this: The museum has four floors [21].
If the sources do not hold the answer, say only: I don't know."""

if "OPENAI_BASE_URL" in os.environ:
    client = OpenAI(api_key=os.environ.get("OPENAI_API_KEY", "unused"))
else:
    client = OpenAI(base_url=f"{OLLAMA}/v1" if "://" in OLLAMA else f"http://{OLLAMA}/v1", api_key="unused")


def answer(question: str) -> dict:
    sources = search(question)
    listed = "\n".join(f"[{source['id']}] {source['text']}" for source in sources)
    reply = client.chat.completions.create(
        model=MODEL,
        messages=[
            {"role": "system", "content": SYSTEM_PROMPT},
            {"role": "user", "content": f"Sources:\n{listed}\n\nQuestion: {question}"},
        ],
        temperature=0,
        max_tokens=96,
    )
    return {"answer": reply.choices[0].message.content, "sources": sources}
