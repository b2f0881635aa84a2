from collections import Counter, defaultdict
from itertools import combinations
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evaltap.core.case import Case
from evaltap.core.score import Result, Score, outcome_of
from evaltap.engine.naming import numbered, statuses_by_name
from evaltap.engine.tally import Tally
from evaltap.stats.rates import rate_interval

# Two checks of one kind, and one of another.
CHECKS = {"contains": "contains@1", "contains_2": "contains@2", "mine": "mine@3"}
STATUS = st.sampled_from(["passed", "passed", "passed", "failed", "error", "skipped", "measured"])
EXECUTION = st.sampled_from(["crashed", "unfinished"]) | st.tuples(STATUS, STATUS, STATUS)


@st.composite
def runs(draw):
    repeats = draw(st.integers(1, 3))
    tags, group = st.sets(st.sampled_from("ab")).map(tuple), st.sampled_from([None, None, "g", "h"])
    executions = st.lists(EXECUTION, min_size=repeats, max_size=repeats)
    rows = draw(st.lists(st.tuples(tags, group, executions), min_size=1, max_size=8))
    return repeats, [(Case(str(n), {}, tags=t, group=g), e) for n, (t, g, e) in enumerate(rows)]


def result_of(execution):
    if execution == "crashed":
        return Result("error", error="boom", not_run=list(CHECKS.values()))
    scores = [Score(name, status, check=CHECKS[name]) for name, status in zip(CHECKS, execution, strict=True)]
    return Result(outcome_of(scores), scores)


def passes(execution):
    return not isinstance(execution, str) and "passed" in execution and not {"failed", "error"} & set(execution)


def naive(rows, trials_of):
    """The rate and interval, from each execution's list of booleans."""
    clusters = defaultdict(list)
    for case, executions in rows:
        clusters[case.group or case.id] += [trial for each in executions for trial in trials_of(each)]
    trials = [trial for cluster in clusters.values() for trial in cluster]
    histogram = Counter((sum(cluster), len(cluster)) for cluster in clusters.values() if cluster)
    return (pytest.approx(fmean(trials)), pytest.approx(rate_interval(histogram))) if trials else (None, None)


def single_checks(execution, indexes=(0, 1, 2)):
    if isinstance(execution, str):
        return [False] * len(indexes) * (execution == "crashed")
    return [execution[i] == "passed" for i in indexes if execution[i] not in ("skipped", "measured")]


@given(runs(), st.randoms())
def test_the_summary_equals_a_naive_count_in_any_order(run, random):
    repeats, rows = run
    slots = [(p, r, e) for p, (_, executions) in enumerate(rows) for r, e in enumerate(executions)]
    random.shuffle(slots)
    tally = Tally([case for case, _ in rows], repeats)
    for position, repeat, execution in slots:
        if execution != "unfinished":
            tally.add(position, repeat, result_of(execution))
    summary, everything = tally.summary(), [slot[2] for slot in slots]

    assert summary.passed == sum(map(passes, everything))
    assert summary.errors == sum(isinstance(each, str) or "error" in each for each in everything)
    assert summary.passed + summary.failed + summary.errors == len(rows) * repeats
    assert summary.app_errors + summary.check_errors + summary.unfinished == summary.errors
    assert (summary.pass_rate, summary.interval) == naive(rows, lambda each: [passes(each)])
    assert (summary.check_pass_rate, summary.check_interval) == naive(rows, single_checks)
    for tag in {tag for case, _ in rows for tag in case.tags}:
        tagged = [row for row in rows if tag in row[0].tags]
        assert (summary.tags[tag].pass_rate, summary.tags[tag].interval) == naive(tagged, lambda e: [passes(e)])
    for index, name in enumerate(CHECKS if set(everything) != {"unfinished"} else ()):
        counted, seen = summary.checks[name], Counter(e if isinstance(e, str) else e[index] for e in everything)
        assert (counted.passed, counted.failed, counted.errors, counted.skipped, counted.not_run) == tuple(
            seen[status] for status in ("passed", "failed", "error", "skipped", "crashed")
        )
        if counted.passed or counted.failed:
            assert (counted.pass_rate, counted.interval) == naive(rows, lambda e, i=index: single_checks(e, [i]))
    for k in range(1, repeats + 1):
        draws = [list(map(passes, drawn)) for _, executions in rows for drawn in combinations(executions, k)]
        assert summary.pass_hat_k[k] == pytest.approx(fmean(map(all, draws)))
        assert summary.pass_at_k[k] == pytest.approx(fmean(map(any, draws)))


@given(st.lists(st.sampled_from(["a", "a_2", "a_3", "b"])))
def test_numbering_makes_names_unique_and_keeps_each_first_one(names):
    unique = numbered(names)
    assert len(set(unique)) == len(names)
    assert all(unique[names.index(name)] == name for name in names)


def test_a_python_check_that_gave_nothing_counts_under_each_of_its_keys():
    returned = ("passed", (("recall", "passed", "f@1"), ("recall_5", "passed", "f@1")), ())
    broke, crashed = ("error", (("f", "error", "f@1"),), ()), ("crashed", (), ("f@1",))
    statuses = statuses_by_name([returned, broke, crashed])
    assert statuses[broke] == {"recall": "error", "recall_5": "error"}
    assert statuses[crashed] == {"recall": "not run", "recall_5": "not run"}
