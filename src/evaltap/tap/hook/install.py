"""Puts the wrappers in place for the first run, and takes them away after the last."""

import sys
import threading
from importlib import import_module
from types import ModuleType

from evaltap.tap.hook import runs
from evaltap.tap.hook.patches import ImportWatcher, Patches
from evaltap.tap.hook.runs import Hook
from evaltap.tap.tap import Tap

# For each of the app's modules, the function of ours that wraps it. Ours is imported only once the app's is.
_WRAPPERS = {
    "httpx": "for_httpx:wrap",
    "httpx2": "for_httpx:wrap",
    "requests.sessions": "for_requests:wrap",
    "aiohttp.client": "for_aiohttp:wrap",
    "urllib.request": "for_urllib:wrap",
    "dspy._vendor.lm15.transports": "for_dspy:wrap",
    "concurrent.futures.thread": "threads:wrap",
    "asyncio.selector_events": "transports:wrap",
    "dspy.clients.cache": "caches:wrap_dspy",
    "langchain_core.language_models.chat_models": "caches:wrap_langchain_chat",
    "langchain_core.language_models.llms": "caches:wrap_langchain_text",
    "litellm.caching.caching": "caches:wrap_litellm",
}

_lock = threading.RLock()
_patches = Patches()
_wrapped: set[str] = set()


def install(tap: Tap, *, for_checks: bool = False) -> Hook:
    hook = Hook(tap, for_checks)
    with _lock:
        runs.hooks = (*runs.hooks, hook)
        if _watcher not in sys.meta_path:
            sys.meta_path = [_watcher, *sys.meta_path]
    for name in _WRAPPERS:
        if sys.modules.get(name):
            _wrap(name, import_module(name))  # Waits, if another thread is in the middle of importing it.
    return hook


def remove(hook: Hook) -> None:
    hook.tap.closed = True
    with _lock:
        runs.hooks = tuple(each for each in runs.hooks if each.is_needed)
        if not runs.hooks:
            # A new list, since another thread may be going through the old one.
            sys.meta_path = [finder for finder in sys.meta_path if finder is not _watcher]
            _patches.undo()
            _wrapped.clear()


def _wrap(name: str, module: ModuleType) -> None:
    file, function = _WRAPPERS[name].split(":")
    wrap = getattr(import_module(f"{__package__}.{file}"), function)
    with _lock:
        if runs.hooks and name not in _wrapped:
            _wrapped.add(name)
            wrap(module, _patches)


_watcher = ImportWatcher(list(_WRAPPERS), _wrap)
