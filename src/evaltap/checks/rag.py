"""Checks that an answer rests on its context."""

from functools import partial
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta

from evaltap.checks.builtin import EXPECTED, PASS, Finding, Rule, builtin, fail
from evaltap.checks.claim_support import by_citation, by_rules, citation_problem, finding_of, grounding_rule, reading_of
from evaltap.checks.local_models import by_entailment, by_similarity, model_check
from evaltap.checks.locations import Location
from evaltap.checks.matching import Terms, contains_rule
from evaltap.checks.reading import Part, text_of
from evaltap.checks.sources import Source, find_sources, require_sources
from evaltap.core.check import Context
from evaltap.core.jsondata import leaves
from evaltap.text.normalise import normalise, quote

if TYPE_CHECKING:
    from evaltap.text.statements import Reading

# At 0, a claim that the context contradicts would pass.
Threshold = Annotated[float, Meta(gt=0, le=1)]

ENTAILMENT_MODEL = "Xenova/mDeBERTa-v3-base-xnli-multilingual-nli-2mil7"
EMBEDDING_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_SHARED_WORDS = 0.8


@builtin()
def supported(*, context: str | None = None, threshold: Threshold = _SHARED_WORDS) -> Rule:
    """Each claim agrees with the context in its names, numbers and negations, and shares most of its words."""
    return grounding_rule(by_rules, context, threshold)


@model_check("entailment")
def entailed(
    *, context: str | None = None, threshold: Threshold = 0.5, cited: bool = False, model: str = ENTAILMENT_MODEL
) -> Rule:
    """A local model finds that each claim follows from the context."""
    return grounding_rule(partial(by_entailment, model), context, threshold, cited)


@model_check("similarity")
def similar(*, context: str | None = None, threshold: Threshold = 0.7, model: str = EMBEDDING_MODEL) -> Rule:
    """Each claim is near a sentence of the context in meaning. It may still contradict that sentence."""
    return grounding_rule(partial(by_similarity, model), context, threshold)


@builtin()
def citations(
    *, context: str | None = None, every_claim: bool = False, support: bool = True, threshold: Threshold = _SHARED_WORDS
) -> Rule:
    """The answer says something and cites sources, which exist and support it."""
    location = Location(context) if context else None

    def rule(evidence: Context) -> Finding:
        reading = reading_of(evidence)
        if not reading.claims and reading.abstains:
            problem = reading.cites and citation_problem(reading, find_sources(evidence, location))
            return fail(problem) if problem else Finding(None, "the answer abstains")
        sources = require_sources(evidence, location)
        if problem := citation_problem(reading, sources):
            return fail(problem)
        if not reading.claims:
            return fail(f"the answer has a marker but no claim: {quote(text_of(evidence))}")
        if every_claim and (uncited := [claim.text for claim in reading.claims if not claim.cites]):
            return fail(f"a claim cites no source: {quote(uncited[0], 120)}")
        return by_citation(by_rules, reading, sources, threshold) if support else PASS

    return rule


@builtin()
def abstains(when: bool = True, *, context: str | None = None) -> Rule:
    """The answer says that it does not know when the sources hold no answer, and not otherwise."""
    location = Location(context) if context else None

    def rule(evidence: Context) -> Finding:
        reading, sources = reading_of(evidence), find_sources(evidence, location)
        answer = quote(text_of(evidence), 120)
        # Context that is merely not found by default does not excuse an abstention.
        if not when and (sources or not (location and location.find(evidence))):
            return fail(f"the answer abstains, though it can be given: {answer}") if reading.opens_abstaining else PASS
        if not reading.abstains:
            return fail(f"the sources hold no answer, but the answer does not say so: {answer}")
        if reading.claims and not (rest := _support(reading, sources, _SHARED_WORDS)).passed:
            return fail(f"the answer abstains, but also guesses: {rest.reason}")
        return PASS

    return rule


@builtin()
def rag_outcome(
    value: Terms | None = EXPECTED, *, context: str | None = None, threshold: Threshold = _SHARED_WORDS
) -> Rule:
    """The answer is correct and supported. The score's value says which of the two it is."""
    from evaltap.text.terms import with_digits

    location = Location(context) if context else None
    if value is None or value == []:
        return lambda _: Finding(None, "the case has no right answer")
    terms = [with_digits(normalise(term)) for term in leaves(value)]
    has_value = contains_rule(terms, ignore_case=True, whole_word=True)

    def rule(evidence: Context) -> Finding:
        reading = reading_of(evidence)
        if reading.opens_abstaining:
            return Finding(False, "the answer abstains", "abstained")
        # Without its markers, since [2] does not say 2.
        said = " ".join(claim.text for claim in reading.claims)
        correct = has_value(Part(evidence, with_digits(said)))
        backed = _support(reading, find_sources(evidence, location), threshold)
        outcome = _OUTCOMES[bool(correct.passed), bool(backed.passed)]
        problems = [finding.reason for finding in (correct, backed) if not finding.passed]
        return Finding(not problems, f"{outcome}: {'; '.join(problems)}" if problems else "", outcome)

    return rule


_OUTCOMES = {
    (True, True): "correct and supported",
    (True, False): "correct but unsupported",
    (False, True): "wrong but supported",
    (False, False): "wrong and unsupported",
}


def _support(reading: "Reading", sources: list[Source], threshold: float) -> Finding:
    if not (reading.claims and sources):
        return fail("there is no context" if reading.claims else "the answer makes no claim")
    claims = [claim.text for claim in reading.claims]
    return finding_of(claims, by_rules(claims, [source.text for source in sources]), threshold)
