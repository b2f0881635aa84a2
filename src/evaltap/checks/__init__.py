"""The built-in checks. Each is called with its options, which are the same as in a suite file."""

from evaltap.checks.logic import all_, any_, not_
from evaltap.checks.matching import contains, ends_with, equals, not_contains, one_of, regex, starts_with
from evaltap.checks.python import python_check as python
from evaltap.checks.structure import json, list_shape, yaml

__all__ = [
    "all_",
    "any_",
    "contains",
    "ends_with",
    "equals",
    "json",
    "list_shape",
    "not_",
    "not_contains",
    "one_of",
    "python",
    "regex",
    "starts_with",
    "yaml",
]
