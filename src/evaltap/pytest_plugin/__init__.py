"""Suites as pytest tests. pytest imports this in every project that has evaltap, so it imports nothing of ours."""

from pathlib import Path

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("evaltap")
    group.addoption("--evaltap-variant", metavar="NAME", help="Run suites under this variant.")
    group.addoption("--evaltap-against", metavar="RUN", help="Hold suites to this run, baseline or baseline file.")
    group.addoption("--evaltap-replay", action="store_true", help="Reuse stored model replies.")
    group.addoption("--evaltap-offline", action="store_true", help="Use stored model replies only.")
    parser.addini("evaltap_suites", "Patterns of the suite files to collect.", type="args", default=["*.evaltap.yaml"])


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path.suffix not in (".yaml", ".yml"):
        return None
    # A file named on the command line may be another plugin's.
    is_named = parent.session.isinitpath(file_path) and b"target" in file_path.read_bytes()
    if not is_named and not any(map(file_path.match, parent.config.getini("evaltap_suites"))):
        return None
    from evaltap.pytest_plugin.items import SuiteFile

    return SuiteFile.from_parent(parent, path=file_path)
