"""Hashes that change when the user's code does, and only then."""

import functools
import linecache
import sys
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import TYPE_CHECKING, Any

from evaltap.core.jsondata import content_hash

if TYPE_CHECKING:
    import ast

_MAX_DEPTH = 6


def name_of(function: Any) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    name = getattr(function, "__name__", None)
    return name.strip("<>") if isinstance(name, str) else type(function).__name__


def own_file(module: ModuleType | None) -> Path | None:
    """The source file of a module that is the user's, not a library's."""
    file = getattr(module, "__dict__", {}).get("__file__")
    if not isinstance(file, str) or not file.endswith(".py") or is_library(file):
        return None
    return Path(file).resolve() if Path(file).is_file() else None


def own_imports(file: Path, roots: list[Path]) -> list[Path]:
    """`file` and every file under `roots` that it imports, directly or not, also inside functions."""
    import ast

    found = [file]
    for source in found:
        for node in ast.walk(_parse(source.read_bytes())):
            if isinstance(node, ast.Import):
                stems = [Path(root, *alias.name.split(".")) for alias in node.names for root in roots]
            elif isinstance(node, ast.ImportFrom):
                bases = source.parents[node.level - 1 : node.level] if node.level else roots
                modules = [Path(base, *(node.module or "").split(".")) for base in bases]
                stems = modules + [module / alias.name for module in modules for alias in node.names]
            else:
                continue
            for stem in stems:
                found += [f for f in (Path(f"{stem}.py"), stem / "__init__.py") if f not in found and f.is_file()]
    return found


def fingerprint(function: Any) -> str:
    """A hash of a callable's source, of the values bound to it, and of the user's code that it refers to.

    Comments, layout and unrelated functions in the same file do not count.
    """
    walker = _Walker()
    return content_hash([walker.value(function, 0), sorted(walker.statements)], 8)


class _Walker:
    def __init__(self) -> None:
        self.statements: set[str] = set()
        self._visited: set[tuple[int, str]] = set()

    def value(self, value: Any, depth: int) -> Any:
        if value is None or isinstance(value, str | int | float | bytes) or type(value).__name__ == "Pattern":
            return ascii(getattr(value, "pattern", value))
        if depth > _MAX_DEPTH:
            return None
        depth += 1
        if isinstance(value, dict):
            return sorted(content_hash(self.value(pair, depth)) for pair in value.items())
        if isinstance(value, set | frozenset):
            return sorted(content_hash(self.value(item, depth)) for item in value)
        if isinstance(value, list | tuple):
            return [self.value(item, depth) for item in value]
        if isinstance(value, functools.partial):
            return self.value([value.func, value.args, value.keywords], depth)
        if isinstance(value, MethodType):
            return self.value([value.__func__, value.__self__], depth)
        if isinstance(value, FunctionType):
            return self._function(value, depth)
        if isinstance(value, ModuleType):
            return value.__name__
        if isinstance(value, Path):
            return value.name
        kind = value if isinstance(value, type) else type(value)
        if not self._first_visit(value, ""):
            return kind.__qualname__
        if (module := sys.modules.get(kind.__module__)) and not is_library(getattr(module, "__file__", "")):
            self._follow(vars(module), kind.__qualname__.partition(".")[0])
        # Public settings only: private fields hold clients and caches, which differ from run to run.
        fields = {} if value is kind else getattr(value, "__dict__", {})
        settings = {key: item for key, item in fields.items() if key == "__wrapped__" or not key.startswith("_")}
        return [kind.__qualname__, self.value(settings, depth)]

    def _function(self, function: FunctionType, depth: int) -> Any:
        if not self._first_visit(function, ""):
            return None
        code = function.__code__
        cells = [cell.cell_contents for cell in function.__closure__ or () if "empty" not in repr(cell)[-7:]]
        bound = self.value([function.__defaults__, function.__kwdefaults__, cells], depth)
        if is_library(code.co_filename):
            return [function.__qualname__, bound]
        for name in _names_in_code(code):
            self._follow(function.__globals__, name)
        return [_source_of(code), bound]

    def _follow(self, namespace: dict[str, Any], name: str) -> None:
        """Add what defines a global. Its source counts, not its value, which running the app may change."""
        if name not in namespace or not self._first_visit(namespace, name):
            return
        value = namespace[name]
        for source, names in _definitions(_text_of(namespace.get("__file__") or "")).get(name, []):
            self.statements.add(source)
            for other in names:
                self._follow(namespace, other)
        if isinstance(value, ModuleType):
            if own_file(value):
                for other in list(vars(value)):
                    self._follow(vars(value), other)
        elif isinstance(value, FunctionType | type | str | tuple | frozenset) and not name.startswith("__"):
            # These may come from another module, a file or a notebook cell, and cannot change in place.
            self.statements.add(content_hash([name, self.value(value, 0)]))
        else:
            for module in _modules_imported_from(namespace, name):
                self._follow(vars(module), name)
            if "__file__" not in namespace:
                self.statements.add(content_hash([name, self.value(value, _MAX_DEPTH - 2)]))

    def _first_visit(self, owner: object, name: str) -> bool:
        key = (id(owner), name)
        if key in self._visited:
            return False
        self._visited.add(key)
        return True


