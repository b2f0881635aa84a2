"""Which run, if any, the code now running belongs to."""

import os
from weakref import WeakSet

from evaltap.tap.scope import OUTSIDE, Scope, current_scope
from evaltap.tap.tap import Tap


class Hook:
    """One run's share of the wrappers, which all runs in the process have in common."""

    def __init__(self, tap: Tap, for_checks: bool) -> None:
        self.tap = tap
        # Its tap only counts the calls of the user's checks against a budget.
        self.for_checks = for_checks
        self.process = os.getpid()
        # A scope lives as long as any thread or task that could still make a call in it.
        self.scopes: WeakSet[Scope] = WeakSet()

    def claim(self, scope: Scope) -> None:
        """Calls in this scope go to this run's tap."""
        self.scopes.add(scope)

    @property
    def is_needed(self) -> bool:
        """After its run, it still refuses the calls of a timed-out case."""
        return not self.tap.closed or any(scope.state == "stopped" for scope in self.scopes)


# Replaced whole, since any thread may be reading it.
hooks: tuple[Hook, ...] = ()


def listeners() -> tuple[Scope | None, list[Tap]]:
    """The present scope and its tap. With no scope, the tap of every run that is going: it may be any one's."""
    scope, listening = _listening()
    return scope, [hook.tap for hook in listening]


def is_in_app() -> bool:
    return any(not hook.for_checks for hook in _listening()[1])


def _listening() -> tuple[Scope | None, list[Hook]]:
    scope = current_scope.get()
    if scope is OUTSIDE:
        return None, []
    process = os.getpid()
    ours = [hook for hook in hooks if hook.process == process]
    if scope is not None:
        for hook in ours:
            if scope in hook.scopes and (not hook.tap.closed or scope.state == "stopped"):
                return scope, [hook]
        if scope.state == "open":  # Of a run that does not use the hook.
            return None, []
    going = [hook for hook in ours if not hook.tap.closed]
    # A run may have a hook of each kind, and must not count a call twice.
    return None, [hook for hook in going if not hook.for_checks] or going
