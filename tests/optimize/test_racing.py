from collections import Counter
from itertools import groupby
from random import Random
from statistics import fmean

import pytest

from evaltap import Case
from evaltap.optimize.candidates import Candidate, Contract
from evaltap.optimize.racing import Race

CASES = [Case(str(n), {}) for n in range(60)]


def race(rates, seed, executions=200):
    """The first rate is the starting prompt's. Returns the winner's place, and each one's executions."""
    dice, spent = Random(seed), Counter()
    entrants = [Candidate(contract=Contract("x" * at) if at else None) for at in range(len(rates))]

    def measure(candidate, cases):
        spent[entrants.index(candidate)] += len(cases)
        return [float(dice.random() < rates[entrants.index(candidate)]) for _ in cases]

    contest = Race(CASES, measure)
    contest.run(entrants[1:], executions)
    return entrants.index(contest.leader), spent


def test_a_race_beats_one_random_draw_within_its_allowance():
    rates = [0.2, 0.5, 0.3, 0.7, 0.4, 0.6]
    races = [race(rates, seed) for seed in range(200)]
    assert fmean(rates[winner] for winner, _ in races) > fmean(rates[1:]) + 0.15
    assert sum(rates[winner] < fmean(rates[1:]) for winner, _ in races) <= 10
    assert all(spent.total() <= 200 for _, spent in races)


def test_clear_losers_cost_one_block():
    assert race([0, 1, 0, 0], seed=0) == (1, {0: 10, 1: 25, 2: 10, 3: 10})


def test_a_candidate_answers_a_stages_cases_in_a_row():
    order = []
    contest = Race(CASES, lambda candidate, cases: order.append(candidate) or [0.5] * len(cases))
    contest.run([Candidate(contract=Contract("x"))], 200)
    assert len(order) == 12
    assert len(list(groupby(order))) == 2


@pytest.mark.parametrize("seed", range(40))
def test_later_races_keep_to_their_allowance_and_never_crown_on_fewer_cases_by_luck(seed):
    dice, spent = Random(seed), []
    contest = Race(CASES, lambda _, cases: spent.append(len(cases)) or [float(dice.random() < 0.5) for _ in cases])
    for number in range(4):
        holder, proven_on, allowance = contest.leader, contest.proven_on, dice.randrange(1, 150)
        spent.clear()
        contest.run([Candidate(contract=Contract(f"{number}{at}")) for at in range(dice.randint(1, 5))], allowance)
        assert sum(spent) <= allowance
        assert contest.proven_on >= proven_on or contest.gain(contest.leader, holder) * contest.proven_on >= 3


def test_the_shorter_prompt_wins_a_tie():
    assert race([0, 1, 1], seed=0)[0] == 1
    assert race([1, 1, 1], seed=0)[0] == 0
