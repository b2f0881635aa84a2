"""`evaluate` and `aevaluate`, with LangSmith's arguments."""

import math
import sys
from collections.abc import AsyncIterable, Callable, Iterable, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, TypedDict, Unpack

from evaltap.api.results import Results
from evaltap.api.running import adjusted, baseline_for, finish, last_run, replay_mode, run_id
from evaltap.checks.logic import as_check
from evaltap.checks.verdicts import read_verdicts
from evaltap.core.case import Case
from evaltap.core.check import Check, Context
from evaltap.core.errors import InputError, did_you_mean
from evaltap.core.gate import Gate, Positive
from evaltap.core.jsondata import as_data
from evaltap.core.options import convert
from evaltap.core.run import TargetIdentity
from evaltap.core.score import Score
from evaltap.core.variant import Variant
from evaltap.datasets import read_cases
from evaltap.engine.loops import CallersLoop, Loop, OwnLoop, run_blocking
from evaltap.engine.reading import executions_of
from evaltap.engine.session import Session
from evaltap.engine.starting import RunOptions, open_rescoring, open_run
from evaltap.store import Store
from evaltap.suite import DEFAULT_TIMEOUT, Evidence, Suite
from evaltap.targets.python import PythonTarget
from evaltap.targets.target import Target
from evaltap.usercode import describe, fingerprint, name_of
from evaltap.usercode.arguments import EVIDENCE_ARGUMENTS, bind_by_name
from evaltap.usercode.input_names import names_in_function

Data = str | PathLike[str] | Iterable[Any]
Evaluators = Sequence[Check | Callable[..., Any]]

# What LangSmith's `max_concurrency=None`, "no limit", becomes.
_UNLIMITED = 32
_SUMMARY_ARGUMENTS = {"runs": "run", "examples": "example"} | {n: n for n in ("inputs", "outputs", "reference_outputs")}


class Options(TypedDict, total=False):
    summary_evaluators: Sequence[Callable[..., Any]] | None
    metadata: dict[str, Any] | None
    experiment_prefix: str | None
    description: str | None
    max_concurrency: int | None
    num_repetitions: int
    # Ours. They mean what they do in a suite file and on the command line.
    evidence: Callable[..., Any] | None
    timeout: float
    variant: dict[str, Any] | None
    gate: dict[str, Any] | None
    against: str | Path | Results | None
    stop_early: bool
    high_stakes: Sequence[str]
    resume: bool
    replay: bool
    offline: bool
    recording: str | Path | None
    executor: str | None
    servers: Sequence[str]
    # LangSmith's, with nothing to do here: nothing is uploaded, and every case counts.
    client: Any
    blocking: bool
    upload_results: bool
    error_handling: str
    disable_evaluator_tracing: bool


def evaluate(
    target: Any, /, data: Data | None = None, evaluators: Evaluators | None = None, **options: Unpack[Options]
) -> Results:
    """Call `target` on each case of `data`, score it with `evaluators`, and store the run.

    `target` is a function, a LangChain runnable or a DSPy module; or a stored run, or its id, to score again.
    """
    return run_blocking(_evaluate(OwnLoop(), target, data, evaluators or (), options))


async def aevaluate(
    target: Any,
    /,
    data: Data | AsyncIterable[Any] | None = None,
    evaluators: Evaluators | None = None,
    **options: Unpack[Options],
) -> Results:
    """`evaluate` on the caller's event loop."""
    rows = [row async for row in data] if isinstance(data, AsyncIterable) else data
    return await _evaluate(CallersLoop(), target, rows, evaluators or (), options)


async def _evaluate(host: Loop, target: Any, data: Data | None, evaluators: Evaluators, options: Options) -> Results:
    for name in options.keys() - Options.__annotations__.keys():
        raise InputError(f"`evaluate` has no argument `{name}`.", did_you_mean(name, Options.__annotations__))
    for name, given in (("evaluators", evaluators), ("summary_evaluators", options.get("summary_evaluators") or ())):
        if isinstance(given, str) or not isinstance(given, Iterable):
            raise InputError(f"`{name}` must be a list.", "Put square brackets around it.")
    is_stored = isinstance(target, str | Results)
    cases = [] if data is None and is_stored else _read(data, names_in_function(target))
    suite = _suite(target, cases, evaluators, options, prefer_async=isinstance(host, CallersLoop))
    summarisers = [(name_of(each), _bind_summariser(each)) for each in options.get("summary_evaluators") or ()]
    with Store() as store:
        source = store.find(run_id(target)) if is_stored else None
        resumed = last_run(store, suite.name, next(iter(suite.variants), None)) if options.get("resume") else None
        base = baseline_for(
            store, options.get("against"), suite, source or resumed, stop_early=options.get("stop_early", False)
        )
        if source:
            opening = open_rescoring(suite, store, host, source)
        else:
            run_options = RunOptions(
                variant=next(iter(suite.variants), None),
                replay=replay_mode(options.get("replay") or bool(suite.recording), options.get("offline", False)),
                resume=options.get("resume", False),
                description=options.get("description"),
                metadata=as_data(options.get("metadata") or {}),
            )
            opening = open_run(suite, store, host, run_options)
        then = partial(_summarise, host, summarisers) if summarisers else None
        results = await finish(store, opening, then, base=base, stop_early=options.get("stop_early", False))
    if results.gate.verdict == "invalid":
        raise InputError(" ".join(results.gate.reasons), place=f"run {results.id}")
    _show(results)
    return results


