"""Checks as a suite file writes them."""

from collections.abc import Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any

import msgspec

from evaltap import checks
from evaltap.checks.builtin import EXPECTED, Builtin
from evaltap.checks.covering import Covers, declared
from evaltap.checks.judge import OPTIONS as JUDGE_OPTIONS
from evaltap.checks.matching import Terms
from evaltap.core.check import Check
from evaltap.core.errors import InputError, did_you_mean
from evaltap.core.options import Problems, convert_fields
from evaltap.usercode import load_object

# The options of the checks that hold code, a model or other checks. The first may be given without its name.
_HOLDERS: dict[str, dict[str, Any]] = {
    "python": {"function": str, "name": str, "threshold": float, "covers": Covers},
    "judge": JUDGE_OPTIONS | {"covers": Covers},
    "not": {"check": Any, "name": str, "covers": Covers},
    "any": {"checks": list[Any], "name": str, "covers": Covers},
    "all": {"checks": list[Any], "name": str, "covers": Covers},
}


@cache
def builtins() -> dict[str, Builtin]:
    exported = (getattr(checks, name) for name in checks.__all__)
    return {each.name: each for each in exported if isinstance(each, Builtin)}


def build_check(spec: Any, folder: Path) -> Check:
    """The check that a spec describes. Files are relative to `folder`, and problems' paths to the spec."""
    written = {spec: None} if isinstance(spec, str) else spec
    kind = _kind(written)
    argument: Any = written[kind]
    main = _main_option(kind)
    # A mapping always holds options, never data. Under `not` it is the check to negate.
    nested = isinstance(argument, Mapping) and (kind != "not" or "check" in argument)
    inner = dict(argument) if nested else {}
    if not nested and argument is not None:
        if main and not (argument is True and _is_switch(kind)):
            inner[main] = argument
        elif argument is not True:
            raise InputError(f"`{kind}` takes no value.", f"Write just `{kind}`, or name an option.", path=(kind,))
    beside = {key: value for key, value in written.items() if key != kind}
    if twice := [key for key in beside if key in inner]:
        raise InputError(f"`{twice[0]}` is given twice.", "Keep one.", path=(twice[0],))
    try:
        if kind in _HOLDERS:
            given = inner | beside
            covers = given.pop("covers", None)
            return declared(_build_holder(kind, given, folder), covers)
        return builtins()[kind].build(inner | beside, folder)
    except InputError as error:
        problems = []
        for problem in error.problems:
            path, fix = problem.path, problem.fix
            if kind == "equals" and nested and problem.message.startswith("Unknown key"):
                fix += " To compare with a mapping, put it under `value`."
            if isinstance(spec, str):
                path = ()
            elif not (path and path[0] in beside):
                path = (kind, *(path[1:] if not nested and path[:1] == (main,) else path))
            problems.append(msgspec.structs.replace(problem, path=path, fix=fix))
        raise InputError.of(problems) from None


def _options(kind: str) -> dict[str, Any]:
    return _HOLDERS.get(kind) or builtins()[kind].options


def _main_option(kind: str) -> str | None:
    return next(iter(_HOLDERS[kind])) if kind in _HOLDERS else builtins()[kind].main


def _is_switch(kind: str) -> bool:
    """Whether `json: true` can only mean `json`."""
    return kind in ("json", "yaml")


def _kind(written: Any) -> str:
    if not isinstance(written, Mapping) or not written:
        raise InputError("A check is a name or a mapping.", "Write it like `equals` or `contains: Busan`.")
    known = [*builtins(), *_HOLDERS]
    kinds: list[str] = [key for key in written if key in known]
    if not kinds:
        unknown = next((key for key in written if key not in ("name", "path", "covers")), next(iter(written)))
        raise InputError(f"Unknown check `{unknown}`.", did_you_mean(str(unknown), known), path=(unknown,))
    if len(kinds) > 1:
        fix = "Start each check with its own `-`."
        raise InputError(f"`{kinds[0]}` and `{kinds[1]}` are two checks in one entry.", fix, path=(kinds[1],))
    return kinds[0]


def _build_holder(kind: str, given: dict[str, Any], folder: Path) -> Check:
    main = next(iter(_HOLDERS[kind]))
    options = convert_fields(given, _HOLDERS[kind], [main, "model"] if kind == "judge" else [main])
    converted = options.pop(main)
    problems = Problems()
    if kind == "judge":
        return checks.judge(converted, **options)
    if kind == "python":
        function: Any = problems.attempt(partial(load_object, converted, folder), main)
        problems.raise_any()
        return checks.python(function, **options)
    build = partial(build_check, folder=folder)
    # The specs as given: conversion would lose the spelling of their numbers.
    if kind == "not":
        members = [problems.attempt(partial(build, given[main]), main)]
    else:
        members = [problems.attempt(partial(build, spec), main, index) for index, spec in enumerate(given[main])]
    problems.raise_any()
    combine: Any = {"not": checks.not_, "any": checks.any_, "all": checks.all_}[kind]
    combined: Check = combine(*members, **options)
    return combined


def check_json_schema() -> dict[str, Any]:
    """A JSON Schema of one spec. It refers to itself by an anchor, so it can be placed anywhere in another, once."""
    kinds = [*builtins(), *_HOLDERS]
    bare = [name for name, each in builtins().items() if not each.required]
    return {"$anchor": "check", "anyOf": [{"enum": bare}, *map(_spec_schema, kinds)]}


def _spec_schema(kind: str) -> dict[str, Any]:
    options = {key: _option_schema(kind, key) for key in _options(kind)}
    main = _main_option(kind)
    forms: list[dict[str, Any]] = [{"type": "object", "properties": options, "additionalProperties": False}]
    if main:
        forms.append(options[main] if kind == "not" else {"allOf": [options[main], {"not": {"type": "object"}}]})
    if kind not in _HOLDERS:
        forms.append({"enum": [None, True] if main is None or _is_switch(kind) else [None]})
    described = builtins().get(kind) or getattr(checks, kind if kind in ("python", "judge") else f"{kind}_")
    argument = {"description": (described.__doc__ or kind).partition("\n")[0], "anyOf": forms}
    properties = {kind: argument, **options}
    return {"type": "object", "properties": properties, "required": [kind], "additionalProperties": False}


def _option_schema(kind: str, key: str) -> dict[str, Any]:
    if key in ("check", "checks"):
        return {"$ref": "#check"} if key == "check" else {"type": "array", "items": {"$ref": "#check"}, "minItems": 1}
    schema = msgspec.json.schema(_options(kind)[key])
    if kind in _HOLDERS or key in ("name", "path", "covers"):
        return schema
    forms = [schema, {"type": "string", "pattern": r"\{[{%]"}]
    if _options(kind)[key] == Terms:  # YAML reads `contains: 2024` as a number.
        forms.append({"type": ["number", "array"], "items": {"type": ["string", "number"]}})
    default = builtins()[kind].defaults.get(key)
    return {"anyOf": forms} | ({} if default is None or default is EXPECTED else {"default": default})
