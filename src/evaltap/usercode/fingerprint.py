"""A hash that changes when a function's behaviour may have. In doubt it changes, so unlike checks are never paired."""

import ast
import sys
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path, PurePath
from types import BuiltinMethodType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from evaltap.core.jsondata import content_hash
from evaltap.usercode.introspection import (
    definitions_of,
    fields_of,
    globals_read,
    is_api_key,
    is_handwritten,
    is_own_class,
    is_own_module,
    nested_code,
    scalar_text,
)
from evaltap.usercode.origins import is_library, name_of
from evaltap.usercode.sources import imported_files, source_of
from evaltap.usercode.state import Function, Place, differs_each_time, written_places

_MAX_DEPTH = 40
# Methods that run without the user's code naming them.
_ENTRIES = {"__call__", "forward", "aforward"}
_PRINTED_IN_FULL = {"datetime", "decimal", "fractions", "uuid", "operator"}


def fingerprint(function: Any) -> str:
    """Covers a callable's source, the values bound to it, and the user's code and constants that it refers to.

    Comments, layout, unrelated code, and what the code itself writes to as it runs do not count.
    """
    walk = _Walk(set())
    found = walk.hash_of(function)
    return _Walk(state).hash_of(function) if (state := walk.state()) else found


class _Walk:
    def __init__(self, state: set[Place]) -> None:
        self._parts: set[str] = set()
        self._state = state
        # Helpers wait here, so that no chain of them is too deep.
        self._pending: list[tuple[str, Any]] = []
        # Each object is held, so that its id is not used again.
        self._seen: dict[tuple[int, str], tuple[Any, Any]] = {}
        self._reached: dict[CodeType, Function] = {}
        self._methods: set[CodeType] = set()
        self._bound: set[CodeType | None] = set()
        # Goes up whenever a value cannot be read in full.
        self._gaps = 0
        self._depth = 0

    def hash_of(self, function: Any) -> str:
        self._pending.append(("", function))
        while self._pending:
            name, code = self._pending.pop()
            self._parts.add(content_hash([name, self._value(code)]))
        return content_hash(sorted(self._parts), 8)

    def state(self) -> set[Place]:
        """What the reached code writes to. A method that it never calls, such as a setter, does not count."""
        idle = self._methods - self._bound
        while True:
            running = self._reached.keys() - idle
            named = _ENTRIES.union(*(each.co_names for code in running for each in nested_code(code)))
            if not (woken := {code for code in idle if code.co_name in named - {"__init__"}}):
                break
            idle -= woken
        logs = (source_of(file).logs for file in {code.co_filename for code in running})
        return set().union(*logs, *(written_places(self._reached[code]) for code in running))

    def _value(self, value: Any, *places: Place) -> Any:
        """`places` are the ways in which code may spell it."""
        if not self._state.isdisjoint(places):
            self._gaps += 1
            return self._registered(value)
        if value is None or isinstance(value, str | int | float | complex | bytes | range | PurePath):
            return scalar_text(value)
        if self._depth > _MAX_DEPTH:
            return None
        self._depth += 1
        try:
            return self._compound(value, places)
        finally:
            self._depth -= 1

    def _registered(self, state: Any) -> None:
        """Functions that a decorator has put in a list or dict are code, wherever they are kept."""
        for item in list(state.values()) if isinstance(state, dict) else state if isinstance(state, list) else ():
            if isinstance(item, FunctionType):
                self._pending.append(("registered", item))

    def _compound(self, value: Any, places: tuple[Place, ...]) -> Any:
        if isinstance(value, set | frozenset):
            return sorted(content_hash(self._value(item)) for item in list(value))
        if isinstance(value, tuple):
            return [self._value(item, *places) for item in value]
        if isinstance(value, MethodType):
            self._bound.add(getattr(value.__func__, "__code__", None))
            return [self._value(value.__func__), self._value(value.__self__)]
        if isinstance(value, ModuleType):
            return None
        key = (id(value), "")
        if key not in self._seen:
            self._seen[key] = (value, None)  # What a cycle sees.
            self._seen[key] = (value, content_hash(self._shared(value, places)))
        return self._seen[key][1]

    def _shared(self, value: Any, places: tuple[Place, ...]) -> Any:
        if isinstance(value, list | deque):
            return [self._value(item, *places) for item in list(value)]
        if isinstance(value, dict):
            # A defaultdict gains keys when it is only read.
            if isinstance(value, defaultdict):
                value = {key: item for key, item in value.items() if item}
            return self._members(value, places)
        if isinstance(value, partial):
            names = getattr(getattr(value.func, "__code__", None), "co_varnames", ())
            given = dict(zip((*names, *range(len(value.args))), value.args, strict=False)) | value.keywords
            return [self._value(value.func), self._members(given, [()])]
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, type):
            return self._class(value)
        if isinstance(value, property | cached_property | staticmethod | classmethod):
            return [self._value(getattr(value, name, None)) for name in ("fget", "func", "__func__")]
        self._gaps += 1
        if not is_own_class(type(value)):
            return [name_of(value), self._library_object(value, places)]
        return [self._value(type(value)), self._members(fields_of(value), [*places, ("self",)])]

    def _members(self, members: Mapping[Any, Any], owners: Sequence[Place]) -> list[str]:
        found = []
        for key, item in list(members.items()):
            places = [(*owner, key) for owner in owners] if isinstance(key, str) else []
            described = self._value(item, *places)
            # State is left out altogether: it may not exist before the first call.
            if self._state.isdisjoint(places) and not is_api_key(key):
                found.append(content_hash([self._value(key), described]))
        return sorted(found)

    def _library_object(self, value: Any, places: tuple[Place, ...]) -> Any:
        kind = type(value)
        if kind.__module__ in _PRINTED_IN_FULL:
            return ascii(value)
        if kind.__name__ == "Pattern":
            return self._value((value.pattern, value.flags))
        if kind.__name__ == "mappingproxy":
            return self._members(value, places)
        if isinstance(value, BuiltinMethodType):  # `PATTERN.search`
            return self._value(value.__self__)
        if kind.__name__ == "ndarray":
            return self._value(value.tolist())
        # A client, lock or logger changes as it is used. A runnable, model or record of settings does not.
        is_settings = kind.__name__.endswith("Namespace") or hasattr(kind, "__dataclass_fields__")
        if not (
            is_settings or callable(value) or any(hasattr(kind, name) for name in ("invoke", "model_dump", "toDict"))
        ):
            return None
        fields = fields_of(value)
        public = {name for name in fields if name in ("__wrapped__", "_store") or not name.startswith("_")}
        # LangChain gives each message a random id.
        return self._members({name: fields[name] for name in sorted(public - {"id"})}, places)

    def _class(self, kind: type) -> Any:
        # A DSPy signature's docstring is its prompt, which an optimiser replaces.
        found: list[Any] = [kind.__name__, ascii(kind.__doc__) if hasattr(kind, "instructions") else None]
        for base in filter(is_own_class, kind.__mro__):
            namespace = vars(sys.modules[base.__module__])
            nodes = source_of(namespace.get("__file__") or "").classes(base.__name__)
            for node in nodes:
                self._statement(node, namespace)
            members = {name: item for name, item in vars(base).items() if is_handwritten(name, item, bool(nodes))}
            self._methods.update(item.__code__ for item in members.values() if isinstance(item, FunctionType))
            found.append(self._members(members, [("self",), ("cls",), (base.__name__,)]))
        return found

    def _function(self, function: FunctionType) -> Any:
        code = function.__code__
        parameters = reversed(code.co_varnames[: code.co_argcount])
        bound = dict(zip(parameters, reversed(function.__defaults__ or ()), strict=False))
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # Not assigned yet.
                bound[name] = cell.cell_contents
        values = self._members(bound | (function.__kwdefaults__ or {}), [()])
        if is_library(code.co_filename):
            return [code.co_name, values]
        attributes = {name for each in nested_code(code) for name in each.co_names}
        for name in globals_read(code):
            self._global(function.__globals__, name, attributes)
        node = source_of(code.co_filename).function(code)
        if node is None:
            # Bytecode, which differs between Python versions, is all there is.
            return [[(each.co_code, each.co_names, self._value(each.co_consts)) for each in nested_code(code)], values]
        self._reached[code] = node
        # These may not be loaded yet, so their whole text counts.
        if imports := [each for each in ast.walk(node) if isinstance(each, ast.Import | ast.ImportFrom)]:
            files = imported_files(Path(code.co_filename).absolute(), [*imports])
            self._parts.update(ast.unparse(source_of(file).tree) for file in files)
        return [ast.unparse(node), values]

    def _global(self, namespace: dict[str, Any], name: str, attributes: set[str], owner: Place = ()) -> None:
        value = namespace.get(name)
        if isinstance(value, ModuleType):
            if is_own_module(value) and name not in owner:
                public = {each for each in vars(value) if not each.startswith("_")}
                for used in sorted(attributes & vars(value).keys() or public):
                    self._global(vars(value), used, attributes, (*owner, name))
            return
        if name not in namespace or name.startswith("__") or (id(namespace), name) in self._seen:
            return
        self._seen[id(namespace), name] = (namespace, None)
        if isinstance(value, FunctionType | type):
            self._pending.append((name, value))
            return
        definitions = list(definitions_of(namespace, name))
        gaps = self._gaps
        if is_api_key(name) or any(differs_each_time(statement) for statement, _ in definitions):
            self._gaps += 1
        else:
            self._parts.add(content_hash([name, self._value(value, (name,), (*owner, name))]))
        # Where the value does not say it all, the statements that made it do.
        for statement, home in definitions if self._gaps > gaps else ():
            self._statement(statement, home)

    def _statement(self, statement: ast.stmt, namespace: dict[str, Any]) -> None:
        self._parts.add(ast.unparse(statement))
        # A method's body is followed through its code, which knows a local variable from a global.
        parts = [each for each in ast.iter_child_nodes(statement) if not isinstance(each, Function)]
        nodes = [node for part in parts for node in ast.walk(part)]
        attributes = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
        for node in nodes:
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
                self._global(namespace, node.id, attributes)
