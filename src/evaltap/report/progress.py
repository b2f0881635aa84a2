"""How far a run has got, on standard error."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

from evaltap.engine.session import Progress, Session
from evaltap.report.blocks import visible

_LOG_EVERY_SECONDS = 30


@contextmanager
def show_progress(session: Session) -> Iterator[None]:
    run = session.run
    with _progress(run.label, session.ended, run.cases * run.repeats) as session.progress:
        yield


@contextmanager
def _progress(label: str, done: int, total: int) -> Iterator[Progress]:
    """A bar on a terminal. Elsewhere, as in a CI log, a line now and then."""
    if not sys.stderr.isatty():
        yield _line_logger(visible(label), done)
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("left"),
    )
    # The default estimate looks back 30 s, which on a slow model may hold no case at all.
    with progress.Progress(*columns, console=Console(stderr=True), transient=True, speed_estimate_period=900) as bar:
        task = bar.add_task(visible(label), total=total, completed=done)
        updated = 0.0

        def advance(done: int, total: int) -> None:
            nonlocal updated
            if (now := monotonic()) - updated > 0.05 or done == total:
                bar.update(task, completed=done)
                updated = now

        yield advance


def _line_logger(label: str, done_before: int) -> Progress:
    started = logged = monotonic()

    def advance(done: int, total: int) -> None:
        nonlocal logged
        if (now := monotonic()) - logged > _LOG_EVERY_SECONDS and done < total:
            left = (now - started) / (done - done_before) * (total - done)
            print(f"{label}: {done:,} of {total:,}, about {max(1, round(left / 60))} min left", file=sys.stderr)
            logged = now

    return advance
