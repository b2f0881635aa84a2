"""The user's source files, read without running them."""

import ast
import linecache
import sys
from collections.abc import Iterator
from functools import cached_property, lru_cache
from pathlib import Path
from types import CodeType

from evaltap.usercode.origins import is_library, package_root
from evaltap.usercode.state import Function, Place, shared_logs


class Source:
    def __init__(self, text: str) -> None:
        try:
            self.tree = ast.parse(text)
        except (SyntaxError, ValueError):
            self.tree = ast.parse("")  # Importing the file reports the mistake.

    @cached_property
    def nodes(self) -> list[ast.AST]:
        return list(ast.walk(self.tree))

    @cached_property
    def logs(self) -> set[Place]:
        return shared_logs(self.tree, self.nodes)

    def function(self, code: CodeType) -> Function | None:
        """None if it was typed at a prompt, or is one of several lambdas on a line."""
        found = self._functions.get((code.co_name, code.co_firstlineno), [])
        return found[0] if len(found) == 1 else None

    def classes(self, name: str) -> list[ast.ClassDef]:
        return [node for node in self.nodes if isinstance(node, ast.ClassDef) and node.name == name]

    def definitions(self, name: str) -> list[ast.stmt]:
        """The top-level statements that bind a global or set it up."""
        return [statement for statement in _top_level(self.tree.body) if name in _defined_by(statement)]

    @cached_property
    def _functions(self) -> dict[tuple[str, int], list[Function]]:
        found: dict[tuple[str, int], list[Function]] = {}
        for node in self.nodes:
            if isinstance(node, Function):
                first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
                found.setdefault((getattr(node, "name", "<lambda>"), first), []).append(node)
        return found


_parsed = lru_cache(maxsize=256)(Source)


def source_of(file: str | Path) -> Source:
    """Also of a notebook's cell. A file that cannot be read is empty."""
    if Path(file).is_absolute() and Path(file).is_file():
        linecache.cache.pop(str(file), None)
    return _parsed("".join(linecache.getlines(str(file))))


def imported_files(file: Path, nodes: list[ast.AST], folder: Path | None = None) -> list[Path]:
    """The user's files that these nodes of `file` import, directly or not."""
    searched = [file.parent, package_root(file), *([folder] if folder else [])]
    roots = [*searched, *(Path(entry).absolute() for entry in sys.path if not is_library(f"{entry}/module.py"))]
    found: dict[Path, None] = {}
    pending = [(file, nodes)]
    while pending:
        importer, nodes = pending.pop()
        for path in (path for node in nodes for path in _files_named(node, importer, roots)):
            if path not in found:
                found[path] = None
                pending.append((path, source_of(path).nodes))
    return list(found)


def _files_named(node: ast.AST, importer: Path, roots: list[Path]) -> Iterator[Path]:
    if isinstance(node, ast.Import):
        modules = [alias.name.split(".") for alias in node.names]
    elif isinstance(node, ast.ImportFrom):
        modules = [f"{node.module or ''}.{alias.name}".strip(".").split(".") for alias in node.names]
        if node.level:
            roots = list(importer.parents[node.level - 1 : node.level])
            yield from (root / "__init__.py" for root in roots if (root / "__init__.py").is_file())
    else:
        return
    for parts in modules:
        stems = [Path(*parts[:length]) for length in range(1, len(parts) + 1)]
        names = [name for stem in stems for name in (f"{stem}.py", stem / "__init__.py")]
        in_each_root = ([root / name for name in names if (root / name).is_file()] for root in dict.fromkeys(roots))
        yield from next(filter(None, in_each_root), [])


def _top_level(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in body:
        if isinstance(statement, ast.If | ast.Try | ast.With | ast.For):
            for part in ("body", "orelse", "finalbody"):
                yield from _top_level(getattr(statement, part, []))
        else:
            yield statement


def _defined_by(statement: ast.stmt) -> set[str]:
    changed: list[ast.AST] = list(getattr(statement, "targets", ()))
    if isinstance(statement, ast.ImportFrom):
        return {alias.asname or alias.name for alias in statement.names}
    if isinstance(statement, ast.AugAssign | ast.AnnAssign):
        changed.append(statement.target)
    # `graph.add_node(...)` sets up `graph`, and `@agent.tool` sets up `agent`.
    for used in [statement.value] if isinstance(statement, ast.Expr) else getattr(statement, "decorator_list", ()):
        if isinstance(method := getattr(used, "func", used), ast.Attribute):
            changed.append(method.value)
    return {node.id for part in changed for node in ast.walk(part) if isinstance(node, ast.Name)}