def _show(results: Results) -> None:
    """The summary, for a person who is watching."""
    in_notebook = "ipykernel" in sys.modules
    if in_notebook or sys.stderr.isatty():
        from evaltap.report.terminal import print_blocks

        # A notebook shows standard error as a warning.
        print_blocks(results.blocks(), sys.stdout if in_notebook else sys.stderr)


def _read(data: Data | None, wanted: set[str]) -> Sequence[Case]:
    if data is None:
        raise InputError("`data` is missing.", "Give a list of dicts, or a file's path.")
    if isinstance(data, str) and not Path(data).suffix:
        fix = "Give a file's path or a list. For a LangSmith dataset, pass `Client().list_examples(dataset_name=...)`."
        raise InputError(f"`{data}` is not a file of cases.", fix)
    try:
        return read_cases(Path(data) if isinstance(data, str | PathLike) else data, wanted=wanted)
    except InputError as error:
        raise error.under("data") from None


def _suite(app: Any, cases: Sequence[Case], evaluators: Evaluators, options: Options, *, prefer_async: bool) -> Suite:
    def load_target() -> Target:
        return PythonTarget(app, TargetIdentity("python", name_of(app), fingerprint(app)), prefer_async=prefer_async)

    def option(name: str, kind: Any, default: Any = None) -> Any:
        value = options.get(name)
        try:
            return default if value is None else convert(value, kind)
        except InputError as error:
            raise error.under(name) from None

    evidence, variant = options.get("evidence"), option("variant", Variant)
    suite = Suite(
        name=options.get("experiment_prefix") or name_of(app),
        cases=cases,
        load_target=load_target,
        checks=[as_check(each) for each in evaluators],
        evidence=Evidence.of(evidence) if evidence else None,
        timeout=option("timeout", Positive, DEFAULT_TIMEOUT),
        variants={"variant": variant} if variant else {},
        gate=option("gate", Gate),
        high_stakes=option("high_stakes", list[str], []),
        parallel_checks=True,
    )
    limit = options.get("max_concurrency", 0)
    concurrency: int | None = _UNLIMITED if limit is None else limit or 1
    if not limit and options.get("executor") not in (None, "local"):
        concurrency = None  # The cluster's size decides.
    return adjusted(
        suite,
        repeats=options.get("num_repetitions"),
        concurrency=concurrency,
        recording=options.get("recording"),
        executor=options.get("executor"),
        servers=options.get("servers", ()),
    )


def _bind_summariser(function: Callable[..., Any]) -> Callable[[list[Context]], Any]:
    def each(argument: str) -> Callable[[list[Context]], list[Any]]:
        return lambda contexts: list(map(EVIDENCE_ARGUMENTS[argument], contexts))

    sources = {plural: each(single) for plural, single in _SUMMARY_ARGUMENTS.items()}
    return bind_by_name(function, sources, pair=("runs", "examples"))


async def _summarise(
    host: Loop, summarisers: list[tuple[str, Callable[[list[Context]], Any]]], session: Session
) -> None:
    stored = executions_of(session.store, session.run, requests=False)
    contexts = [Context(each.case, each.trace, each.evidence, each.repeat) for each in stored]
    scores = []
    for name, summarise in summarisers:
        try:
            returned = summarise(contexts)
            if hasattr(returned, "__await__"):
                returned = await host.wait(host.loop.create_task(returned))
            # They have no pass mark: an accuracy of 0.9 is not a failure.
            scores += [Score(s.name, "measured", s.value, s.reason) for s in read_verdicts(returned, name, -math.inf)]
        except (Exception, SystemExit) as error:  # noqa: BLE001 - the user's code
            scores.append(Score(name, "error", None, describe(error)))
    session.run.summary_scores = scores
