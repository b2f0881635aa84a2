"""The names by which an app asks for its inputs."""

import ast
from pathlib import Path
from typing import Any

from evaltap.core.errors import InputError
from evaltap.usercode.loading import locate, split_reference
from evaltap.usercode.sources import source_of
from evaltap.usercode.state import Function


def names_in_file(reference: str, folder: Path) -> set[str]:
    """From the source alone, since scoring again must read the cases alike and never loads the app."""
    try:
        location, attribute = split_reference(reference)
        file = locate(location, folder.resolve())
    except InputError:
        return set()  # Loading the app reports it.
    for node in reversed(source_of(file).tree.body if file else []):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name == attribute:
            return _names_in(node)
    return set()


def names_in_function(app: Any) -> set[str]:
    import inspect

    if not inspect.isfunction(app) or not inspect.isfunction(function := inspect.unwrap(app)):
        return set()
    code = function.__code__
    node = source_of(code.co_filename).function(code)
    return _names_in(node) if node else set(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])


def keys_read(function: ast.AST, parameter: str) -> list[str]:
    """The keys in `parameter["key"]` and `parameter.get("key")`."""
    keys = []
    for node in ast.walk(function):
        match node:
            case ast.Subscript(ast.Name(name), ast.Constant(str(key))) | ast.Call(
                ast.Attribute(ast.Name(name), "get"), [ast.Constant(str(key)), *_]
            ) if name == parameter:
                keys.append(key)
    return keys


def _names_in(function: Function) -> set[str]:
    """Each parameter's name, or the keys that are read from a lone one that takes the whole dict."""
    parameters = [*function.args.posonlyargs, *function.args.args, *function.args.kwonlyargs]
    if len(parameters) == 1:
        [only] = parameters
        is_dict = only.annotation and ast.unparse(only.annotation).startswith("dict")
        if (keys := keys_read(function, only.arg)) or is_dict:
            return set(keys)
    return {each.arg for each in parameters}
