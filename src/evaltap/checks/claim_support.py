"""What the grounding checks share: an answer's claims, and a finding that names the unsupported ones."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from evaltap.checks.builtin import Finding, Rule, fail
from evaltap.checks.locations import Location
from evaltap.checks.reading import text_of
from evaltap.checks.sources import Source, require_sources
from evaltap.core.check import Context
from evaltap.text.normalise import normalise, quote

if TYPE_CHECKING:
    from evaltap.text.statements import Reading, Statement
    from evaltap.text.support import Support

# From claims and passages to each claim's support.
Measure = Callable[[list[str], list[str]], "list[Support]"]

_MOST_NAMED = 5


def reading_of(context: Context) -> "Reading":
    from evaltap.text.statements import read_answer

    return read_answer(normalise(text_of(context)))


def by_rules(claims: list[str], passages: list[str]) -> "list[Support]":
    from evaltap.text.support import Passages

    return list(map(Passages(passages).support, claims))


def grounding_rule(measure: Measure, where: str | None, threshold: float, cited: bool = False) -> Rule:
    location = Location(where) if where else None

    def rule(context: Context) -> Finding:
        reading = reading_of(context)
        if not reading.claims:
            return Finding(None, "the answer abstains" if reading.abstains else "the answer makes no claim to check")
        sources = require_sources(context, location)
        if cited:
            return by_citation(measure, reading, sources, threshold)
        claims = [claim.text for claim in reading.claims]
        return finding_of(claims, measure(claims, [source.text for source in sources]), threshold)

    return rule


def by_citation(measure: Measure, reading: "Reading", sources: list[Source], threshold: float) -> Finding:
    """Each claim against the sources that it cites or, if it has no marker, those that the answer cites."""
    if problem := citation_problem(reading, sources):
        return fail(problem)
    groups: dict[frozenset[str], list[Statement]] = {}
    everything = frozenset(reading.cites)
    for claim in reading.claims:
        groups.setdefault(frozenset(claim.cites) or everything, []).append(claim)
    claims: list[str] = []
    supports: list[Support] = []
    for cites, group in groups.items():
        ids = {spelling for cited in cites for spelling in _spellings(cited)}
        texts = [claim.text for claim in group]
        claims += texts
        supports += measure(texts, [source.text for source in sources if source.id in ids])
    return finding_of(claims, supports, threshold, " by the cited sources")


def citation_problem(reading: "Reading", sources: list[Source]) -> str | None:
    if not reading.cites:
        return "the answer cites no source"
    ids = dict.fromkeys(source.id for source in sources)
    for cited in reading.cites:
        if not any(spelling in ids for spelling in _spellings(cited)):
            return f"the answer cites {quote(cited)}, which is not among the sources {quote(', '.join(ids))}"
    return None


def finding_of(claims: list[str], supports: "list[Support]", threshold: float, by: str = "") -> Finding:
    """Its value is the support of the weakest claim."""
    weakest = round(min(support.score for support in supports), 12)
    weak = [(claim, each) for claim, each in zip(claims, supports, strict=True) if round(each.score, 12) < threshold]
    if not weak:
        return Finding(True, f"claims checked: {len(claims)}", weakest)
    named = "; ".join(f"{quote(claim, 120)} ({each.problem})" for claim, each in weak[:_MOST_NAMED])
    return fail(f"{len(weak)} of {len(claims)} claims unsupported{by}: {named}", weakest)


def _spellings(cited: str) -> tuple[str, str]:
    from evaltap.text.statements import without_source_word

    return cited, without_source_word(cited)
