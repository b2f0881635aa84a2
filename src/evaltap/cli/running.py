"""Commands that make a run."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import evaltap
from evaltap.cli.output import Finished, Json, RunName, complain, print_blocks, print_json

if TYPE_CHECKING:
    from evaltap.api.results import Results


def run(
    suite: Path = Path("suite.yaml"),
    /,
    *,
    variant: str | None = None,
    resume: bool = False,
    replay: bool = False,
    offline: bool = False,
    recording: Path | None = None,
    repeats: int | None = None,
    concurrency: int | None = None,
    json: Json = False,
) -> Finished:
    """Call the app on a suite's cases, and score what it did.

    Parameters
    ----------
    suite
        A suite file, or a folder with a suite.yaml.
    variant
        Run under one of the suite's variants.
    resume
        Go on with the suite's last run.
    replay
        Reuse the stored reply of each identical model call.
    offline
        Use stored replies only, and call no model.
    recording
        Replay from this file too.
    repeats
        How many times each case runs, instead of the suite's number.
    concurrency
        How many cases run at once, instead of the suite's number.
    """
    return conclude(
        lambda: evaltap.run_suite(
            suite,
            variant=variant,
            resume=resume,
            replay=replay,
            offline=offline,
            recording=recording,
            repeats=repeats,
            concurrency=concurrency,
        ),
        json,
    )


def score(
    run: RunName = "latest", /, *, suite: Path | None = None, keep_evidence: bool = False, json: Json = False
) -> Finished:
    """Score a run again with the suite's present checks, without the app.

    Parameters
    ----------
    suite
        Take the checks from this suite file, instead of the run's own.
    keep_evidence
        Reuse the run's evidence instead of collecting it again.
    """
    return conclude(lambda: evaltap.score_run(run, suite=suite, keep_evidence=keep_evidence), json)


def conclude(make: "Callable[[], Results]", json: bool) -> Finished:
    """Print the run, also if it was cut short."""
    from evaltap.core.errors import Interrupted, Unavailable
    from evaltap.core.trace import TIMED_OUT

    try:
        results = make()
    except (Interrupted, Unavailable) as stop:
        if stop.run is None:
            raise
        results = evaltap.get_run(stop.run)
        # With nothing answered, the suite's model or key is wrong, and there is no run to speak of.
        if isinstance(stop, Unavailable) and not results.summary.passed and not results.summary.failed:
            raise
        if isinstance(stop, Unavailable):
            complain(str(stop))
    print_json(results.to_dict()) if json else print_blocks(results.blocks())
    is_partial = results.run.status != "complete"
    if is_partial and not results.run.traces_from:
        complain("All that finished is stored. Add --resume to go on.")
    elif results.gate.verdict == "invalid" and json:
        complain(" ".join(results.gate.reasons))
    return Finished(results.exit_code, is_partial or TIMED_OUT in results.summary.flags)
