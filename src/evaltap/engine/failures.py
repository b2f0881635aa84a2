"""The commonest reasons for failing, each with an example."""

import re
from collections.abc import Sequence

from evaltap.core.case import Case
from evaltap.core.score import Result
from evaltap.core.summary import Failure

_SPECIFICS = re.compile(r'"(?:[^"\\]|\\.)*"|\'[^\']*\'|\d+')
_MAX_DISTINCT = 2_000
_SHOWN = 10
UNSCORED = "no check passed or failed this case"


def reasons_of(result: Result) -> list[tuple[str, str]]:
    """Each check and reason behind a result that is no pass."""
    reasons = [(score.name, score.reason) for score in result.scores if score.status in ("failed", "error")]
    return reasons or [("(app)", result.error) if result.error is not None else ("", UNSCORED)]


def kind_of(reason: str) -> str:
    return _SPECIFICS.sub("#", reason[:300])


class Failures:
    def __init__(self) -> None:
        # By check and kind of reason: the count, and one example's position and reason.
        self._failures: dict[tuple[str, str], tuple[int, int, str]] = {}

    def add(self, position: int, result: Result) -> None:
        for check, reason in reasons_of(result):
            key = (check, kind_of(reason))
            if key not in self._failures and len(self._failures) >= _MAX_DISTINCT:
                key = (check, "")
            count, first, example = self._failures.get(key, (0, position, reason))
            # The earliest case is the example, so that the order in which cases ended does not show.
            self._failures[key] = (count + 1, *min((first, example), (position, reason)))

    def commonest(self, cases: Sequence[Case]) -> list[Failure]:
        ranked = sorted(self._failures.items(), key=lambda item: (-item[1][0], item[1][1], item[0]))
        return [
            Failure(check, count, reason[:500], cases[position].id)
            for (check, _), (count, position, reason) in ranked[:_SHOWN]
        ]
