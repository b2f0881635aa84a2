"""Audit a run, test its checks, and write or verify a bundle of its evidence."""

import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from msgspec import structs

from evaltap.api.results import Results
from evaltap.api.running import baseline_for, load_suites, run_id
from evaltap.audit.archive import verify_archive, write_archive
from evaltap.audit.artifacts import artifacts_of
from evaltap.audit.auditing import audit_of
from evaltap.audit.damaging import bill_text, damage_report
from evaltap.audit.keys import without_keys
from evaltap.audit.survey import Survey
from evaltap.checks.logic import Member, as_check
from evaltap.compare.comparing import compare_sides
from evaltap.compare.side import side_of
from evaltap.core.audit import Audit, BundleVerification, BundleWritten, DamageReport, JudgeBill
from evaltap.core.audit_settings import AuditSettings
from evaltap.core.comparison import Comparison
from evaltap.core.errors import InputError
from evaltap.core.gate import Gate
from evaltap.core.jsondata import to_json
from evaltap.core.options import convert
from evaltap.core.run import Run
from evaltap.engine.reading import executions_of
from evaltap.report.audit_view import audit_blocks
from evaltap.report.export import export_row
from evaltap.report.markdown import to_markdown
from evaltap.store import Store
from evaltap.suite import Evidence, Suite
from evaltap.targets.recorded import RecordedTarget
from evaltap.text.templates import as_json

Baseline = str | Path | Results | None


def audit_run(
    run: str | Results = "latest", *, against: Baseline = None, ask_judges: bool = False, **options: Any
) -> Audit:
    """Hold a run to the requirements of its tier. The app is never called, and judges only with `ask_judges`.

    `options` are the keys of a suite's `audit` section, which they override, and where the checks are: `suite`, or
    for a run made by `evaluate`, its `evaluators` and `evidence`.
    """
    with Store() as store:
        survey = _survey(store, run, **options)
        return _audit(survey, _comparison(survey, against), ask_judges)


def damage_outputs(run: str | Results = "latest", *, ask_judges: bool = False, **options: Any) -> DamageReport:
    """Spoil a sample of the run's passing outputs, and count what the present checks let through."""
    with Store() as store:
        survey = _survey(store, run, **options)
        if survey.suite is None:
            raise InputError(f"The checks of run {survey.run.id} are not at hand.", "Give `suite` or `evaluators`.")
        return damage_report(survey, survey.suite, ask_judges, _announce)


def write_bundle(
    run: str | Results = "latest",
    *,
    out: str | Path,
    against: Baseline = None,
    ask_judges: bool = False,
    **options: Any,
) -> BundleWritten:
    """Audit a run, and write its artifacts, results and audit to one zip file, with their hashes and without keys."""
    if Path(out).suffix.lower() != ".zip":
        raise InputError("A bundle is a zip file.", "End its name with .zip.", place=str(out))
    with Store() as store:
        survey = _survey(store, run, **options)
        if survey.run.status == "running":
            raise InputError(f"Run {survey.run.id} is still going.", "Wait for it, or stop it first.")
        comparison = _comparison(survey, against)
        # First, since the suite may show keys that the audit must not quote.
        members = artifacts_of(survey)
        audit = _audit(survey, comparison, ask_judges)
        rows = (export_row(each, calls=True) for each in executions_of(store, survey.run, requests=True))
        members |= {
            "results.jsonl": (to_json(row) + b"\n" for row in rows),
            "audit.json": _document(audit),
            "audit.md": [to_markdown(audit_blocks(audit)).encode()],
            **({"comparison.json": _document(comparison)} if comparison else {}),
        }
        masked = {name: without_keys(pieces, store.secrets) for name, pieces in members.items()}
        digest = write_archive(Path(out), survey.run.id, masked)
    return BundleWritten(run=audit.run, file=str(out), digest=digest, members=sorted(members), audit=audit.verdict)


def verify_bundle(file: str | Path, *, digest: str | None = None) -> BundleVerification:
    """Find every member that was changed, removed or added. With `digest`, also a manifest that was rewritten."""
    return verify_archive(Path(file), digest)


def _document(value: object) -> Iterable[bytes]:
    return [as_json(value, 2).encode(), b"\n"]


def _audit(survey: Survey, comparison: Comparison | None, ask_judges: bool) -> Audit:
    damage = damage_report(survey, survey.suite, ask_judges, _announce) if survey.suite else None
    return audit_of(survey, comparison, damage)


def _announce(bill: JudgeBill) -> None:
    print(f"Grading the damaged outputs takes {bill_text(bill)}.", file=sys.stderr, flush=True)


def _survey(
    store: Store,
    reference: str | Results,
    suite: str | Path | None = None,
    evaluators: Sequence[Member] | None = None,
    evidence: Callable[..., Any] | None = None,
    **overrides: Any,
) -> Survey:
    run = store.find(run_id(reference))
    if suite and evaluators is not None:
        raise InputError("A suite has checks of its own.", "Give `suite` or `evaluators`, not both.")
    present = _of_file(run, suite) if evaluators is None else _of_evaluators(store, run, evaluators, evidence)
    given = {name: value for name, value in overrides.items() if value is not None}
    settings = convert(structs.asdict(present.audit if present else AuditSettings()) | given, AuditSettings)
    if present:
        present.validate(present.cases)
    return Survey(store, run, present, settings)


def _of_file(run: Run, given: str | Path | None) -> Suite | None:
    if not (path := given or run.suite_file) or not (given or Path(path).exists()):
        return None
    return load_suites([path])[0]


def _of_evaluators(store: Store, run: Run, evaluators: Sequence[Member], evidence: Callable[..., Any] | None) -> Suite:
    return Suite(
        name=run.suite,
        cases=list(store.executions(run).cases(unmask=True)),
        load_target=lambda: RecordedTarget([]),
        checks=list(map(as_check, evaluators)),
        evidence=Evidence.of(evidence) if evidence else None,
    )


def _comparison(survey: Survey, against: Baseline) -> Comparison | None:
    store, run = survey.store, survey.run
    named = Suite(name=run.suite, cases=[], load_target=lambda: RecordedTarget([]))
    if base := baseline_for(store, against, named, run):
        return compare_sides(store, base, side_of(store, run), (run.gate or Gate()).tolerance)[0]
    return run.comparison
