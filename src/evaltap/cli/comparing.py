"""Commands that ask whether a change helped, and which part of it."""

from pathlib import Path

import evaltap
from evaltap.cli.output import (
    Concurrency,
    Finished,
    Html,
    Json,
    Markdown,
    Offline,
    OutFile,
    Recording,
    Repeats,
    Replay,
    RunName,
    complain,
    print_document,
    write_text,
)
from evaltap.cli.running import Executor, Servers


def compare(
    base: RunName,
    new: RunName = "latest",
    /,
    *,
    tolerance: float | None = None,
    markdown: Markdown = None,
    html: Html = None,
    json: Json = False,
) -> Finished:
    """Compare two runs case by case. Exits with 1 if the new one is significantly worse.

    Parameters
    ----------
    tolerance
        The change in pass rate, as a fraction, within which two runs are the same. By default 0.05.
    """
    from evaltap.report.comparison_view import comparison_blocks

    comparison = evaltap.compare_runs(base, new, tolerance=tolerance)
    print_document(comparison if json else None, list(comparison_blocks(comparison)), markdown)
    if html:
        write_text(evaltap.html_report(comparison), html)
    return Finished(comparison.exit_code)


def prefer(
    base: RunName,
    new: RunName = "latest",
    /,
    *,
    rubric: str,
    model: str,
    url: str | None = None,
    key_env: str | None = None,
    out: OutFile = None,
    markdown: Markdown = None,
    json: Json = False,
) -> Finished:
    """Ask a judge which of two runs answered each case better. Exits with 1 if the new one is significantly worse.

    Parameters
    ----------
    rubric
        A ready rubric's name, or a sentence that a good answer makes true.
    model
        The judge, such as ollama/NAME.
    url
        The judge's server, if not the vendor's usual one.
    key_env
        The environment variable that holds the key for that server.
    out
        Write each case's verdicts to this file as JSON Lines, for calibrate.
    """
    from evaltap.core.jsondata import json_text
    from evaltap.report.comparison_view import preference_blocks

    preference = evaltap.judge_runs(base, new, rubric=rubric, model={"name": model, "url": url, "key_env": key_env})
    if out:
        write_text("".join(f"{json_text(case)}\n" for case in preference.cases if case.judged), out)
    print_document(preference if json else None, list(preference_blocks(preference)), markdown)
    return Finished(preference.exit_code)


def baseline(*runs: RunName, name: str | None = None, out: OutFile = None, json: Json = False) -> None:
    """Keep runs, one of each suite, for later ones to be held to with --against. By default the latest.

    Parameters
    ----------
    name
        Its name in the store, such as main.
    """
    from evaltap.report.blocks import Line

    kept = evaltap.save_baseline(*runs, name=name, out=out)
    listed = ", ".join(f"{each.id} ({each.run.suite})" for each in kept)
    document = {"name": name, "file": out and str(out), "runs": [each.id for each in kept]}
    print_document(document if json else None, [Line(f"Kept {listed}. Use it with --against {out or name}")])


def ablate(
    *suites: Path,
    variant: list[str] | None = None,
    model: list[str] | None = None,
    sections: bool = False,
    replay: Replay = False,
    offline: Offline = False,
    recording: Recording = None,
    repeats: Repeats = None,
    concurrency: Concurrency = None,
    executor: Executor = None,
    server: Servers = None,
    markdown: Markdown = None,
    html: Html = None,
    json: Json = False,
) -> Finished:
    """Run suites under each variant and model, and compare each with the suite as written.

    Parameters
    ----------
    suites
        Suite files. By default suite.yaml.
    variant
        Only this variant. May be repeated.
    model
        A model to run everything on. May be repeated.
    sections
        Drop one section of the prompt at a time.
    """
    from evaltap.report.comparison_view import ablation_blocks

    try:
        ablation = evaltap.ablate_suites(
            suites or [Path("suite.yaml")],
            variants=variant,
            models=model or (),
            sections=sections,
            replay=replay,
            offline=offline,
            recording=recording,
            repeats=repeats,
            concurrency=concurrency,
            executor=executor,
            servers=server or (),
        )
    except KeyboardInterrupt:
        complain("Interrupted. Add --replay to go on without making the finished calls again.")
        return Finished(3, left_work_running=True)
    print_document(ablation if json else None, list(ablation_blocks(ablation)), markdown)
    if html:
        write_text(evaltap.html_report(ablation), html)
    return Finished(ablation.exit_code)


def expand(
    seeds: Path,
    /,
    *,
    out: OutFile = None,
    per_seed: int | None = None,
    seed: int | None = None,
    kind: list[str] | None = None,
    model: str | None = None,
    rewrites: int | None = None,
) -> None:
    """Grow seed cases into more, by variations that keep their expectations true.

    Parameters
    ----------
    seeds
        A recipe, or any file of cases.
    per_seed
        How many cases each seed becomes, itself included.
    seed
        The random seed.
    kind
        Only this kind of variation. May be repeated.
    model
        A model that also writes variations, which are marked as such.
    rewrites
        How many the model writes for each seed.
    """
    from evaltap.core.words import counted
    from evaltap.expand import case_lines, write_cases
    from evaltap.report.blocks import inert_json

    cases = evaltap.expand_cases(seeds, per_seed=per_seed, seed=seed, kinds=kind, model=model, rewrites=rewrites)
    write_cases(cases, out) if out else write_text(inert_json(case_lines(cases).decode()), None)
    written = sum("model-written" in case.tags for case in cases)
    groups = counted(len({case.group for case in cases}), "group")
    complain(
        f"{counted(len(cases), 'case')} in {groups}{f', {written} of them model-written' if model or written else ''}."
    )
