"""Our own model calls. They go through the tap like the app's."""

from evaltap.models.client import ModelClient
from evaltap.models.spec import HOSTED_CONCURRENCY, ModelSpec

__all__ = ["HOSTED_CONCURRENCY", "ModelClient", "ModelSpec"]
