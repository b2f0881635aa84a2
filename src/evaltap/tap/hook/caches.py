"""Frameworks' reply caches are neither read nor written by the app under test.

Reading would turn repeats into one sample, and writing would leave a variant's reply under the app's own prompt.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from evaltap.tap.hook.patches import Method, Patches
from evaltap.tap.hook.runs import is_in_app


def wrap_dspy(module: Any, patches: Patches) -> None:
    for name in ("get", "put"):
        patches.wrap(module.Cache, name, partial(_returning, None))


def wrap_litellm(module: Any, patches: Patches) -> None:
    patches.wrap(module.Cache, "should_use_cache", partial(_returning, False))


def wrap_langchain_chat(module: Any, patches: Patches) -> None:
    for name in ("_generate_with_cache", "_agenerate_with_cache"):
        patches.wrap(module.BaseChatModel, name, partial(_uncached, module.get_llm_cache))


def wrap_langchain_text(module: Any, patches: Patches) -> None:
    for name in ("generate", "agenerate"):
        patches.wrap(module.BaseLLM, name, partial(_uncached, module.get_llm_cache))


def _returning(value: object, original: Method) -> Method:
    def method(*arguments: Any, **keywords: Any) -> Any:
        return value if is_in_app() else original(*arguments, **keywords)

    return method


def _uncached(global_cache: Callable[[], object], original: Method) -> Method:
    def generate(model: Any, /, *arguments: Any, **keywords: Any) -> Any:
        is_cached = global_cache() is not None if model.cache is None else model.cache is not False
        if is_cached and is_in_app():
            model = model.model_copy(update={"cache": False})
        return original(model, *arguments, **keywords)

    return generate
