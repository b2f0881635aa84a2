"""evaltap's `evaluate`. `worse` is the instant app with every hundredth answer wrong."""

import task

from evaltap import evaluate

mode, questions = task.arguments()
wrong = set(questions[::100]) if mode == "worse" else set()


def worse(question):
    return "[]" if question in wrong else task.ANSWER


results = evaluate(worse if wrong else task.instant, [{"question": each} for each in questions], task.CHECKS)
task.report(results.summary.passed, run=results.id)
