"""`features_in_python.py JOB SHAPE CASES [RUN or RUNS]`: the jobs of `features.py` that use the Python API."""

import json
import sys
from pathlib import Path

import shapes
import task

import evaltap
from evaltap import checks


def evaluate(name):
    """The rows come from a generator, so all the memory is evaltap's."""
    suite = json.loads(Path("suite.yaml").read_bytes())
    built = [getattr(checks, kind)(**options) for check in suite["checks"] for kind, options in check.items()]
    rows = ({"question": shapes.question(shape, number)} for number in range(cases))
    return evaltap.evaluate(shapes.agent if shape == "agent" else shapes.answer, rows, built, experiment_prefix=name)


job, shape, cases = sys.argv[1], sys.argv[2], int(sys.argv[3])
if job == "evaluate":
    task.report(evaluate("python").summary.passed)
elif job == "read":
    scores = (row["evaluation_results"]["results"] for row in evaltap.get_run(sys.argv[4]))
    task.report(sum(all(score.status == "passed" for score in each) for each in scores))
else:
    task.report(min(evaluate(f"suite {number % 10}").summary.passed for number in range(int(sys.argv[4]))))
