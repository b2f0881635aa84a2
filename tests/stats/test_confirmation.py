from collections import Counter

import pytest
from scipy.special import beta

from evaltap.stats.confirmation import Confirmation, samples_needed

BROKE, FIXED, STEADY = (1, 1, 0, 1), (0, 1, 1, 1), (1, 1, 1, 1)


def drive(pairs, passes=lambda case, sample: False, allowed=0):
    confirmation = Confirmation({str(index): pair for index, pair in enumerate(pairs)}, allowed)
    calls = Counter()
    while batch := confirmation.pending():
        for case in batch:
            calls[case] += 1
            confirmation.record(case, passed=passes(case, calls[case]))
    return confirmation, calls


@pytest.mark.parametrize("cases", [30, 10_000])
def test_a_steady_app_pays_the_same_few_calls_at_any_size(cases):
    confirmation, calls = drive([BROKE] * 3 + [STEADY] * cases)
    assert confirmation.failed
    assert (confirmation.confirmed, list(confirmation.unsettled)) == (["0"], ["1", "2"])
    assert calls == {"0": 8, "1": 2, "2": 2}


def test_real_fixes_cost_little():
    assert drive([BROKE] + [FIXED] * 50 + [STEADY] * 50)[1] == {"0": 12}


def test_sampling_stops_at_the_first_pass_and_raises_the_bar_for_the_rest():
    confirmation, calls = drive([BROKE] * 2 + [STEADY] * 98, lambda case, sample: (case, sample) == ("0", 3))
    assert (confirmation.cleared, confirmation.confirmed) == (["0"], ["1"])
    assert calls == {"0": 3, "1": 24}


@pytest.mark.parametrize(("allowed", "confirmed", "failed"), [(1, 2, True), (2, 3, True), (3, 3, False)])
def test_some_broken_cases_can_be_allowed(allowed, confirmed, failed):
    confirmation, _ = drive([BROKE] * 3 + [STEADY] * 27, allowed=allowed)
    assert (len(confirmation.confirmed), confirmation.failed) == (confirmed, failed)


def test_repeats_count_as_evidence():
    confirmation, calls = drive([(5, 5, 0, 5), (5, 5, 1, 5), (4, 5, 0, 5)] + [(5, 5, 5, 5)] * 27)
    assert (confirmation.confirmed, calls) == (["0"], {})


@pytest.mark.parametrize(("base", "new"), [(1, 1), (1, 3), (2, 1)])
def test_the_count_is_the_least_that_rules_out_a_wholly_flaky_suite(base, new):
    needed = samples_needed(500, flaky=500, base_repeats=base, new_repeats=new)
    assert 500 * beta(base + 1, new + needed + 1) <= 0.03 < 500 * beta(base + 1, new + needed)
