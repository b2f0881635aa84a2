"""Checks of a ranking against the ids that are relevant, as trec_eval defines them."""

from collections.abc import Callable
from math import log2
from typing import Annotated, Any

from msgspec import Meta, Struct

from evaltap.checks.builtin import EXPECTED, Builtin, Finding, Rule, fail
from evaltap.checks.locations import Location
from evaltap.checks.rankings import read_grades, read_ranking
from evaltap.core.check import Context
from evaltap.core.errors import InputError
from evaltap.text.normalise import quote


class Judged(Struct):
    """A ranking, cut at `k`."""

    k: int | None
    # Of each id that was returned, in order.
    gains: list[float]
    # The ranks, from 1, of those that are relevant.
    hits: list[int]
    # Of every id that has one, highest first.
    best_gains: list[float]
    relevant: int


def _retrieval_check(measure: Callable[[Judged], float]) -> Builtin:
    """The six checks differ only in their measure."""

    def make_rule(
        k: Annotated[int, Meta(ge=1)] | None = None,
        *,
        threshold: Annotated[float, Meta(ge=0, le=1)] = 1,
        relevant: Any = EXPECTED,
        ranking: str | None = None,
        min_grade: Annotated[float, Meta(gt=0)] = 1,
    ) -> Rule:
        grades, location = read_grades(relevant), Location(ranking) if ranking else None
        wanted = dict.fromkeys(own for own, grade in grades.items() if grade >= min_grade)
        best_gains = sorted((grade for grade in grades.values() if grade > 0), reverse=True)
        if best_gains and best_gains[0] < 1 == min_grade and measure is not ndcg_of:
            raise InputError("Every grade is below 1, so no id counts as relevant.", "Set `min_grade`.")

        def rule(context: Context) -> Finding:
            if not (best_gains if measure is ndcg_of else wanted):
                return Finding(None, "no id is relevant to this case")
            ids = read_ranking(context, location)[:k]
            gains = [max(grades.get(own, 0), 0) if own else 0 for own in ids]
            hits = [rank for rank, own in enumerate(ids, 1) if own in wanted]
            value = round(measure(Judged(k, gains, hits, best_gains, len(wanted))), 12)
            if value >= threshold:
                return Finding(True, value=value)
            returned = set(ids)
            missed = [own for own in wanted if own not in returned]
            detail = f"it misses {quote(', '.join(missed[:20]))}" if missed else f"the relevant ranks are {quote(hits)}"
            return fail(f"{name}{f' at {k}' if k else ''} is {value:.4f}, below {threshold:g}; {detail}", value)

        return rule

    name = make_rule.__name__ = measure.__name__.removesuffix("_of")
    make_rule.__doc__ = measure.__doc__
    return Builtin(make_rule, "list", False)


def recall_of(judged: Judged) -> float:
    """The share of the relevant ids that were returned."""
    return len(judged.hits) / judged.relevant


def precision_of(judged: Judged) -> float:
    """The share of the first `k` places that hold a relevant id."""
    return len(judged.hits) / (judged.k or len(judged.gains) or 1)


def hit_of(judged: Judged) -> float:
    """A relevant id was returned."""
    return float(bool(judged.hits))


def mrr_of(judged: Judged) -> float:
    """One over the rank of the first relevant id."""
    return 1 / judged.hits[0] if judged.hits else 0.0


def map_of(judged: Judged) -> float:
    """The mean of the precision at each relevant id, with 0 for one that was not returned."""
    return sum(found / rank for found, rank in enumerate(judged.hits, 1)) / judged.relevant


def ndcg_of(judged: Judged) -> float:
    """The grades, discounted by rank, as a share of the best possible."""
    return _discounted(judged.gains) / _discounted(judged.best_gains[: judged.k])


def _discounted(gains: list[float]) -> float:
    return sum(gain / log2(rank + 1) for rank, gain in enumerate(gains, 1))


recall = _retrieval_check(recall_of)
precision = _retrieval_check(precision_of)
hit = _retrieval_check(hit_of)
mrr = _retrieval_check(mrr_of)
map = _retrieval_check(map_of)
ndcg = _retrieval_check(ndcg_of)
