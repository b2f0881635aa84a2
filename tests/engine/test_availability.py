import pytest
from echo_suites import counts, echo_cases

from evaltap import checks, evaluate, get_run
from evaltap.core.errors import Unavailable
from evaltap.core.trace import ModelCall, Reply
from evaltap.tap import current_scope


def run(statuses, **options):
    """An app that hides its model's failures. Each case's call ends with the next status."""

    def app(q):
        status = statuses.pop(0)
        reply = Reply(error=None if status == 200 else "no")
        current_scope.get().calls.append(ModelCall("openai-chat", "http://m/v1", "m", {}, reply, status))
        return "Sorry"

    return evaluate(app, echo_cases(5), [checks.not_contains("rude")], **options)


def test_three_refusals_in_a_row_stop_the_run_and_count_for_nothing():
    statuses = [200, 401, 401, 401, 200]
    with pytest.raises(Unavailable, match="refused the app's key"):
        run(statuses)
    assert (len(statuses), get_run().summary.passed, get_run().summary.unfinished) == (1, 1, 4)


def test_a_refusal_here_and_there_is_the_case_s_own():
    results = run([403, 200, 403, 200, 403])
    assert (counts(results), results.summary.flags) == ((5, 0, 0), {"the app's last model call failed": 3})


def test_a_short_run_whose_model_never_answered_is_no_pass():
    def app(q):
        call = ModelCall("openai-chat", "http://m/v1", "m", {}, Reply(error="no"), 404)
        current_scope.get().calls.extend([call] * (q == "q0"))
        return q

    with pytest.raises(Unavailable, match="does not know the model"):
        evaluate(app, echo_cases(5), [checks.equals()])
