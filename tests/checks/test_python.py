from decimal import Decimal
from functools import partial
from types import SimpleNamespace

import numpy
import pytest
from grading import grade
from hypothesis import given
from hypothesis import strategies as st

from evaltap import InputError, checks
from evaltap.checks.verdicts import read_verdicts
from evaltap.core.errors import CheckError

RETURNS = {
    "passed": [True, 1, 1.0, numpy.True_, Decimal(1), sum([0.1] * 10), {"score": 1}, {"score": 1, "error": None}],
    "failed": [False, 0, 0.999, numpy.False_, {"score": 0, "value": "good"}, {"value": False}, [{"score": 0}]],
    "measured": ["good", 7, -1, {"value": "good"}, {"comment": "noted"}],
    "skipped": [{"skip": "no reference"}],
    "error": [
        *(None, "", b"yes", {}, [], [True], (True, "why"), float("nan"), float("inf"), ValueError("no"), object()),
        *({"score": None}, {"score": None, "comment": "no reply"}, {"score": "1"}, {"score": [1]}, {"pass": True}),
        *({"results": []}, {"results": True}, {"results": [{"score": 1}], "score": 0}, numpy.array([True, True])),
        *({"score": 1, "error": "timed out"}, {"score": 1, "pass": False}, {"score": 0, "skip": True}),
        SimpleNamespace(score=1, success=False),
        SimpleNamespace(score=None, comment="no reply", model_fields_set={"score", "comment"}),
    ],
}


@pytest.mark.parametrize(("status", "returned"), [(status, each) for status in RETURNS for each in RETURNS[status]])
def test_what_a_check_returns(status, returned):
    assert grade(checks.python(lambda answer: returned)).status == status


@given(
    st.recursive(
        st.none() | st.text() | st.floats(max_value=0.99) | st.just(False),
        lambda inner: (
            st.lists(inner)
            | st.dictionaries(st.sampled_from(["score", "value", "results", "comment", "key", "skip"]), inner)
        ),
        max_leaves=6,
    )
)
def test_nothing_passes_without_true_or_one(returned):
    try:
        scores = read_verdicts(returned, "check")
    except CheckError:
        return
    assert scores and "passed" not in [score.status for score in scores]


@pytest.mark.parametrize(("returned", "status"), [(4, "passed"), (1, "failed"), (False, "failed"), ("4", "error")])
def test_a_threshold(returned, status):
    assert grade(checks.python(lambda answer: returned, threshold=4)).status == status


@pytest.mark.parametrize("threshold", ["high", float("nan"), float("-inf")])
def test_a_threshold_is_a_number(threshold):
    with pytest.raises(InputError, match="not a number"):
        checks.python(lambda answer: 1, threshold=threshold)


@pytest.mark.parametrize(
    "function",
    [
        lambda outputs, wrong_name: True,
        lambda wrong_name, outputs: True,
        lambda output, reference: True,
        lambda prediction, gold: True,
        lambda gold, run: True,
        lambda text: True,
        lambda *anything: True,
        bool,
    ],
)
def test_parameters_that_would_get_the_wrong_thing(function):
    with pytest.raises(InputError):
        checks.python(function)


def test_two_unknown_names_get_a_run_and_an_example_which_cannot_be_compared():
    assert grade(checks.python(lambda r, e: r.outputs == e.outputs), "부산", "부산").status == "passed"
    assert grade(checks.python(lambda got, banned: got != banned), "부산", "부산").status == "error"


def test_a_value_that_the_user_gave_is_not_replaced():
    def same(answer, expected):
        return answer == expected

    for function in (partial(same, expected="대구"), lambda answer, expected="대구": same(answer, expected)):
        assert grade(checks.python(function), "부산", "부산").status == "failed"
    assert grade(checks.python(lambda answer, expected=None: same(answer, expected)), "부산", "부산").status == "passed"
