"""What the driver and a worker tell each other. It is held in memory only, and pickled as all that Ray carries is."""

import sys
from collections import Counter
from collections.abc import Sequence
from functools import cached_property, partial
from io import BytesIO
from pathlib import Path
from pickle import PicklingError
from pkgutil import resolve_name
from typing import Any

import ray.cloudpickle
from msgspec import Meta, Struct

from evaltap.core.case import Case
from evaltap.core.errors import InputError, Unavailable
from evaltap.core.run import ModelIdentity, ReplayMode
from evaltap.core.variant import Variant
from evaltap.tap import Tap
from evaltap.usercode import describe
from evaltap.usercode.origins import own_file

cloudpickle: Any = ray.cloudpickle


class Origin(Struct, frozen=True):
    """The driver's surroundings."""

    node: str
    version: str
    root: Path
    working_folder: Path
    import_path: list[str]
    # Names the copy of the project on other nodes.
    copy: str


class Plan(Struct, frozen=True):
    """One run, as a worker needs it."""

    token: str
    board: Any
    origin: Origin
    # A suite's file is loaded again. For a suite made in Python, `code` holds its target, checks and evidence.
    file: Path | None
    code: bytes
    # One case of each shape, pickled.
    samples: bytes
    # What the worker must arrive at. None if it does not call the app, or collect evidence.
    target: str | None
    checks: list[str]
    evidence: str | None
    timeout: float
    variant: Variant | None
    high_stakes: list[str]
    judges: list[ModelIdentity]
    run_id: str
    mode: ReplayMode
    repeats: int
    resumed: bool
    recording: str | None
    has_budget: bool
    servers: list[str]


class Seen(Struct):
    """What a worker's tap has noticed since it last said."""

    secrets: list[str]
    applied: set[str]
    stray_calls: Counter[str]
    unknown_calls: Counter[str]
    unseen_tools: set[str]
    saw_call: bool
    saw_local_server: bool
    ollama_origins: set[str]
    halt: Unavailable | None

    @classmethod
    def of(cls, tap: Tap, secrets: list[str]) -> "Seen":
        unseen = tap.high_stakes.unseen if tap.high_stakes else set()
        counts = tap.stray_calls, tap.unknown_calls
        tap.stray_calls, tap.unknown_calls = Counter(), Counter()
        return cls(
            secrets, tap.applied, *counts, unseen, tap.saw_call, tap.saw_local_server, tap.ollama_origins, tap.halt
        )

    def add_to(self, tap: Tap) -> None:
        tap.applied |= self.applied
        tap.stray_calls.update(self.stray_calls)
        tap.unknown_calls.update(self.unknown_calls)
        if tap.high_stakes:
            tap.high_stakes.unseen &= self.unseen_tools
        tap.saw_call |= self.saw_call
        tap.saw_local_server |= self.saw_local_server
        tap.ollama_origins |= self.ollama_origins
        tap.halt = tap.halt or self.halt


def samples_of(cases: Sequence[Case]) -> Sequence[Case]:
    """Enough to show a target how it is called, and to build every case's own checks."""
    shapes: dict[object, Case] = {}
    for case in cases:
        inputs = tuple((name, type(value) is dict) for name, value in case.inputs.items())
        shapes.setdefault((inputs, repr(case.checks)), case)
    return list(shapes.values())


def pack_code(code: object) -> bytes:
    """A function goes by its name, and so brings its module, wherever a worker can import that."""
    loose = [module for name, module in sys.modules.copy().items() if own_file(module) and not _can_import(name)]
    loose = [module for module in loose if sys.modules.get(module.__name__) is module]
    for module in loose:
        cloudpickle.register_pickle_by_value(module)
    try:
        fix = "Define them in a module of their own, which each worker can import, or use a suite file."
        return _pack(_CodePickler, code, "The target and the checks", fix)
    finally:
        for module in set(loose):
            cloudpickle.unregister_pickle_by_value(module)


def pack_cases(cases: Sequence[Case]) -> bytes:
    return _pack(
        cloudpickle.CloudPickler,
        cases,
        f"Case {cases[0].id}" if len(cases) == 1 else "The cases",
        "Give inputs as plain data.",
    )


def _pack(pickler: Any, value: object, subject: str, fix: str) -> bytes:
    try:
        pickler(packed := BytesIO()).dump(value)
    except (PicklingError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{subject} cannot be sent to Ray's workers: {describe(error)}.", fix) from None
    return packed.getvalue()


class _CodePickler(ray.cloudpickle.CloudPickler):
    """Our constants go by name, as functions do: checks tell them apart by identity, which a copy would lose."""

    @cached_property
    def _constants(self) -> dict[int, str]:
        ours = {name: module for name, module in sys.modules.copy().items() if name.startswith("evaltap.")}
        return {
            id(value): f"{place}:{name}"
            for place, module in ours.items()
            for name, value in vars(module).items()
            if type(value) is object or type(value).__module__ in ours
        }

    def reducer_override(self, value: Any) -> Any:
        if name := self._constants.get(id(value)):
            return resolve_name, (name,)
        if type(value) is Meta:  # The limits of a built-in check's options.
            return partial(Meta, **dict(value.__rich_repr__())), ()
        return cloudpickle.CloudPickler.reducer_override(self, value)


def _can_import(name: str) -> bool:
    top = name.partition(".")[0]
    return top == "__main__" or any(finder.find_spec(top, None) for finder in sys.meta_path)
