"""dspy.Evaluate, calling the model with no adapter and keeping no history. An instant app is fastest on one thread."""

import dspy
import task

mode, questions = task.arguments()
dspy.configure(disable_history=True)
if mode != "instant":
    model = dspy.LM(f"openai/{task.MODEL}", model_type="chat", api_base=task.base_url(), cache=mode != "calls")


def program(question):
    return dspy.Prediction(answer=task.instant(question) if mode == "instant" else model(question)[0])


evaluate = dspy.Evaluate(
    devset=[dspy.Example(question=each).with_inputs("question") for each in questions],
    metric=lambda example, prediction: task.passes(prediction.answer),
    num_threads=1 if mode == "instant" else task.CONCURRENCY,
)
task.report(sum(score for _, _, score in evaluate(program).results))
