"""Replaces methods of libraries, those imported already and those yet to be, and puts them back."""

import sys
from collections.abc import Callable, Sequence
from functools import update_wrapper
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

Method = Callable[..., Any]


class Patches:
    def __init__(self) -> None:
        self._made: list[tuple[type, str, Method, Method]] = []

    def wrap(self, owner: Any, name: str, wrapper: Callable[[Method], Method]) -> None:
        """Does nothing if this version of the library has no such method."""
        if owner is not None and (original := vars(owner).get(name)):
            replacement = update_wrapper(wrapper(original), original)
            setattr(owner, name, replacement)
            self._made.append((owner, name, original, replacement))

    def undo(self) -> None:
        while self._made:
            owner, name, original, replacement = self._made.pop()
            # If the app has wrapped ours since, its wrapper must stay. Ours does nothing between runs.
            if vars(owner).get(name) is replacement:
                setattr(owner, name, original)


class ImportWatcher:
    """On `sys.meta_path`, it calls `imported` when one of the named modules has run, before anyone can use it."""

    def __init__(self, names: Sequence[str], imported: Callable[[str, ModuleType], None]) -> None:
        self._names = frozenset(names)
        self._imported = imported
        self._finding: set[str] = set()

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        # Another watcher, such as a tracing library's, may ask every finder in its turn.
        if name not in self._names or name in self._finding:
            return None
        self._finding.add(name)
        try:
            specs = (finder.find_spec(name, path, target) for finder in sys.meta_path if hasattr(finder, "find_spec"))
            spec = next(filter(None, specs), None)
        finally:
            self._finding.discard(name)
        if spec is not None and spec.loader is not None:
            spec.loader = _Loader(spec, self._imported)  # type: ignore[assignment]
        return spec


class _Loader:
    def __init__(self, spec: ModuleSpec, imported: Callable[[str, ModuleType], None]) -> None:
        self._spec = spec
        self._loader: Any = spec.loader
        self._imported = imported

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self._spec.loader = module.__loader__ = self._loader
        self._loader.exec_module(module)
        self._imported(self._spec.name, module)
