"""Scores for grounding.py from DeepEval's faithfulness: ANSWERS OUT MODEL URL STEP, on every STEP-th answer.

Run it in DeepEval's own environment. As for evaltap's judge, the server holds each reply to its schema, and no reason
is asked for. `penalize_ambiguous_claims` makes an unsupported claim count against an answer, as BEGIN's labels do.
"""

import json
import os
import sys
import time
from pathlib import Path

os.environ.update(DEEPEVAL_TELEMETRY_OPT_OUT="1", DEEPEVAL_UPDATE_WARNING_OPT_IN="0", DEEPEVAL_DISABLE_DOTENV="1")

from deepeval.metrics import FaithfulnessMetric
from deepeval.models import DeepEvalBaseLLM
from deepeval.test_case import LLMTestCase
from openai import OpenAI

answers, out, model, url, step = sys.argv[1:]


class Served(DeepEvalBaseLLM):
    def load_model(self):
        return OpenAI(base_url=url, api_key="none")

    def generate(self, prompt, schema):
        form = {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema.model_json_schema()}}
        messages = [{"role": "user", "content": prompt}]
        reply = self.model.chat.completions.create(
            model=model, messages=messages, response_format=form, temperature=0, max_tokens=512
        )
        return schema.model_validate_json(reply.choices[0].message.content)

    async def a_generate(self, prompt, schema):
        return self.generate(prompt, schema)

    def get_model_name(self):
        return model


metric = FaithfulnessMetric(model=Served(), include_reason=False, async_mode=False, penalize_ambiguous_claims=True)
rows = [json.loads(line) for line in Path(answers).read_text(encoding="utf-8").splitlines()]
with Path(out).open("w", encoding="utf-8", buffering=1) as file:
    for row in [row for row in rows if "edit" not in row][:: int(step)]:
        case = LLMTestCase(input=row["input"], actual_output=row["output"], retrieval_context=[row["context"]])
        started = time.perf_counter()
        try:
            score = metric.measure(case, _show_indicator=False)
        except ValueError:  # A reply ran on to the token limit.
            score = None
        file.write(json.dumps({"id": row["id"], "score": score, "seconds": time.perf_counter() - started}) + "\n")
