"""Facts about live objects, for their fingerprints."""

import ast
import dis
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from importlib.util import resolve_name
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MemberDescriptorType, ModuleType
from typing import Any

from evaltap.usercode.origins import file_of, is_library
from evaltap.usercode.sources import source_of

_MAX_REEXPORTS = 10
# DSPy's records of its own calls, and a random name.
_DSPY_STATE = ("history", "traces", "stage")


def definitions_of(namespace: dict[str, Any], name: str, hops: int = 0) -> Iterator[tuple[ast.stmt, dict[str, Any]]]:
    """The statements that make a global, each with its module's globals."""
    for statement in source_of(namespace.get("__file__") or "").definitions(name):
        if not isinstance(statement, ast.ImportFrom):
            yield statement, namespace
        elif hops < _MAX_REEXPORTS and (namespace.get("__package__") or not statement.level):
            written = "." * statement.level + (statement.module or "")
            module = sys.modules.get(resolve_name(written, namespace.get("__package__")))
            original = next(alias.name for alias in statement.names if (alias.asname or alias.name) == name)
            if module and is_own_module(module):
                yield from definitions_of(vars(module), original, hops + 1)


def scalar_text(value: Any) -> str:
    """An absolute path counts by its file's name, so that a project can move."""
    if isinstance(value, str) and value.startswith(os.sep) and value.count(os.sep) > 1 and value.isprintable():
        with suppress(OSError):
            value = Path(value) if Path(value).parent.is_dir() else value
    if isinstance(value, PurePath):
        return ascii((value.name if value.suffix else "") if value.is_absolute() else value.as_posix())
    return ascii(value)


def is_api_key(name: object) -> bool:
    return isinstance(name, str) and name.lower().endswith("api_key")


def is_own_module(module: ModuleType) -> bool:
    # A notebook has no file, and neither has a folder without an `__init__.py`.
    location = file_of(module) or next((f"{each}{os.sep}" for each in vars(module).get("__path__", ())), None)
    return module.__name__ == "__main__" or not is_library(location)


def is_own_class(kind: type) -> bool:
    return kind.__module__ in sys.modules and is_own_module(sys.modules[kind.__module__])


def is_handwritten(name: str, member: Any, has_source: bool) -> bool:
    """Dataclasses, enums and pydantic add members of their own to a class."""
    if isinstance(member, FunctionType):
        code = getattr(getattr(member, "__wrapped__", member), "__code__", member.__code__)
        return not is_library(code.co_filename) and not (has_source and code.co_filename.startswith("<"))
    return not (name.startswith("_") and name.endswith("_")) and name != "_abc_impl"


def fields_of(value: Any) -> dict[str, Any]:
    members = {name: member for base in type(value).__mro__ for name, member in vars(base).items()}
    slots = [name for name, member in members.items() if isinstance(member, MemberDescriptorType)]
    fields = {name: getattr(value, name, None) for name in slots if not name.startswith("__")}
    fields |= getattr(value, "__dict__", {})
    if any(base.__module__.startswith("dspy.") for base in type(value).__mro__):
        fields = {name: item for name, item in fields.items() if name not in _DSPY_STATE}
    return {name: item for name, item in fields.items() if not isinstance(members.get(name), cached_property)}


def nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def globals_read(code: CodeType) -> Iterator[str]:
    for each in nested_code(code):
        yield from (step.argval for step in dis.get_instructions(each) if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"))
