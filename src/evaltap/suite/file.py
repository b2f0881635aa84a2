"""The suite file."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, field, structs

from evaltap.checks.specs import build_check, check_json_schema
from evaltap.core.audit_settings import AuditSettings
from evaltap.core.case import Case
from evaltap.core.errors import InputError, Problem
from evaltap.core.gate import Gate, Positive
from evaltap.core.monitor_settings import MonitorSettings
from evaltap.core.options import Problems, convert
from evaltap.core.variant import Variant
from evaltap.core.words import counted
from evaltap.datasets import Document, load_yaml, read_cases
from evaltap.models import ModelSpec
from evaltap.suite.input_names import input_names
from evaltap.suite.suite import DEFAULT_TIMEOUT, Concurrency, Evidence, Repeats, Suite
from evaltap.tap.servers import origins_of
from evaltap.targets.conversation import ConversationSpec
from evaltap.targets.spec import TargetSpec, load_target
from evaltap.targets.target import Target
from evaltap.usercode import describe, load_object, source_hash


class CasesSpec(Struct, frozen=True):
    file: Annotated[str, Meta(description="A file of cases, or file.py:name for a list or a function.")]
    columns: Annotated[dict[str, str], Meta(description="Our name for a column, then the file's.")] = {}
    ignore: Annotated[list[str], Meta(description="Columns to leave out.")] = []
    sheet: str | None = None


class SuiteFile(Struct, frozen=True):
    """An evaltap suite."""

    target: Annotated[TargetSpec, Meta(description="How to call the app.")]
    cases: Annotated[Any, Meta(description="A file, a list of rows, or file.py:name.")]
    name: Annotated[str | None, Meta(description="By default, the file's name.")] = None
    evidence: Annotated[str | None, Meta(description="file.py:function that collects facts for the checks.")] = None
    model: Annotated[ModelSpec | None, Meta(description="For a prompt. It may also go under `target`.")] = None
    checks: Annotated[list[Any], Meta(description="Run on every case. Not needed if cases have their own.")] = []
    repeats: Repeats = 1
    concurrency: Concurrency | None = None
    servers: Annotated[list[str], Meta(description="Servers of the same models, to spread calls over.")] = []
    timeout: Annotated[Positive, Meta(description="Seconds for each case, and for each check.")] = DEFAULT_TIMEOUT
    variants: Annotated[dict[str, Variant], Meta(description="Named changes to what the app sends.")] = {}
    gate: Annotated[Gate | None, Meta(description="What the run must reach. By default, every case passes.")] = None
    conversation: Annotated[ConversationSpec | None, Meta(description="Makes each case several turns.")] = None
    high_stakes: Annotated[list[str], Meta(description="Tools that the agent is stopped from running.")] = []
    recording: Annotated[str | None, Meta(description="A file of replies for --replay and --offline.")] = None
    audit: AuditSettings = field(default_factory=AuditSettings)
    monitor: MonitorSettings = field(default_factory=MonitorSettings)


def load_suite(path: str | Path, cases: Sequence[Case] | None = None) -> Suite:
    """Read a suite file, with its checks, and its cases unless they are given. The app is not loaded."""
    path = Path(path)
    if path.is_dir():
        path /= "suite.yaml"
    if path.suffix == ".py" or ".py:" in path.name:
        fix = "`evaltap init file.py:function` writes a suite for it."
        raise InputError("This is an app, not a suite.", fix, place=str(path))
    if path.name == "suite.yaml" and not path.exists():
        raise InputError("There is no such file.", "Name a suite, or write one with `evaltap init`.", place=str(path))
    document = load_yaml(path)
    locate = partial(_locate, document, path)
    try:
        return _build(document.data, path.absolute(), locate, cases)
    except InputError as error:
        raise locate(error) from None


def suite_json_schema() -> dict[str, Any]:
    """For editors."""
    (_, cases), definitions = msgspec.json.schema_components([SuiteFile, CasesSpec])
    for definition in definitions.values():
        definition["additionalProperties"] = False
    schema = definitions.pop("SuiteFile")
    rows = {"type": "array", "items": {"type": "object"}}
    schema["properties"]["cases"] = {"anyOf": [{"type": "string"}, rows, cases]}
    schema["properties"]["checks"] = {"type": "array", "items": check_json_schema()}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "$defs": definitions}


def _build(written: Any, path: Path, locate: Callable[[InputError], InputError], cases: Sequence[Case] | None) -> Suite:
    folder, problems = path.parent, Problems()
    if not isinstance(written, Mapping):
        raise InputError("A suite is a mapping with `target`, `cases` and `checks`.", "`evaltap init` writes one.")
    spec: SuiteFile = problems.attempt(partial(convert, written, SuiteFile)) or _sound_part(written, problems)
    checks = [problems.attempt(partial(build_check, each, folder), "checks", i) for i, each in enumerate(spec.checks)]
    if spec.model and spec.target.model:
        problems.add("`model` is given here and under `target`.", "Keep one.", "model")
    target = structs.replace(spec.target, model=spec.target.model or spec.model)
    has_target = not any(problem.path[:1] in ((), ("target",), ("model",)) for problem in problems.found)
    has_target = has_target and bool(problems.attempt(lambda: target.kind, "target"))
    wanted = input_names(target, spec.checks, spec.conversation, folder)
    read = partial(_read_cases, spec.cases, folder, spec.target.recorded_columns, wanted)
    if cases is None and "cases" in written:
        cases = problems.attempt(read, "cases")
    reference = spec.evidence
    evidence = reference and problems.attempt(lambda: Evidence.of(load_object(reference, folder)), "evidence")
    servers = problems.attempt(partial(origins_of, spec.servers), "servers")
    for name, variant in spec.variants.items():
        if variant == Variant():
            problems.add(
                "This variant changes nothing.", "Give it `system`, `replace` or another key.", "variants", name
            )
    if spec.target.recorded_columns and cases:
        _check_recorded(written, len(cases[0].recorded), spec, problems)
    if cases and not written.get("checks") and not any(case.checks for case in cases):
        problems.add("The suite has no checks, so no case could pass.", "Add some under `checks`.", "checks")
    if problems.found and has_target:
        problems.attempt(partial(_try_target, target, folder), "target")
    problems.raise_any()
    assert cases is not None

    def load() -> Target:
        try:
            return load_target(target, folder, spec.conversation)
        except InputError as error:
            raise locate(error.under("target")) from None

    return Suite(
        name=spec.name or (folder.name if path.stem == "suite" else path.stem),
        cases=cases,
        load_target=load,
        target=target,
        conversation=spec.conversation,
        checks=[check for check in checks if check],
        evidence=evidence or None,
        repeats=len(cases[0].recorded) or spec.repeats,
        concurrency=spec.concurrency,
        servers=servers or [],
        timeout=spec.timeout,
        variants=spec.variants,
        gate=spec.gate,
        high_stakes=spec.high_stakes,
        recording=folder / spec.recording if spec.recording else None,
        audit=spec.audit,
        monitor=spec.monitor,
        file=path,
        locate=locate,
    )


def _sound_part(written: Mapping[str, Any], problems: Problems) -> SuiteFile:
    """Without the keys that have problems, so that those of the others are found in the same go."""
    faulty = {problem.path[0] for problem in problems.found if problem.path}
    sound = {key: value for key, value in written.items() if key not in faulty}
    spec: SuiteFile = convert({"target": {}, "cases": None} | sound, SuiteFile)
    return spec


def _try_target(target: TargetSpec, folder: Path) -> None:
    """Find what can be found without importing the app."""
    if target.python is None:
        load_target(target, folder)
        return
    try:
        source_hash(target.python, folder)
    except InputError as error:
        raise error.under("python") from None


def _check_recorded(written: Mapping[str, Any], outputs: int, spec: SuiteFile, problems: Problems) -> None:
    if "repeats" in written and spec.repeats != outputs:
        fix = "Remove `repeats`. For several outputs a case, map a column to `repeat`."
        problems.add(f"Each case has {counted(outputs, 'recorded output')}.", fix, "repeats")
    if spec.conversation:
        problems.add("Recorded outputs cannot hold a new conversation.", "Remove `conversation`.", "conversation")


def _read_cases(written: Any, folder: Path, recorded: list[str], wanted: set[str]) -> Sequence[Case]:
    read = partial(read_cases, recorded=recorded, wanted=wanted)
    if isinstance(written, list):
        return read(written)
    if not isinstance(written, str | Mapping):
        raise InputError("This must be a file's name or a list of cases.", "Write `cases: cases.csv`, for one.")
    spec: CasesSpec = convert({"file": written} if isinstance(written, str) else written, CasesSpec)
    read = partial(read, columns=spec.columns, ignore=spec.ignore, sheet=spec.sheet)
    if ".py:" not in spec.file:
        return read(folder / spec.file)
    source = load_object(spec.file, folder)
    try:
        rows = source() if callable(source) else source
        rows = list(rows) if hasattr(rows, "__next__") else rows
    except Exception as error:
        raise InputError(f"`{spec.file}` failed: {describe(error)}.", "It must return a list of dicts.") from error
    try:
        return read(rows)
    except InputError as error:
        raise InputError.of(
            structs.replace(problem, place=f"{spec.file}, item {problem.path[0]}" if problem.path else "", path=())
            for problem in error.problems
        ) from None


def _locate(document: Document, path: Path, error: InputError) -> InputError:
    def line_of(problem: Problem) -> int:
        at_top = problem.path[:2] == ("target", "model") and "model" in document.data
        return document.line_of(problem.path[at_top:])

    def placed(problem: Problem) -> Problem:
        line = f"{path}:{line_of(problem)}"
        if problem.place and not problem.place.startswith("case "):
            return problem
        key = next((f"`{key}`" for key in reversed(problem.path) if isinstance(key, str)), "")
        subject = problem.place or (key if problem.message.startswith(("Expected", "Invalid", "This must")) else "")
        return structs.replace(problem, place=f"{line}: {subject}" if subject else line)

    return InputError.of(map(placed, sorted(error.problems, key=line_of)))
