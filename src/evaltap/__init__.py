"""Test, compare and tune the LLM app you actually ship, without changing it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from evaltap.core.version import __version__

if TYPE_CHECKING:
    from evaltap.api.evaluation import aevaluate, evaluate
    from evaltap.api.results import Results
    from evaltap.api.running import get_run, list_runs, run_suite, score_run
    from evaltap.core.case import Case
    from evaltap.core.errors import EvaltapError, InputError, StoreError, Unavailable
    from evaltap.core.trace import Trace

# Each is imported when first used, so that `evaltap --help` and the pytest plugin load none of them.
_EXPORTS = {
    "api.evaluation": ("aevaluate", "evaluate"),
    "api.results": ("Results",),
    "api.running": ("get_run", "list_runs", "run_suite", "score_run"),
    "core.case": ("Case",),
    "core.errors": ("EvaltapError", "InputError", "StoreError", "Unavailable"),
    "core.trace": ("Trace",),
}

__all__ = [
    "Case",
    "EvaltapError",
    "InputError",
    "Results",
    "StoreError",
    "Trace",
    "Unavailable",
    "__version__",
    "aevaluate",
    "evaluate",
    "get_run",
    "list_runs",
    "run_suite",
    "score_run",
]


def __getattr__(name: str) -> Any:
    for module, names in _EXPORTS.items():
        if name in names:
            return getattr(import_module(f"evaltap.{module}"), name)
    raise AttributeError(f"module 'evaltap' has no attribute {name!r}")
