"""DeepEval, with no display, no cache and one HTTP client.

It does not call the app. So the model call is made in the first metric, under DeepEval's own client and concurrency.
"""

import task
from deepeval import evaluate
from deepeval.evaluate import AsyncConfig, CacheConfig, DisplayConfig
from deepeval.metrics import BaseMetric
from deepeval.test_case import LLMTestCase

mode, questions = task.arguments()
if mode != "instant":
    from deepeval.models import OpenAIModel
    from openai import DefaultAsyncHttpxClient

    model = OpenAIModel(task.MODEL, base_url=task.base_url(), async_http_client=DefaultAsyncHttpxClient())


class Metric(BaseMetric):
    def __init__(self, check):
        self.check, self.threshold = check, 1

    @property
    def __name__(self):
        return self.check.__name__

    def measure(self, test_case, *_, **__):
        return self._judge(test_case.actual_output)

    async def a_measure(self, test_case, *_, **__):
        if self.check is task.CHECKS[0]:
            return self._judge((await model.a_generate(test_case.input))[0])
        return self.measure(test_case)

    def is_successful(self):
        return self.success

    def _judge(self, answer):
        self.success = self.check(answer)
        self.score = float(self.success)
        return self.score


results = evaluate(
    [LLMTestCase(input=each, actual_output=task.instant(each)) for each in questions],
    list(map(Metric, task.CHECKS)),
    async_config=AsyncConfig(run_async=mode != "instant", max_concurrent=task.CONCURRENCY),
    cache_config=CacheConfig(write_cache=False),
    display_config=DisplayConfig(show_indicator=False, print_results=False, inspect_after_run=False),
)
task.report(sum(each.success for each in results.test_results))
