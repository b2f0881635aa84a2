"""Tells state, such as a counter, log or cache, from settings: state is what the running code writes to."""

import ast
from collections.abc import Iterator

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
# A variable, then attributes and keys: `self.counts["calls"]` is ("self", "counts", "calls").
Place = tuple[str, ...]

_ADDING = {"add", "append", "appendleft", "put", "put_nowait"}
_CHANGING = _ADDING | {"clear", "discard", "extend", "insert", "pop", "popitem", "popleft", "remove", "reverse"}
_CHANGING |= {"move_to_end", "setdefault", "sort", "update"}
_EMPTY = {"[]", "{}", "0", "[0]", "list()", "set()", "dict()", "Counter()", "deque()"}
_NEW_EACH_TIME = {"time", "time_ns", "monotonic", "perf_counter", "now", "utcnow", "today", "strftime"}
_NEW_EACH_TIME |= {"uuid1", "uuid4", "getpid", "mkdtemp", "token_hex"}


def written_places(function: Function, *, adding_only: bool = False) -> set[Place]:
    """What a function changes, apart from its own local variables."""
    nodes = list(ast.walk(function))
    shared = {name for node in nodes if isinstance(node, ast.Global | ast.Nonlocal) for name in node.names}
    local = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)} - shared
    places = (_place(target) for node in nodes for target in _targets(node, adding_only))
    return {place for place in places if place and place[0] not in local}


def shared_logs(module: ast.Module, nodes: list[ast.AST]) -> set[Place]:
    """Variables that start empty and that some function adds to, as an app does for a check to read."""
    empty = {
        target.id
        for node in nodes
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value and _is_empty(node.value)
        for target in (node.targets if isinstance(node, ast.Assign) else [node.target])
        if isinstance(target, ast.Name)
    }
    if not empty:
        return set()
    set_up = _called_on_import(module)
    functions = (node for node in nodes if isinstance(node, Function) and getattr(node, "name", "") not in set_up)
    return {place for each in functions for place in written_places(each, adding_only=True) if place[0] in empty}


def differs_each_time(statement: ast.stmt) -> bool:
    """As `STARTED = time.time()` does."""
    return not _NEW_EACH_TIME.isdisjoint(_called(statement))


def _targets(node: ast.AST, adding_only: bool) -> Iterator[ast.AST]:
    if isinstance(node, ast.AugAssign):
        yield node.target
    elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        if node.func.attr in (_ADDING if adding_only else _CHANGING):
            yield node.func.value
    elif not adding_only and isinstance(getattr(node, "ctx", None), ast.Store | ast.Del):
        yield node


def _place(node: ast.AST) -> Place:
    steps: list[str] = []
    while isinstance(node, ast.Attribute | ast.Subscript):
        if isinstance(node, ast.Attribute):
            steps.append(node.attr)
        elif isinstance(node.slice, ast.Constant) and isinstance(node.slice.value, str):
            steps.append(node.slice.value)
        else:
            steps.clear()  # With `cache[key]`, the whole cache is state.
        node = node.value
    return (node.id, *reversed(steps)) if isinstance(node, ast.Name) else ()


def _is_empty(value: ast.expr) -> bool:
    return isinstance(value, ast.List | ast.Dict | ast.Constant | ast.Call) and ast.unparse(value) in _EMPTY


def _called(tree: ast.AST) -> set[str]:
    functions = (node.func for node in ast.walk(tree) if isinstance(node, ast.Call))
    return {getattr(each, "id", None) or getattr(each, "attr", "") for each in functions}


def _called_on_import(module: ast.Module) -> set[str]:
    functions = {each.name: each for each in module.body if isinstance(each, ast.FunctionDef | ast.AsyncFunctionDef)}
    pending: list[ast.stmt] = [each for each in module.body if not isinstance(each, Function | ast.ClassDef)]
    called = set()
    while pending:
        for name in _called(pending.pop()) & functions.keys():
            called.add(name)
            pending.append(functions.pop(name))
    return called
