"""What each execution can be searched, filtered and sorted by."""

import unicodedata
from functools import lru_cache
from pathlib import Path

from evaltap.core.jsondata import content_hash, leaves
from evaltap.core.run import Run
from evaltap.engine.failures import kind_of, reasons_of
from evaltap.engine.reading import Execution
from evaltap.report.html.cases import execution_at, row_of
from evaltap.store import Store
from evaltap.store.index import Entry, RunIndex

_RANKS = {"error": -1e300, "failed": 0, "passed": 1}


@lru_cache(4096)
def facet(*parts: str) -> str:
    return content_hash(parts, 10)


def reason_facet(check: str, reason: str) -> str:
    return facet("reason", check, kind_of(reason))


def words_in(text: str) -> list[str]:
    """Each once, which makes a long output short enough to scan."""
    return list(dict.fromkeys(unicodedata.normalize("NFC", text).replace("\0", " ").casefold().split()))


def fill_index(store: Store, run: Run, path: Path) -> None:
    """Add the executions that it lacks."""
    stored = store.executions(run)
    with RunIndex(path) as index:
        known = index.numbers()
        index.add(
            _entry(number, position, execution)
            for position, repeat in stored.scored()
            if (number := position * run.repeats + repeat) not in known
            and (execution := execution_at(stored, position, repeat, whole=False))
        )


def _entry(number: int, position: int, execution: Execution) -> Entry:
    case, trace, result = execution.case, execution.trace, execution.result
    row = row_of(position, execution)
    reasons = reasons_of(result) if result and result.outcome != "passed" else []
    facets = [facet("status", row.status), *(facet("tag", tag) for tag in case.tags)]
    facets += [facet("check", score.name, score.status) for score in row.scores]
    facets += [reason_facet(*reason) for reason in reasons]
    facets += [facet("status", "held")] * any(call.blocked for call in trace.tool_calls)
    ranks = {
        facet(score.name): score.value if isinstance(score.value, int | float) else _RANKS[score.status]
        for score in row.scores
        if isinstance(score.value, int | float) or score.status in _RANKS
    }
    texts = [case.id, *leaves([case.inputs, trace.output]), *(reason for _, reason in reasons)]
    return Entry(number, row, " ".join(words_in(" ".join(map(str, texts)))), facets, ranks)
