"""Inspect, with no display, no live log, no control server, and its log written once."""

from pathlib import Path

import inspect_ai
import task
from inspect_ai.dataset import Sample
from inspect_ai.log import read_eval_log, write_eval_log
from inspect_ai.model import ModelOutput
from inspect_ai.scorer import Score, accuracy, scorer
from inspect_ai.solver import generate, solver

mode, questions = task.arguments()


@solver
def instant():
    async def answer(state, generate):
        state.output = ModelOutput.from_content("none", task.instant(state.input_text))
        return state

    return answer


def scorer_of(check):
    async def grade(state, target):
        return Score(value=float(check(state.output.completion)))

    return scorer([accuracy()], name=check.__name__)(lambda: grade)()


def score_again(scorers):
    log = read_eval_log(min(Path("logs").glob("*.eval")))
    log = inspect_ai.score(log, scorers, action="overwrite", copy=False, display="none")
    write_eval_log(log, "scored.eval")
    return log


def run(scorers):
    model = {
        "model": f"openai-api/openai/{task.MODEL}",
        "model_args": {"stream": False},
        "max_connections": task.CONCURRENCY,
    }
    steps = instant() if mode == "instant" else generate(cache=mode != "calls")
    [log] = inspect_ai.eval(
        inspect_ai.Task([Sample(each) for each in questions], solver=steps, scorer=scorers),
        **({"model": "none"} if mode == "instant" else model),
        max_samples=task.CONCURRENCY,
        display="none",
        score_display=False,
        ctl_server=False,
        log_dir="logs",
        log_realtime=False,
        log_buffer=len(questions),
        log_header_only=True,
    )
    return log


log = (score_again if mode == "score" else run)(list(map(scorer_of, task.CHECKS)))
task.report(min(round(each.metrics["accuracy"].value * each.scored_samples) for each in log.results.scores))
