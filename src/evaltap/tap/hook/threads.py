"""Work given to a thread pool belongs to the case that gave it.

A thread that the app starts gets no scope: it may outlive its case and serve others.
"""

from collections.abc import Callable
from typing import Any

from evaltap.tap.hook.patches import Method, Patches
from evaltap.tap.scope import current_scope


def wrap(module: Any, patches: Patches) -> None:
    patches.wrap(module.ThreadPoolExecutor, "submit", _wrap_submit)


def _wrap_submit(original: Method) -> Method:
    def submit(pool: Any, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        if (scope := current_scope.get()) is None:
            return original(pool, function, *arguments, **keywords)

        # Only our variable: the app's own must behave as they do without us.
        def in_scope() -> Any:
            token = current_scope.set(scope)
            try:
                return function(*arguments, **keywords)
            finally:
                current_scope.reset(token)

        return original(pool, in_scope)

    return submit
