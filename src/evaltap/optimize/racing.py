"""Candidates meet the same validation cases, and those that fall behind stop costing calls."""

from collections.abc import Callable, Sequence
from math import ceil, log2, sqrt
from statistics import fmean

from evaltap.core.case import Case
from evaltap.optimize.candidates import Candidate

# After this many cases, a candidate is held against the best so far.
_BLOCK = 10
_FIRST_STAGE = 16
# In standard errors. A candidate that is dropped by mistake costs only a chance: the verdict has its own test.
_CLEAR_LEAD = 1.7

Measure = Callable[[Candidate, Sequence[Case]], list[float]]


class Race:
    def __init__(self, cases: Sequence[Case], measure: Measure) -> None:
        self.cases = list(cases)
        self.leader = Candidate()
        # For each candidate, the share of checks that it passed, by case.
        self.shares: dict[Candidate, dict[str, float]] = {self.leader: {}}
        self._measure = measure
        self._executions = 0

    @property
    def proven_on(self) -> int:
        """How many cases a challenger must meet to take the lead on points. With fewer it may only be lucky."""
        return len(self.shares[self.leader])

    def run(self, challengers: Sequence[Candidate], executions: int) -> None:
        """Halve the field in stages of equal cost. The likeliest challenger comes first, and sets the bar."""
        holder, proven_on, self._executions = self.leader, self.proven_on, executions
        self.cases.sort(key=lambda case: (case.id not in self.shares[holder], self._tells_nothing(case)))
        self.shares |= {challenger: {} for challenger in challengers}
        alive, met = [holder, *challengers] if proven_on else [*challengers, holder], 0
        for left in range(ceil(log2(len(alive))), 0, -1):
            while left == 1 and len(alive) > 2 and self._cost(alive, proven_on) > self._executions:
                alive.remove(next(each for each in reversed(alive) if each != holder))
            goal = met + ceil((len(self.cases) - met) / left)
            # Hopeless candidates soon drop out, so the first stage may take more than its share.
            allowance = max(self._executions // left, min(self._executions, self._cost(alive, _FIRST_STAGE)))
            while goal > met + 1 and self._cost(alive, goal) > allowance:
                goal -= 1
            if len(alive) == 1 or goal == met or self._cost(alive, goal) > self._executions:
                return
            finished: list[Candidate] = []
            for candidate in alive:
                if self._keeps_up(candidate, finished[:1], met, goal):
                    finished = sorted([*finished, candidate], key=lambda each: self._standing(each, goal))
                    # The holder stays while its results cost nothing.
                    stays = holder if goal < proven_on else None
                    finished = [
                        each for each in finished if each == stays or not self._clearly_ahead(finished[0], each)
                    ]
                # Kept current, since a limit in time or money may end the race at any call.
                is_beaten = goal >= proven_on or self._clearly_ahead(finished[0], holder)
                rivals = [finished[0]] * is_beaten + [holder] * (holder in alive)
                self.leader = min(rivals, key=lambda each: self._standing(each, goal))
            kept = ceil(len(alive) / 2)
            alive, met = [each for at, each in enumerate(finished) if at < kept or each == holder], goal

    def settle(self) -> None:
        """The race was cut off. If the starting prompt never had its turn, the final test is left to judge."""
        if not self.proven_on:
            self.leader = max(self.shares, key=lambda each: fmean(self.shares[each].values() or [0]))

    def gain(self, candidate: Candidate, over: Candidate) -> float:
        differences = self._differences(candidate, over)
        return sum(differences) / max(1, len(differences))

    def _keeps_up(self, candidate: Candidate, best: list[Candidate], met: int, goal: int) -> bool:
        """It answers its cases in a row, so that a local server reuses its prefix."""
        shares = self.shares[candidate]
        for start in range(met, goal, _BLOCK):
            if new := [case for case in self.cases[start : min(goal, start + _BLOCK)] if case.id not in shares]:
                shares.update(zip([case.id for case in new], self._measure(candidate, new), strict=True))
                self._executions -= len(new)
            if any(self._clearly_ahead(rival, candidate) for rival in best):
                return False
        return True

    def _cost(self, candidates: list[Candidate], goal: int) -> int:
        """Each has met the first so many cases."""
        return sum(max(0, goal - len(self.shares[each])) for each in candidates)

    def _standing(self, candidate: Candidate, met: int) -> tuple[float, int]:
        """The least is the best. The shorter prompt wins a tie."""
        return -round(sum(self.shares[candidate].get(case.id, 0) for case in self.cases[:met]), 9), candidate.growth()

    def _differences(self, one: Candidate, other: Candidate) -> list[float]:
        return [share - self.shares[other][id] for id, share in self.shares[one].items() if id in self.shares[other]]

    def _clearly_ahead(self, one: Candidate, other: Candidate) -> bool:
        differences = self._differences(one, other)
        return sum(differences) > _CLEAR_LEAD * sqrt(sum(each * each for each in differences))

    def _tells_nothing(self, case: Case) -> bool:
        found = [shares[case.id] for shares in self.shares.values() if case.id in shares]
        return len(found) > 3 and len(set(found)) == 1
