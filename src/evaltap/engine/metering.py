"""Holds the model calls of the user's checks and evidence to a run's budget."""

from collections.abc import Iterator
from contextlib import contextmanager

from evaltap.core.clock import Clock
from evaltap.tap import OUTSIDE, Scope, Tap
from evaltap.tap.replay import Replay
from evaltap.tap.tap import Keeper


@contextmanager
def metering_checks(store: Keeper, replay: Replay) -> Iterator[Scope]:
    """The scope to score in. Its calls are counted, but never rewritten, recorded or added to a trace."""
    if replay.budget is None:
        yield OUTSIDE
        return
    from evaltap.tap import hook

    tap = Tap(store, Replay(replay.replies, replay.run_id, budget=replay.budget))
    tap.stray_role = "check"
    scope = Scope("", 0, Clock(0))
    scope.state = "finished"  # Its calls then belong to no case.
    installed = hook.install(tap, for_checks=True)
    installed.claim(scope)
    try:
        yield scope
    finally:
        hook.remove(installed)
