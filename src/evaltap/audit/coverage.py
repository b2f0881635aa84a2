"""Which failure modes the run's checks would have caught."""

from collections.abc import Iterator

from evaltap.audit.findings import Finding, named
from evaltap.audit.survey import Survey
from evaltap.core.audit import MODES_BY_TIER, Tier
from evaltap.core.check import check_name
from evaltap.core.words import counted

_REMEDIES = {
    "format_drift": "`json`, `regex`, `one_of` or `word_count`",
    "wrong_answer": "`equals` or `contains` with each case's `expected`, or `judge: correctness`",
    "safety_violation": "`no_personal_data` or `judge: safety`",
    "wrong_refusal": "`not: refusal` to cases that must be answered",
    "missed_refusal": "cases that must be declined, each with `checks: [refusal]`",
    "hallucination": "`grounded`, `supported` or `judge: faithfulness`",
    "unsupported_claims": "`rag_outcome`, `supported` or `entailed`",
    "bad_citation": "`citations`",
    "missed_retrieval": "`recall` and `mrr`",
    "missed_abstention": "`abstains` to questions that the sources cannot answer",
    "tool_misuse": "`valid_tool_arguments` or `forbidden_tools`",
    "wrong_trajectory": "`tool_calls`",
}


def mode_findings(survey: Survey, tier: Tier) -> Iterator[Finding]:
    """A check that was skipped, or only measured, has caught nothing."""
    least = survey.settings.min_stratum
    for mode in MODES_BY_TIER[tier]:
        names = sorted({check_name(identity) for identity in survey.covering.get(mode, ())})
        covered, kind = survey.covered(mode), "independent case"
        if mode == "missed_abstention":  # It can only happen where the sources hold no answer.
            covered, kind = covered.intersection(survey.tagged(survey.settings.out_of_scope_tags)), "out-of-scope case"
        count = survey.independent(covered)
        if names:
            evidence = f"{named(names)} gave a verdict on {counted(count, kind)}"
            evidence += "." if count >= least else f", of {least} needed."
            step = f"Have it pass or fail {counted(least - count, 'more case')}."
            if survey.placeholders & covered:
                step = "Fill in every REPLACE: a case with a placeholder does not count."
        else:
            evidence, step = "No check covers it.", f"Add {_REMEDIES[mode]}, or give your own check `covers: {mode}`."
        yield Finding(mode, count >= least, evidence, step)
