"""Our own model calls. They go through the tap like the app's."""

from evaltap.models.asking import ask_all
from evaltap.models.client import ModelClient
from evaltap.models.spec import ModelSpec

__all__ = ["ModelClient", "ModelSpec", "ask_all"]
