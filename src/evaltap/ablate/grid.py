"""Runs every cell of an ablation, in the order that suits a local server."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager

from msgspec import Struct, structs

from evaltap.ablate.sections import section_variants
from evaltap.ablate.table import Ablation, tabulate
from evaltap.compare.prompts import prompts_of
from evaltap.compare.thresholds import decide_alone
from evaltap.core.errors import InputError, did_you_mean
from evaltap.core.run import ReplayMode, Run
from evaltap.core.variant import Variant
from evaltap.engine.loops import Loop
from evaltap.engine.session import Session
from evaltap.engine.starting import RunOptions, open_run
from evaltap.store import Store
from evaltap.suite import Suite


class Grid(Struct):
    suites: Sequence[Suite]
    # None: all that each suite has.
    variants: Sequence[str] | None
    models: Sequence[str]
    # Also drop each section of the prompts in turn.
    sections: bool
    replay: ReplayMode


Watch = Callable[[Session], AbstractContextManager[object]]


async def run_grid(grid: Grid, store: Store, host: Loop, watch: Watch) -> Ablation:
    """One model at a time, so that each is loaded once; then one prompt at a time, so that its prefix stays cached."""
    _validate(grid)
    runs: dict[tuple[str, str | None, str | None], Run] = {}

    async def run_cell(suite: Suite, model: str | None, name: str | None, variant: Variant) -> Run:
        label = " on ".join(filter(None, (name, model)))
        overrides = variant if model is None or _is_own_model(suite, model) else structs.replace(variant, model=model)
        cell = structs.replace(suite, variants={label: overrides})
        options = RunOptions(variant=None if overrides == Variant() else label, replay=grid.replay)
        async with open_run(cell, store, host, options) as session:
            with watch(session):
                await session.complete(_by_prefix(session))
            summary = session.summarise()
            if overrides is not variant:
                _judge_without_model(session.run, variant if name else None)
            session.run.decision = decide_alone(session.run, summary)
            store.save(session.run)
        store.claim(session.run.id)  # Until the table is made, pruning must not take it.
        runs[suite.name, model, name] = store.find(session.run.id)
        return session.run

    with_own_model = []
    for model in list[str | None](grid.models) or [None]:
        for suite in grid.suites:
            baseline = await run_cell(suite, model, None, Variant())
            variants = dict(_variants(grid, suite))
            if grid.sections:
                variants |= section_variants(prompts_of(store, baseline)) or _no_sections(suite)
            for name, variant in variants.items():
                if variant.model is None:
                    await run_cell(suite, model, name, variant)
                else:
                    with_own_model.append((suite, name, variant))
    for suite, name, variant in sorted(with_own_model, key=lambda cell: cell[2].model or ""):
        await run_cell(suite, None, name, variant)
    ablation = tabulate(store, runs)
    ablation.id = store.new_id()
    store.put_ablation(ablation.id, ablation)
    return ablation


def _by_prefix(session: Session) -> list[int]:
    assert session.app is not None
    keys = list(map(session.app.target.call_order, session.cases))
    return sorted(range(len(keys)), key=keys.__getitem__)


def _is_own_model(suite: Suite, model: str) -> bool:
    identity = suite.load_target().identity
    return identity.kind == "prompt" and model in (identity.label, identity.label.partition("/")[2])


def _judge_without_model(run: Run, variant: Variant | None) -> None:
    """The model may be the one that the app uses anyway. A variant must change a request by itself."""
    assert run.overrides is not None
    run.problems = [problem for problem in run.problems if problem != run.overrides.unapplied(run.applied)]
    if variant and not run.problems and (unapplied := variant.unapplied(run.applied - {"model"})):
        run.problems.append(unapplied)


def _variants(grid: Grid, suite: Suite) -> Iterator[tuple[str, Variant]]:
    if grid.variants is not None:
        yield from ((name, suite.variants[name]) for name in grid.variants if name in suite.variants)
    elif not grid.sections:
        # With models given, a variant that names its own would be the same run under each.
        yield from ((name, each) for name, each in suite.variants.items() if not (grid.models and each.model))


def _validate(grid: Grid) -> None:
    known = {name for suite in grid.suites for name in suite.variants}
    for name in grid.variants or ():
        if name not in known:
            raise InputError(f"No suite has a variant `{name}`.", did_you_mean(name, known))
    for suite in grid.suites:
        suite.validate(suite.cases)
        for name, variant in _variants(grid, suite):
            if variant.model and grid.models:
                raise InputError(f"The variant `{name}` names its own model.", "Leave out either it or --model.")
    if not grid.sections and len(grid.models) < 2 and not any(dict(_variants(grid, each)) for each in grid.suites):
        fix = "Add `variants` to the suite, or give --sections, or --model twice."
        raise InputError("There is nothing to compare.", fix)


def _no_sections(suite: Suite) -> dict[str, Variant]:
    raise InputError(
        f"The tap saw no prompt with fixed text in `{suite.name}`.", "`evaltap prompts` shows what it saw."
    )
