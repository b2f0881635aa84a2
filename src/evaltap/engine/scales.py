"""Scores that turn out not to run from 0 to 1.

With no threshold, one execution cannot tell whether a 1 is a full mark or the worst of five. The run can.
"""

from collections.abc import Mapping, Sequence

from evaltap.core.case import Case
from evaltap.engine.tally import Tally
from evaltap.store.executions import Executions


def without_false_verdicts(
    executions: Executions, cases: Sequence[Case], repeats: int, scales: Mapping[tuple[str, str], float]
) -> Tally:
    """Store each verdict of these scores as an error, and count again.

    As mere measurements they would let one stray -1 hide every failure of a score that does run from 0 to 1.
    """
    tally = Tally(cases, repeats)
    for position, repeat, result in executions.results():
        false = [s for s in result.scores if (s.name, s.check) in scales and s.status in ("passed", "failed")]
        for score in false:
            score.status, result.outcome = "error", "error"
            score.reason = (
                f"scored {score.value} here and {scales[score.name, score.check]:g} elsewhere, so it does not run "
                "from 0 to 1: give the check a `threshold`, the least score that passes"
            )
        if false:
            executions.put_result(position, repeat, result, executions.evidence(position, repeat))
        tally.add(position, repeat, result)
    return tally
