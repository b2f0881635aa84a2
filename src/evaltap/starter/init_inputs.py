"""The inputs that a function takes, read from its source. Importing it might start the app."""

import ast
import re
from pathlib import Path
from typing import Any

from evaltap.core.errors import InputError, did_you_mean
from evaltap.core.jsondata import copy_containers
from evaltap.core.words import some_of
from evaltap.usercode.input_names import keys_read
from evaltap.usercode.loading import locate, split_reference

_SAMPLES: dict[str, Any] = {"int": 1, "float": 1.0, "bool": True, "list": [], "sequence": [], "dict": {}, "mapping": {}}


def sample_inputs(reference: str, folder: Path) -> dict[str, Any]:
    """A stand-in value for each input of `file.py:function`."""
    function = _find(reference, folder)
    if function is None:
        return {"input": _stand_in("input")}  # A runnable or another object: only running it would tell.
    declared = function.args
    positional = [*declared.posonlyargs, *declared.args]
    required = positional[: len(positional) - len(declared.defaults)]
    required += [each for each, default in zip(declared.kwonlyargs, declared.kw_defaults, strict=True) if not default]
    parameters = required or [*positional, *declared.kwonlyargs][:1]
    if not parameters and not declared.kwarg:
        raise InputError(f"`{function.name}` takes no input.", "Name a function that takes a case's inputs.")
    if len(parameters) == 1:
        [only] = parameters
        if (keys := keys_read(function, only.arg)) or only.arg == "inputs" or _sample(only) == {}:
            return {key: _stand_in(key) for key in keys or ["input"]}
    return {each.arg: _sample(each) for each in parameters} or {"input": _stand_in("input")}


def _find(reference: str, folder: Path) -> ast.FunctionDef | ast.AsyncFunctionDef | None:
    if reference.endswith(".py"):
        choices = [f"`{reference}:{name}`" for name in _functions(_parse(reference, folder)) if name[0] != "_"]
        if choices:
            raise InputError(f"`{reference}` does not name a function.", f"Give one of: {some_of(choices, 8)}.")
    location, attribute = split_reference(reference)
    module = _parse(location, folder)
    functions = _functions(module)
    if attribute in functions:
        return functions[attribute]
    if {attribute.partition(".")[0], "*"}.isdisjoint(map(_name_bound, ast.walk(module))):
        raise InputError(f"`{location}` has no `{attribute}`.", did_you_mean(attribute, functions))
    return None


def _parse(location: str, folder: Path) -> ast.Module:
    file = locate(location, folder)
    if file is None:
        raise InputError(f"There is no module `{location}`.", "Write it as `file.py:function`.")
    try:
        return ast.parse(file.read_bytes())
    except SyntaxError as error:
        raise InputError(f"This is not valid Python: {error.msg}.", place=f"{location}:{error.lineno}") from None


def _functions(module: ast.Module) -> dict[str, ast.FunctionDef | ast.AsyncFunctionDef]:
    return {each.name: each for each in module.body if isinstance(each, ast.FunctionDef | ast.AsyncFunctionDef)}


def _name_bound(node: ast.AST) -> str | None:
    if isinstance(node, ast.Name):
        return node.id if isinstance(node.ctx, ast.Store) else None
    return getattr(node, "asname", None) or getattr(node, "name", None)


def _sample(parameter: ast.arg) -> Any:
    written = ast.unparse(parameter.annotation) if parameter.annotation else ""
    kind = re.split(r"[\[ ]", written.strip("'"))[0].rpartition(".")[2].lower()
    return copy_containers(_SAMPLES.get(kind, _stand_in(parameter.arg)))


def _stand_in(name: str) -> str:
    return f"REPLACE with a real {name}"
