"""An audit and a bundle, for people."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from evaltap.audit.damaging import bill_text
from evaltap.core.audit import Audit, BundleVerification, BundleWritten, DamageReport, Requirement
from evaltap.core.words import counted, some_of
from evaltap.report.blocks import Block, Cell, Heading, Line, Table, Tone, Verbatim

_TONES: dict[str, Tone] = {"met": "good", "not met": "bad", "waived": "warn"}


def audit_blocks(audit: Audit, *, tables: bool = True) -> Iterator[Block]:
    """Without `tables`, a requirement is a line or two, since sentences do not fit a terminal's columns."""
    yield Heading(f"Audit of {audit.suite}, run {audit.run}")
    yield from _preamble(audit)
    for section, requirements in _sections(audit).items():
        yield Heading(section)
        if tables:
            yield Table(["Requirement", "Status", "Evidence", "Next step"], list(map(_row, requirements)))
        else:
            yield from (line for each in requirements for line in _lines(each))
    if audit.damage and audit.damage.outputs:
        yield Heading("Testing the tests")
        yield from _damage_blocks(audit.damage)
    if audit.known_limits:
        yield Heading("Known limits")
        yield from map(Line, audit.known_limits)
    yield Heading("Verdict")
    yield _verdict(audit)


def audit_page(audit: Audit) -> str:
    from evaltap.report.html.rendering import standalone_page

    return standalone_page("audit", **audit_values(audit))


def audit_values(audit: Audit) -> dict[str, Any]:
    """What its HTML page shows, whether served or saved."""
    damage = list(_damage_blocks(audit.damage)) if audit.damage and audit.damage.outputs else []
    values = {"verdict": _verdict(audit), "preamble": list(_preamble(audit)), "sections": _sections(audit)}
    return {"audit": audit, "damage": damage, **values}


def _sections(audit: Audit) -> dict[str, list[Requirement]]:
    return {section: list(each) for section, each in groupby(audit.requirements, lambda each: each.section)}


def _preamble(audit: Audit) -> Iterator[Line]:
    if audit.tier_source == "declared":
        yield Line(f"Tier: {audit.tier}, as declared.")
    else:
        yield Line(f"Tier: {audit.tier}, inferred because {audit.tier_evidence}. To declare it, set `audit.tier`.")
    yield Line(f"Fingerprint of the app, prompts, models, cases and checks: {audit.fingerprint}", "dim")
    if audit.thresholds:
        changed = ", ".join(f"{name} {value:g}" for name, value in audit.thresholds.items())
        yield Line(f"Thresholds other than the defaults: {changed}.", "warn")
    yield from (Line(note, "warn") for note in audit.notes)


def _verdict(audit: Audit) -> Line:
    counts = Counter[str](each.status for each in audit.requirements)
    tally = ", ".join(f"{counts[status]} {status}" for status in _TONES if counts[status])
    is_both = {"Retrieval", "Tools"} <= _sections(audit).keys()
    text = f"Audit {audit.verdict} for the {'rag and agentic tiers' if is_both else f'{audit.tier} tier'}: {tally}."
    if counts["not met"]:
        return Line(f"{text} To waive a requirement, give its name and your reason under `audit.waive`.", "bad")
    return Line(text, "good")


def _row(each: Requirement) -> list[str | Cell]:
    last = f"Waived: {each.waiver}" if each.waiver else each.next_step or ""
    return [each.name, Cell(each.status, _TONES[each.status]), each.evidence, last]


def _lines(each: Requirement) -> Iterator[Block]:
    if each.status == "met":
        yield Line(f"met      {each.name}: {each.evidence}")
        return
    yield Line(f"{each.status:<7}  {each.name}:", _TONES[each.status])
    yield Verbatim(f"{each.evidence}\n" + (f"Reason: {each.waiver}" if each.waiver else f"Next: {each.next_step}"))


def _damage_blocks(report: DamageReport) -> Iterator[Block]:
    yield Line(
        f"Damaged copies of {counted(report.outputs, 'passing output')}. None that may still be right is counted.",
        "dim",
    )
    rows: list[list[str | Cell]] = [
        [
            kind,
            f"{each.tried:,}",
            f"{each.caught + each.broke:,}",
            Cell(f"{each.let_through:,}", "bad" if each.let_through else "plain"),
            *([f"{each.undecided:,}"] if report.judges else []),
            some_of(
                [name for name, _ in Counter(each.caught_by).most_common()] + ["a check that broke"] * bool(each.broke),
                3,
            ),
        ]
        for kind, each in report.kinds.items()
    ]
    numbers = ["Tried", "Stopped", "Let through", *["Undecided"] * bool(report.judges)]
    yield Table(["Damage", *numbers, "Stopped by"], rows, tuple(range(1, len(numbers) + 1)))
    for kind, each in report.kinds.items():
        for shown in each.examples[:1]:
            yield Line(f"{kind}, in case {shown.case}: both of these pass.")
            yield Verbatim(f"-{shown.before}\n+{shown.after or '(empty)'}", is_diff=True)
    if report.judges:
        verb = "It took" if report.judges.asked else "No judge was asked. With --ask-judges, that would take"
        yield Line(f"{verb} {bill_text(report.judges)}.", "dim")


def written_blocks(written: BundleWritten) -> Iterator[Block]:
    yield Line(f"Wrote {written.file}, with {counted(len(written.members), 'file')} of run {written.run}.")
    if written.audit == "failed":
        yield Line(f"The audit in it failed. `evaltap audit {written.run}` says why.", "warn")
    yield Line(f"Digest: {written.digest}")
    yield Line("Keep the digest apart from the bundle, and give it to --verify as --digest.", "dim")


def verification_blocks(found: BundleVerification) -> Iterator[Block]:
    for verb, names in (("Changed", found.changed), ("Missing", found.missing), ("Added", found.added)):
        if names:
            yield Line(f"{verb}: {some_of(names)}", "bad")
    if found.digest_matches is False:
        yield Line(f"Its digest is {found.digest}, which is not the one given.", "bad")
    if not found.intact:
        yield Line(f"{found.file} is not as it was written.", "bad")
        return
    yield Line(f"{found.file} is intact: {counted(found.members, 'file')} of run {found.run}.", "good")
    if found.digest_matches is None:
        yield Line(f"Its digest is {found.digest}. Only --digest shows that the hashes were not replaced too.", "dim")
