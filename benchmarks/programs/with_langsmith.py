"""LangSmith, uploading and tracing nothing. It has no model client, so its app uses the openai SDK."""

import asyncio
from uuid import UUID

import langsmith
import task
from langsmith.schemas import Example

mode, questions = task.arguments()
options = {
    "data": [
        Example(id=UUID(int=number), dataset_id=UUID(int=1), inputs={"question": question})
        for number, question in enumerate(questions, 1)
    ],
    "upload_results": False,
    "disable_evaluator_tracing": True,
}


def evaluator(check):
    def blocking(outputs):
        return {"key": check.__name__, "score": check(outputs["answer"])}

    # `aevaluate` would send a blocking one to a thread.
    async def awaitable(outputs):
        return blocking(outputs)

    return blocking if mode == "instant" else awaitable


def instant(inputs):
    return {"answer": task.instant(inputs["question"])}


async def call_model(evaluators):
    from app_openai import ask

    async def app(inputs):
        return {"answer": await ask(inputs["question"])}

    results = await langsmith.aevaluate(app, evaluators=evaluators, max_concurrency=task.CONCURRENCY, **options)
    return [row async for row in results]


evaluators = list(map(evaluator, task.CHECKS))
if mode == "instant":
    rows = langsmith.evaluate(instant, evaluators=evaluators, max_concurrency=0, **options)
else:
    rows = asyncio.run(call_model(evaluators))
task.report(sum([each.score for each in row["evaluation_results"]["results"]] == [True] * 3 for row in rows))
