import pytest
from echo_suites import chat, counts, echo_cases
from scripted_server import Answer

from evaltap import checks, evaluate, get_run
from evaltap.core.errors import Unavailable


def run(server, statuses):
    server.script = lambda request: Answer("Hello", status=statuses.pop(0))
    return evaluate(lambda q: chat(server.url, q), echo_cases(len(statuses)), [checks.not_contains("rude")])


def test_three_refusals_in_a_row_stop_the_run_and_count_for_nothing(server):
    with pytest.raises(Unavailable, match=r"refused the key .* Check the app's key"):
        run(server, [200, 401, 401, 401, 200])
    assert (len(server.requests), get_run().summary.passed, get_run().summary.unfinished) == (4, 1, 4)


def test_a_refusal_here_and_there_is_the_case_s_own(server):
    results = run(server, [403, 200, 403, 200, 403])
    assert (counts(results), results.summary.flags) == ((5, 0, 0), {"the app's last model call failed": 3})


def test_a_short_run_whose_model_never_answered_is_no_pass(server):
    with pytest.raises(Unavailable, match="does not know the model"):
        run(server, [404, 404])
