"""Commands that trace a release decision to its evidence."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

import evaltap
from evaltap.cli.output import Finished, Html, Json, Markdown, OutFile, RunName, print_document, write_text

SuiteFile = Annotated[Path | None, Parameter(help="The suite file, if it is no longer where the run found it.")]
Tier = Annotated[Literal["core", "rag", "agentic"] | None, Parameter(help="The tier, instead of the suite's.")]
Against = Annotated[str | None, Parameter(help="The baseline, if the run had none: a run, a name or a file.")]
AskJudges = Annotated[bool, Parameter(help="Let judges grade the damaged outputs. Without it, their cost is shown.")]


def audit(
    run: RunName = "latest",
    /,
    *,
    tier: Tier = None,
    against: Against = None,
    ask_judges: AskJudges = False,
    suite: SuiteFile = None,
    markdown: Markdown = None,
    html: Html = None,
    json: Json = False,
) -> Finished:
    """Say what a run still lacks as evidence for a release, and test its checks. The app is not called."""
    from evaltap.report.audit_view import audit_blocks, audit_page
    from evaltap.report.markdown import to_markdown

    found = evaltap.audit_run(run, suite=suite, against=against, ask_judges=ask_judges, tier=tier)
    print_document(found if json else None, list(audit_blocks(found, tables=False)))
    if markdown:
        write_text(to_markdown(audit_blocks(found)), markdown)
    if html:
        write_text(audit_page(found), html)
    return Finished(found.exit_code)


def bundle(
    run: RunName | None = None,
    /,
    *,
    out: OutFile = None,
    verify: Path | None = None,
    digest: str | None = None,
    tier: Tier = None,
    against: Against = None,
    ask_judges: AskJudges = False,
    suite: SuiteFile = None,
    json: Json = False,
) -> Finished:
    """Write a run's evidence and audit to one zip file, with --out, or check such a file, with --verify.

    Parameters
    ----------
    verify
        Check this bundle against its hashes.
    digest
        With --verify: the digest that was printed when the bundle was written.
    """
    from evaltap.core.errors import InputError
    from evaltap.report.audit_view import verification_blocks, written_blocks

    if verify and {run, out, tier, against, suite} == {None} and not ask_judges:
        checked = evaltap.verify_bundle(verify, digest=digest)
        print_document(checked if json else None, list(verification_blocks(checked)))
        return Finished(0 if checked.intact else 1)
    if out and {verify, digest} == {None}:
        written = evaltap.write_bundle(
            run or "latest", out=out, suite=suite, against=against, ask_judges=ask_judges, tier=tier
        )
        print_document(written if json else None, list(written_blocks(written)))
        return Finished(0)
    fix = "Give either `RUN --out evidence.zip` or `--verify evidence.zip`."
    raise InputError("`bundle` writes a bundle or verifies one, one at a time.", fix)
