"""Test, compare and tune the LLM app you actually ship, without changing it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from evaltap.core.version import __version__

if TYPE_CHECKING:
    from evaltap.api.auditing import audit_run as audit_run
    from evaltap.api.auditing import damage_outputs as damage_outputs
    from evaltap.api.auditing import verify_bundle as verify_bundle
    from evaltap.api.auditing import write_bundle as write_bundle
    from evaltap.api.calibrating import calibrate_check as calibrate_check
    from evaltap.api.calibrating import calibrate_pairwise as calibrate_pairwise
    from evaltap.api.calibrating import import_labels as import_labels
    from evaltap.api.calibrating import sample_for_labels as sample_for_labels
    from evaltap.api.comparing import ablate_suites as ablate_suites
    from evaltap.api.comparing import compare_runs as compare_runs
    from evaltap.api.comparing import html_report as html_report
    from evaltap.api.comparing import judge_runs as judge_runs
    from evaltap.api.comparing import list_prompts as list_prompts
    from evaltap.api.comparing import save_baseline as save_baseline
    from evaltap.api.evaluation import aevaluate as aevaluate
    from evaltap.api.evaluation import evaluate as evaluate
    from evaltap.api.housekeeping import delete_runs as delete_runs
    from evaltap.api.housekeeping import prune_store as prune_store
    from evaltap.api.monitoring import cases_from_traffic as cases_from_traffic
    from evaltap.api.monitoring import monitor_status as monitor_status
    from evaltap.api.monitoring import monitor_suite as monitor_suite
    from evaltap.api.monitoring import serve_proxy as serve_proxy
    from evaltap.api.optimizing import dspy_examples as dspy_examples
    from evaltap.api.optimizing import dspy_metric as dspy_metric
    from evaltap.api.optimizing import optimize_suite as optimize_suite
    from evaltap.api.optimizing import verify_adoption as verify_adoption
    from evaltap.api.results import Results as Results
    from evaltap.api.results import save_recording as save_recording
    from evaltap.api.running import get_run as get_run
    from evaltap.api.running import list_runs as list_runs
    from evaltap.api.running import run_suite as run_suite
    from evaltap.api.running import run_suites as run_suites
    from evaltap.api.running import score_run as score_run
    from evaltap.core.case import Case as Case
    from evaltap.core.errors import EvaltapError as EvaltapError
    from evaltap.core.errors import InputError as InputError
    from evaltap.core.errors import StoreError as StoreError
    from evaltap.core.errors import Unavailable as Unavailable
    from evaltap.core.trace import Trace as Trace
    from evaltap.expand import expand_cases as expand_cases
    from evaltap.expand import write_cases as write_cases
    from evaltap.web.server import serve_dashboard as serve_dashboard

# Each is imported when first used, so that `evaltap --help` and the pytest plugin load none of them.
_EXPORTS = {
    "api.auditing": ("audit_run", "damage_outputs", "verify_bundle", "write_bundle"),
    "api.calibrating": ("calibrate_check", "calibrate_pairwise", "import_labels", "sample_for_labels"),
    "api.comparing": ("ablate_suites", "compare_runs", "html_report", "judge_runs", "list_prompts", "save_baseline"),
    "api.evaluation": ("aevaluate", "evaluate"),
    "api.housekeeping": ("delete_runs", "prune_store"),
    "api.monitoring": ("cases_from_traffic", "monitor_status", "monitor_suite", "serve_proxy"),
    "api.optimizing": ("dspy_examples", "dspy_metric", "optimize_suite", "verify_adoption"),
    "api.results": ("Results", "save_recording"),
    "api.running": ("get_run", "list_runs", "run_suite", "run_suites", "score_run"),
    "core.case": ("Case",),
    "core.errors": ("EvaltapError", "InputError", "StoreError", "Unavailable"),
    "core.trace": ("Trace",),
    "expand": ("expand_cases", "write_cases"),
    "web.server": ("serve_dashboard",),
}

__all__ = ["__version__", *(name for names in _EXPORTS.values() for name in names)]


def __getattr__(name: str) -> Any:
    for module, names in _EXPORTS.items():
        if name in names:
            from evaltap.core.memory import without_collection

            with without_collection():
                return getattr(import_module(f"evaltap.{module}"), name)
    raise AttributeError(f"module 'evaltap' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
