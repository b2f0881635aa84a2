"""Suites: as the engine takes them, and as users write them."""

from evaltap.suite.suite import DEFAULT_TIMEOUT, Concurrency, Evidence, Repeats, Suite

__all__ = ["DEFAULT_TIMEOUT", "Concurrency", "Evidence", "Repeats", "Suite"]
