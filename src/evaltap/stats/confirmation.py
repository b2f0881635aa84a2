"""Is a newly failing case broken, or only flaky?"""

from collections.abc import Mapping
from functools import lru_cache
from itertools import islice

from evaltap.stats.paired import Pair

# The expected number of flaky cases wrongly confirmed, were the suite as flaky as `samples_needed` supposes.
_WRONGLY_CONFIRMED = 0.03
# A case seen to be flaky stands for this many. The overcount is margin, and a steady app never pays for it.
_FLAKY_WEIGHT = 6
# Every suspect gets this many samples first, which shows how flaky the suite is before any case is confirmed.
_SCREENING = 2


@lru_cache
def samples_needed(cases: int, flaky: int = 0, fixed: int = 0, base_repeats: int = 1, new_repeats: int = 1) -> int:
    """How many fresh failures in a row confirm a case that passed every repeat before and fails every one now.

    `flaky` counts the cases seen both to pass and to fail on one version of the app, and `fixed` those that went
    from always failing to always passing. A flaky case's pass probability is taken to be uniform from 0 to 1.
    """
    # Fixes may well be real, so any number of them counts as one hint of flakiness.
    hints = 1 + min(fixed, 1) + _FLAKY_WEIGHT * flaky
    chance_to_show = 1 - 2 / (base_repeats + new_repeats + 1)
    expected = min(cases, hints / chance_to_show) / (base_repeats + 1)
    # Laplace's rule of succession gives the chance of each further failure.
    failures = 0
    while failures < new_repeats or expected > _WRONGLY_CONFIRMED:
        failures += 1
        expected *= failures / (base_repeats + failures + 1)
    return failures - new_repeats


class Confirmation:
    """Decides which newly failing cases to sample again, and when to stop.

        confirmation = Confirmation(pairs)
        while batch := confirmation.pending():
            for case in batch:
                confirmation.record(case, passed=sample(case))

    `pairs` has every shared case (not group) by id. A suspect passed every repeat before and fails every one now.
    Sampling ends once more than `allowed` are confirmed, since the gate has then failed. To settle every suspect,
    allow as many as there are cases.
    """

    def __init__(self, pairs: Mapping[str, Pair], allowed: int = 0) -> None:
        self.confirmed: list[str] = []
        self.cleared: list[str] = []
        # Suspects not yet confirmed or cleared, with their fresh failures so far.
        self.unsettled: dict[str, int] = {}
        self._pairs = pairs
        self._allowed = allowed
        self._flaky = self._fixed = 0
        for case, (base, base_trials, new, new_trials) in pairs.items():
            if 0 < base < base_trials or 0 < new < new_trials:
                self._flaky += 1
            elif new and not base:
                self._fixed += 1
            elif base and not new:
                self.unsettled[case] = 0
        self._rounds = 0

    @property
    def failed(self) -> bool:
        return len(self.confirmed) > self._allowed

    def pending(self) -> list[str]:
        """The cases to sample once each, in parallel if you like. Record them all before asking again."""
        screening = self._rounds < _SCREENING
        self._rounds += 1
        while not self.failed:
            wanted = None if screening else self._allowed + 1 - len(self.confirmed)
            batch = list(islice(self.unsettled, wanted))
            broken = [case for case in batch if self.unsettled[case] >= self.needed(case)]
            if not broken:
                return batch
            for case in broken:
                del self.unsettled[case]
            self.confirmed += broken
        return []

    def record(self, case: str, *, passed: bool) -> None:
        """Take one fresh sample's result. A crash or a timeout is not a pass."""
        if passed:
            del self.unsettled[case]
            self.cleared.append(case)
        else:
            self.unsettled[case] += 1

    def needed(self, case: str) -> int:
        """The fresh failures that would confirm `case`, on what is known now. It grows as others are cleared."""
        _, base_repeats, _, new_repeats = self._pairs[case]
        flaky = self._flaky + len(self.cleared)
        return samples_needed(len(self._pairs), flaky, self._fixed, base_repeats, new_repeats)
