"""pydantic-evals, with no progress bar. Model calls use pydantic-ai's direct requests, its lightest client."""

from dataclasses import dataclass

import task
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Evaluator

mode, questions = task.arguments()
if mode != "instant":
    from pydantic_ai import ModelRequest, direct
    from pydantic_ai.models.openai import OpenAIChatModel

    model = OpenAIChatModel(task.MODEL)


@dataclass
class Checks(Evaluator):
    async def evaluate(self, ctx):
        return {check.__name__: check(ctx.output) for check in task.CHECKS}


async def app(question):
    if mode == "instant":
        return task.instant(question)
    return (await direct.model_request(model, [ModelRequest.user_text_prompt(question)])).text


dataset = Dataset(name="films", cases=[Case(name=each, inputs=each) for each in questions], evaluators=[Checks()])
report = dataset.evaluate_sync(app, max_concurrency=task.CONCURRENCY, progress=False)
task.report(sum([each.value for each in case.assertions.values()] == [True] * 3 for case in report.cases))
