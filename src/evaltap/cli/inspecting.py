"""Commands that read the store."""

from typing import Literal

import evaltap
from evaltap.cli.output import Json, OutFile, RunName, complain, print_blocks, print_json, results_out, write_text


def list_runs(*, limit: int = 20, json: Json = False) -> None:
    """List the stored runs, newest first.

    Parameters
    ----------
    limit
        How many to list. 0 lists all.
    """
    from evaltap.report.run_view import list_blocks
    from evaltap.store import Store

    runs = evaltap.list_runs(limit or None)
    if json:
        print_json([each.to_dict() for each in runs])
        return
    with Store() as store:
        print_blocks(list_blocks([(each.run, each.summary) for each in runs], store.baselines()))


def show(
    run: RunName = "latest", /, *, case: str | None = None, all: bool = False, limit: int = 20, json: Json = False
) -> None:
    """Show a run's summary and the cases that did not pass.

    Parameters
    ----------
    case
        Show this one case in full: its calls, output, evidence and scores.
    all
        List the cases that passed too.
    limit
        How many cases to list.
    """
    from evaltap.core.errors import InputError
    from evaltap.report.case_view import case_blocks
    from evaltap.report.export import export_row

    results = evaltap.get_run(run)
    if case is None:
        print_json(results.to_dict()) if json else print_blocks(results.blocks(max(limit, 0), passed=all))
    elif not (executions := list(results.executions(case))):
        raise InputError(f"Run {results.id} has no finished case `{case}`.", "`evaltap show --all` lists the ids.")
    elif json:
        print_json([export_row(each, calls=True) for each in executions])
    else:
        print_blocks(block for each in executions for block in case_blocks(each))


def report(
    run: RunName = "latest",
    /,
    *,
    format: Literal["text", "markdown", "json", "junit", "html"] | None = None,
    out: OutFile = None,
    limit: int = 20,
    json: Json = False,
) -> None:
    """Write a run's report, to share.

    Parameters
    ----------
    format
        By default, what the file's name suggests, or text.
    limit
        How many of the cases that did not pass to list. HTML fills up with those that did.
    """
    from evaltap.api.reporting import report_format

    chosen = "json" if json else format or report_format(out)
    write_text(evaltap.get_run(run).report(chosen, cases=max(limit, 0)), out)


def prompts(run: RunName = "latest", /, *, json: Json = False) -> None:
    """List the prompts that the app sent in a run, with their fixed parts."""
    from evaltap.report.prompts_view import prompt_blocks

    found = evaltap.list_prompts(run)
    print_json(found) if json else print_blocks(prompt_blocks(found))


def export(
    *runs: RunName,
    format: Literal["jsonl", "csv", "recording"] | None = None,
    out: OutFile = None,
    calls: bool = False,
) -> None:
    """Write a row for each execution of a run, by default the latest, or its model replies as a recording.

    Parameters
    ----------
    format
        By default jsonl, or csv for a file named so. A recording may hold several runs.
    calls
        In jsonl, include each model call's request and reply.
    """
    from evaltap.core.errors import InputError

    found = [evaltap.get_run(run) for run in runs or ["latest"]]
    if format == "recording":
        evaltap.save_recording(*found, out=out or results_out())
    elif len(found) > 1:
        raise InputError("Only a recording can hold several runs.", "Export one run at a time.")
    else:
        by_name: Literal["jsonl", "csv"] = "csv" if out and out.suffix.lower() == ".csv" else "jsonl"
        found[0].export(out or results_out(), format or by_name, calls=calls)
    results_out().flush()
    for each in found:
        if each.summary.unfinished:
            complain(f"Run {each.id} is partial: {each.summary.unfinished:,} executions have no result.")
