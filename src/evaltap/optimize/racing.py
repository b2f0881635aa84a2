"""Candidates meet the same validation cases, and those that fall behind stop costing calls."""

from collections.abc import Callable, Sequence
from math import ceil, log2, sqrt

from evaltap.core.case import Case
from evaltap.optimize.candidates import Candidate

# One prompt answers this many cases in a row, so that a local server reuses its prefix.
_BLOCK = 10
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

    def run(self, challengers: Sequence[Candidate], executions: int) -> None:
        """Halve the field in stages of equal cost. The leader stays in until it is clearly behind."""
        holder, proven_on = self.leader, len(self.shares[self.leader])
        self.cases.sort(key=self._tells_nothing)
        alive, met = [holder, *challengers], 0
        for challenger in challengers:
            self.shares[challenger] = {}
        stages = ceil(log2(len(alive)))
        for left in range(stages, 0, -1):
            paying = max(1, len(alive) - (holder in alive and met < proven_on))
            goal = met + max(1, min(executions // left // paying, ceil((len(self.cases) - met) / left)))
            while met < min(goal, len(self.cases)) and len(alive) > 1:
                block = self.cases[met : min(goal, met + _BLOCK)]
                executions -= sum(self._meet(candidate, block) for candidate in alive)
                met += len(block)
                alive = self._ranked(alive, met)
                alive = [each for each in alive if not self._clearly_ahead(alive[0], each)]
                # One with fewer cases behind it than the holder may only have been lucky.
                self.leader = alive[0] if met >= proven_on or holder not in alive else holder
            alive = [each for at, each in enumerate(alive) if at < ceil(len(alive) / 2) or each == holder]

    def gain(self, candidate: Candidate, over: Candidate) -> float:
        differences = self._differences(candidate, over)
        return sum(differences) / max(1, len(differences))

    def _meet(self, candidate: Candidate, block: Sequence[Case]) -> int:
        shares = self.shares[candidate]
        if new := [case for case in block if case.id not in shares]:
            shares.update(zip([case.id for case in new], self._measure(candidate, new), strict=True))
        return len(new)

    def _ranked(self, alive: list[Candidate], met: int) -> list[Candidate]:
        """The shorter prompt wins a tie."""
        ids = [case.id for case in self.cases[:met]]
        return sorted(alive, key=lambda each: (-round(sum(self.shares[each][id] for id in ids), 9), each.growth()))

    def _differences(self, one: Candidate, other: Candidate) -> list[float]:
        return [share - self.shares[other][id] for id, share in self.shares[one].items() if id in self.shares[other]]

    def _clearly_ahead(self, one: Candidate, other: Candidate) -> bool:
        differences = self._differences(one, other)
        return sum(differences) > _CLEAR_LEAD * sqrt(sum(each * each for each in differences))

    def _tells_nothing(self, case: Case) -> bool:
        found = [shares[case.id] for shares in self.shares.values() if case.id in shares]
        return len(found) > 3 and len(set(found)) == 1
