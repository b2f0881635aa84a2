"""The command line: parse, call one function, print."""

from evaltap.cli.entry import main

__all__ = ["main"]