def is_library(file: str | None) -> bool:
    standard = str(Path(functools.__file__).parent)
    ours = str(Path(__file__).parent.parent)
    return file is None or "-packages" in file or file.startswith((standard, ours, "<frozen"))


def _text_of(file: str) -> str:
    linecache.checkcache(file)
    return "".join(linecache.getlines(file))


def _modules_imported_from(namespace: dict[str, Any], name: str) -> Iterator[ModuleType]:
    import ast

    for node in _parse(_text_of(namespace.get("__file__") or "")).body:
        if isinstance(node, ast.ImportFrom) and any(alias.name in (name, "*") for alias in node.names):
            package = (namespace.get("__package__") or "").rsplit(".", node.level - 1)[0] if node.level else ""
            module = sys.modules.get(".".join(filter(None, (package, node.module))))
            if module and own_file(module):
                yield module


def _names_in_code(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in_code(constant)


def _source_of(code: CodeType) -> Any:
    import ast

    sources = [
        ast.unparse(node)
        for node in _functions_by_line(_text_of(code.co_filename)).get(code.co_firstlineno, [])
        if getattr(node, "name", "<lambda>") == code.co_name
    ]
    if len(sources) == 1:
        return sources
    # Typed at a prompt, or one of several lambdas on a line. Bytecode differs between Python versions.
    constants = [
        _source_of(each) if isinstance(each, CodeType) else _Walker().value(each, 0) for each in code.co_consts
    ]
    return [code.co_code, code.co_names, constants]


@functools.lru_cache(maxsize=32)
def _parse(source: str | bytes) -> "ast.Module":
    import ast

    try:
        return ast.parse(source)
    except (SyntaxError, ValueError):
        return ast.parse("")  # Importing the file reports the mistake.


@functools.lru_cache(maxsize=32)
def _functions_by_line(source: str) -> "dict[int, list[ast.AST]]":
    import ast

    found: dict[int, list[ast.AST]] = {}
    for node in ast.walk(_parse(source)):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
            first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
            found.setdefault(first, []).append(node)
    return found


@functools.lru_cache(maxsize=32)
def _definitions(source: str) -> dict[str, list[tuple[str, list[str]]]]:
    """For each global, the top-level statements that bind or change it, with the names that they use."""
    import ast

    found: dict[str, list[tuple[str, list[str]]]] = {}
    for statement in _top_level(_parse(source).body):
        changed: list[ast.AST] = [*getattr(statement, "targets", ()), *getattr(statement, "decorator_list", ())]
        if isinstance(statement, ast.AugAssign | ast.AnnAssign):
            changed.append(statement.target)
        elif isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
            changed.append(getattr(statement.value.func, "value", ast.Pass()))  # `graph.add_node(...)`
        owners = {node.id for part in changed for node in ast.walk(part) if isinstance(node, ast.Name)}
        if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            # `@agent.tool` changes `agent`; a plain decorator is not changed by what it decorates.
            methods = (node for part in changed for node in ast.walk(part) if isinstance(node, ast.Attribute))
            owners = {statement.name, *(node.value.id for node in methods if isinstance(node.value, ast.Name))}
        if owners := owners - _imported_modules(source):
            used = [node.id for node in ast.walk(statement) if isinstance(node, ast.Name)]
            for owner in owners:
                found.setdefault(owner, []).append((ast.unparse(statement), used))
    return found


@functools.lru_cache(maxsize=32)
def _imported_modules(source: str) -> set[str]:
    """`asyncio.run(main())` and `os.environ[...] = ...` do not define `asyncio` and `os`."""
    import ast

    imports = (node for node in _top_level(_parse(source).body) if isinstance(node, ast.Import))
    return {alias.asname or alias.name.partition(".")[0] for node in imports for alias in node.names}


def _top_level(body: "list[ast.stmt]") -> "Iterator[ast.stmt]":
    import ast

    for statement in body:
        if isinstance(statement, ast.If | ast.Try | ast.With | ast.For):
            for part in ("body", "orelse", "finalbody"):
                yield from _top_level(getattr(statement, part, []))
        else:
            yield statement
