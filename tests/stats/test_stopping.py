from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from evaltap.stats.paired import compare_rates
from evaltap.stats.stopping import EarlyStop

BASELINE = [(1, 1)] * 80 + [(0, 1)] * 20


def test_the_order_is_seeded_and_takes_passes_and_failures_in_turn():
    order = EarlyStop(BASELINE, seed=1).order
    assert order == EarlyStop(BASELINE, seed=1).order != EarlyStop(BASELINE, seed=2).order
    assert sorted(order) == list(range(100))
    assert [BASELINE[index][0] for index in order] == [1, 0] * 20 + [1] * 60


def test_failures_that_finish_first_do_not_decide():
    stop = EarlyStop(BASELINE)
    for index in stop.order[-5:]:
        stop.record(index, 0, 1)
    assert stop.worse is None
    for index in stop.order[:-5]:
        stop.record(index, 1, 1)
    assert stop.worse is False


def test_a_collapse_is_seen_within_ten_cases():
    stop = EarlyStop(BASELINE)
    for index in stop.order[:10]:
        stop.record(index, 0, 1)
    assert stop.worse is True


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4), st.integers(4, 9)), min_size=1, max_size=20))
def test_there_is_always_an_answer_by_the_end(clusters):
    stop = EarlyStop([(base, trials) for base, _, trials in clusters])
    for index, (_, new, trials) in enumerate(clusters):
        stop.record(index, new, trials)
    assert stop.worse is not None


@given(st.lists(st.integers(1, 30), min_size=1, max_size=5))
def test_too_few_clusters_to_be_significant_are_never_called_worse(sizes):
    stop = EarlyStop([(size, size) for size in sizes])
    for index, size in enumerate(sizes):
        stop.record(index, 0, size)
    assert compare_rates(Counter((size, size, 0, size) for size in sizes)).verdict != "worse"
    assert stop.worse is False


def test_more_repeats_in_the_new_run_do_not_look_like_a_drop():
    stop = EarlyStop([(1, 1)] * 30)
    for turn, index in enumerate(stop.order):
        stop.record(index, 4 if turn % 3 == 2 else 5, 5)
    assert stop.worse is False
