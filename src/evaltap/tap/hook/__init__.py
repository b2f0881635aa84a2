"""The way into the tap for a Python app: its HTTP libraries are wrapped while a run lasts."""

from evaltap.tap.hook.install import install, remove
from evaltap.tap.hook.runs import Hook

__all__ = ["Hook", "install", "remove"]
