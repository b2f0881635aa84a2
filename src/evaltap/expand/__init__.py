"""Variations of seed cases, whose expectations stay true."""

from evaltap.expand.growing import expand_cases
from evaltap.expand.writing import case_lines, write_cases

__all__ = ["case_lines", "expand_cases", "write_cases"]
