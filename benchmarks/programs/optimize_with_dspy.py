"""Optimises a suite's prompt with MIPROv2 or GEPA, and prints the share of test cases that the result passes."""

import json
import sys
from pathlib import Path

import dspy

from evaltap import dspy_examples, dspy_metric

PROPOSAL_TOKENS, FIELD_MARKER_TOKENS = 200, 24

method, path, seed = sys.argv[1], sys.argv[2], int(sys.argv[3])
suite = json.loads(Path(path).read_bytes())
model, prompt = suite["model"], suite["target"]["prompt"]
dspy.configure_cache(enable_disk_cache=False)


class LocalModel(dspy.LM):
    """DSPy cannot look this model up. Without a schema to hold its replies to, MIPROv2 crashes on a proposal."""

    supports_response_schema = True

    @property
    def supported_params(self):
        return super().supported_params | {"response_format"}


def language_model(**options):
    return LocalModel(model["name"], api_base=model["url"], api_key="none", model_type="chat", num_retries=0, **options)


dspy.configure(lm=language_model(temperature=0, max_tokens=model["max_tokens"] + FIELD_MARKER_TOKENS))
proposer = language_model(temperature=1, max_tokens=PROPOSAL_TOKENS)
instructions = f"{prompt['system']}\n{prompt['user'].removesuffix('{{ message }}').removesuffix('Message: ')}".strip()
train, validation, test = (dspy_examples(path, split, output="answer") for split in ("train", "validation", "test"))
is_data = isinstance(train[0].answer, dict)
fields = {"message": dspy.InputField(), "answer": (dict if is_data else str, dspy.OutputField())}
program = dspy.Predict(dspy.make_signature(fields, instructions))
share_passed = dspy_metric(path)


def metric(example, prediction, trace=None):
    return share_passed(example, json.dumps(prediction.answer) if is_data else prediction.answer, trace)


def metric_with_feedback(example, prediction, *_, **__):
    score = metric(example, prediction)
    feedback = "Correct." if score == 1 else f"Wrong. The right answer is {json.dumps(example.answer)}."
    return dspy.Prediction(score=score, feedback=feedback)


if method == "miprov2":
    optimiser = dspy.MIPROv2(metric, prompt_model=proposer, auto="light", num_threads=1, max_errors=10**6, seed=seed)
else:
    optimiser = dspy.GEPA(metric_with_feedback, reflection_lm=proposer, auto="light", num_threads=1, seed=seed)
with dspy.context(max_errors=10**6):
    optimised = optimiser.compile(program, trainset=train, valset=validation)
    passes = dspy.Evaluate(devset=test, metric=lambda *pair: metric(*pair) == 1, num_threads=1)(optimised).results
print(json.dumps({"score": sum(passed for *_, passed in passes) / len(test)}))
