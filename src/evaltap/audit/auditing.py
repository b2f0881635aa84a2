"""Puts a run to every requirement of its tier."""

from collections.abc import Iterator

from msgspec import structs

from evaltap.audit.coverage import mode_findings
from evaltap.audit.damaging import damage_finding
from evaltap.audit.findings import Finding, named
from evaltap.audit.golden_set import case_findings
from evaltap.audit.people import people_findings
from evaltap.audit.precision import precision_findings
from evaltap.audit.survey import Survey
from evaltap.audit.the_run import fingerprint, run_findings
from evaltap.audit.tier_needs import agent_findings, rag_findings
from evaltap.audit.tiers import infer_tier, second_tier
from evaltap.core.audit import SECTIONS, Audit, DamageReport, Requirement, Tier
from evaltap.core.audit_settings import AuditSettings
from evaltap.core.comparison import Comparison

# What the unfinished cases of a partial run could still overturn.
_NEED_EVERY_RESULT = (
    "gate",
    "recall",
    "tool_success",
    "high_stakes",
    "interval",
    "detectable_drop",
    "baseline",
    "damage",
)


def audit_of(survey: Survey, comparison: Comparison | None, damage: DamageReport | None) -> Audit:
    run, settings = survey.run, survey.settings
    inferred, evidence = infer_tier(survey)
    tier = settings.tier or inferred
    tiers, notes = [tier], []
    if second := second_tier(survey, tier):
        tiers.append(second[0])
        notes.append(f"The app is held to the `{second[0]}` tier too, because {second[1]}.")
    found = {each.name: each for each in _findings(survey, tiers, comparison, damage)}
    requirements = [
        _requirement(survey, section, found[name])
        for section, names in SECTIONS.items()
        for name in names
        if name in found
    ]
    if inferred not in (*tiers, "core"):
        notes.append(f"The tier is `{tier}`, but {evidence}. `--tier {inferred}` shows what that tier would ask.")
    waived = {each.name for each in requirements if each.status == "waived"}
    if unused := [name for name in settings.waive if name not in waived]:
        notes.append(f"These waivers were not needed: {named(unused)}.")
    defaults = structs.asdict(AuditSettings())
    return Audit(
        run=run.id,
        suite=run.label,
        verdict="failed" if any(each.status == "not met" for each in requirements) else "passed",
        tier=tier,
        tier_source="declared" if settings.tier else "inferred",
        tier_evidence=evidence,
        fingerprint=fingerprint(survey),
        requirements=requirements,
        thresholds={
            name: value
            for name, value in structs.asdict(settings).items()
            if isinstance(value, int | float) and value != defaults[name]
        },
        known_limits=settings.known_limits,
        notes=notes,
        damage=damage,
    )


def _findings(
    survey: Survey, tiers: list[Tier], comparison: Comparison | None, damage: DamageReport | None
) -> Iterator[Finding]:
    yield from run_findings(survey)
    yield from case_findings(survey)
    for tier in tiers:
        yield from mode_findings(survey, tier)
        if tier != "core":
            yield from rag_findings(survey) if tier == "rag" else agent_findings(survey)
    yield from precision_findings(survey, comparison)
    yield damage_finding(survey, damage)
    yield from people_findings(survey)


def _requirement(survey: Survey, section: str, finding: Finding) -> Requirement:
    if finding.met and survey.run.status != "complete" and finding.name in _NEED_EVERY_RESULT:
        finding = Finding(finding.name, False, "The run is not finished, so this is unknown.", "Finish it.")
    waiver = None if finding.met else survey.settings.waive.get(finding.name)
    return Requirement(
        name=finding.name,
        section=section,
        status="met" if finding.met else "waived" if waiver else "not met",
        evidence=survey.store.secrets.mask_text(finding.evidence),
        next_step=None if finding.met else finding.next_step,
        waiver=waiver,
    )
