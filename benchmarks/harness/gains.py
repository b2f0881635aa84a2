"""The optimisers' stored results, as Markdown."""

from collections.abc import Callable
from statistics import fmean

from harness.tasks import TASKS

NAMES = {
    "start": "Starting prompt",
    "examples": "Random examples, no search",
    "miprov2": "MIPROv2, light",
    "gepa": "GEPA, light",
    "evaltap": "evaltap",
}
PEERS = ("miprov2", "gepa")


def gains_markdown(rows: list[dict]) -> str:
    """Of the tasks that every method has finished."""
    tasks = [task for task in TASKS if {row["method"] for row in rows if row["task"] == task} == set(NAMES)]
    if not tasks:
        return "No task has a result from every method yet."

    def values(method: str, task: str, key: str) -> list[float]:
        return [row[key] for row in rows if (row["method"], row["task"]) == (method, task)]

    def mean_of(key: str) -> Callable[[str], float]:
        return lambda method: fmean(fmean(values(method, task, key)) for task in tasks)

    score, calls, seconds = map(mean_of, ("score", "calls", "seconds"))
    headings = ["Method", *tasks, "Mean", "Calls", "Input tokens", "Output tokens", "Seconds"]
    table = [headings, ["---", *["--:"] * (len(headings) - 1)]]
    for method, name in NAMES.items():
        costs = [mean_of(key)(method) for key in ("calls", "input_tokens", "output_tokens", "seconds")]
        scores = [_with_range(values(method, task, "score")) for task in tasks]
        table.append([name, *scores, f"{score(method):.1%}", *(f"{cost:,.0f}" if costs[0] else "" for cost in costs)])
    peer = max(PEERS, key=score)
    gain, peers_gain = (100 * (score(method) - score("start")) for method in ("evaltap", peer))
    return "\n".join(f"| {' | '.join(cells)} |" for cells in table) + (
        f"\n\nevaltap gains {gain:.1f} points and {NAMES[peer]} {peers_gain:.1f}. "
        f"evaltap takes {calls('evaltap') / calls(peer):.2f} of its calls "
        f"and {seconds('evaltap') / seconds(peer):.2f} of its time, "
        f"and is {100 * (score('evaltap') - score('examples')):+.1f} points from random examples."
    )


def _with_range(scores: list[float]) -> str:
    return f"{fmean(scores):.1%}" + f" ({min(scores):.0%} to {max(scores):.0%})" * (len(scores) > 1)
