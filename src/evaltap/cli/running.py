"""Commands that make a run."""

import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

import evaltap
from evaltap.cli.output import (
    Concurrency,
    Finished,
    Json,
    Markdown,
    Offline,
    Recording,
    Repeats,
    Replay,
    RunName,
    complain,
    print_document,
    write_text,
)

if TYPE_CHECKING:
    from evaltap.api.results import Results

Against = Annotated[
    str | None, Parameter(help="Fail if anything got worse than in this run, baseline or baseline file.")
]
Junit = Annotated[Path | None, Parameter(help="Also write JUnit XML to this file.")]
Executor = Annotated[
    str | None, Parameter(help="Where the app and slow checks run: local, ray, or ray@HOST:PORT for your own cluster.")
]
Servers = Annotated[
    list[str] | None, Parameter(help="Spread model calls over this server too. Repeat it, and include the app's own.")
]


def run(
    *suites: Path,
    variant: str | None = None,
    split: str | None = None,
    against: Against = None,
    stop_early: bool = False,
    resume: bool = False,
    replay: Replay = False,
    offline: Offline = False,
    recording: Recording = None,
    repeats: Repeats = None,
    concurrency: Concurrency = None,
    executor: Executor = None,
    server: Servers = None,
    junit: Junit = None,
    markdown: Markdown = None,
    json: Json = False,
) -> Finished:
    """Call the app on a suite's cases, and score what it did.

    Parameters
    ----------
    suites
        Suite files, or folders with a suite.yaml. By default suite.yaml. Every one must pass its gate.
    variant
        Run under one of the suite's variants.
    split
        Run only the cases of this split, such as test.
    stop_early
        With --against, stop once the verdict is all but certain. Such a run never passes.
    resume
        Go on with the suite's last run.
    """

    from evaltap.api.running import RunSettings, load_suites, run_in_turn

    settings = RunSettings(
        variant=variant,
        split=split,
        against=against,
        stop_early=stop_early,
        resume=resume,
        replay=replay,
        offline=offline,
        recording=recording,
        repeats=repeats,
        concurrency=concurrency,
        executor=executor,
        servers=server or (),
    )
    loaded = load_suites(suites or [Path("suite.yaml")])
    runs = _even_if_stopped(lambda: run_in_turn(loaded, settings))
    finished = _conclude(runs, json, junit, markdown)
    if unreached := [suite.name for suite in loaded[len(runs) :]]:
        complain(f"Not started: {', '.join(unreached)}.")
    if any(each.run.status != "complete" for each in runs):
        complain(f"All that finished is stored. Add --resume{', without --stop-early,' * stop_early} to go on.")
    return finished


def score(
    run: RunName = "latest",
    /,
    *,
    suite: Path | None = None,
    keep_evidence: bool = False,
    against: Against = None,
    executor: Executor = None,
    junit: Junit = None,
    markdown: Markdown = None,
    json: Json = False,
) -> Finished:
    """Score a run again with the suite's present checks, without the app.

    Parameters
    ----------
    suite
        Take the checks from this suite file, instead of the run's own.
    keep_evidence
        Reuse the run's evidence instead of collecting it again.
    """
    runs = _even_if_stopped(
        lambda: [evaltap.score_run(run, suite=suite, keep_evidence=keep_evidence, against=against, executor=executor)]
    )
    return _conclude(runs, json, junit, markdown)


def _conclude(runs: "list[Results]", json: bool, junit: Path | None, markdown: Path | None) -> Finished:
    from evaltap.api import reporting, results
    from evaltap.core.trace import TIMED_OUT

    gate = reporting.joint_gate(runs)
    blocks = list(reporting.joint_blocks(runs, cases=10 if markdown else 0)) if markdown or not json else []
    print_document(reporting.joint_document(runs) if json else None, blocks, markdown)
    if not json and not sys.stderr.closed:  # An app may close it.
        complain("\n".join(reporting.page_line(each.id) for each in runs))
    if junit:
        write_text(results.junit(runs), junit)
    if gate.verdict == "invalid" and json:
        complain(" ".join(gate.reasons))
    return Finished(
        gate.exit_code, any(each.run.status != "complete" or TIMED_OUT in each.summary.flags for each in runs)
    )


def _even_if_stopped(make: "Callable[[], Iterable[Results]]") -> "list[Results]":
    """The runs that ended, and then the one that was stopped."""
    from evaltap.core.errors import Interrupted, Unavailable

    runs = []
    try:
        for results in make():
            runs.append(results)
    except (Interrupted, Unavailable) as stop:
        if stop.run is None:
            raise
        stopped = evaltap.get_run(stop.run)
        # Stopped after its verdict, it would stand for the suites that never started.
        if stopped.run.status == "complete":
            raise
        if isinstance(stop, Unavailable):
            # With nothing answered, the suite's model or key is wrong, and there is no run to speak of.
            if not runs and not stopped.summary.passed and not stopped.summary.failed:
                raise
            complain(str(stop))
        runs.append(stopped)
    return runs
