"""Compare runs, name baselines, ablate, and list a run's prompts."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evaltap.ablate.grid import Grid, run_grid
from evaltap.ablate.table import Ablation
from evaltap.api.results import Results, open_output
from evaltap.api.running import adjusted, load_suites, replay_mode, run_id
from evaltap.compare.baselines import baseline_text, find_side, require_sound
from evaltap.compare.comparing import compare_sides
from evaltap.compare.prompts import Prompt, prompts_of
from evaltap.core.comparison import Comparison
from evaltap.core.errors import InputError
from evaltap.core.gate import Gate
from evaltap.engine.loops import OwnLoop, run_blocking
from evaltap.report.blocks import inert_json
from evaltap.report.progress import show_progress
from evaltap.store import Store

if TYPE_CHECKING:
    from evaltap.compare.preference import Preference


def compare_runs(
    base: str | Path | Results, new: str | Path | Results = "latest", *, tolerance: float | None = None
) -> Comparison:
    """Case by case. Either may be a run, a baseline's name or a baseline file."""
    if tolerance is not None and not 0 <= tolerance < 1:
        raise InputError("The tolerance is a fraction from 0 to 1.", "For 5 points, give 0.05.")
    with Store() as store:
        now = find_side(store, new if isinstance(new, Path) else run_id(new))
        before = find_side(
            store, base if isinstance(base, Path) else run_id(base), None if base == "latest" else now.run.suite
        )
        tolerance = (now.run.gate or Gate()).tolerance if tolerance is None else tolerance
        return compare_sides(store, before, now, tolerance)[0]


def judge_runs(
    base: str | Results, new: str | Results = "latest", *, rubric: str, model: str | dict[str, Any]
) -> "Preference":
    """Ask a judge which run's answer to each case is better, in both orders."""
    from evaltap.checks.judge import judge_model
    from evaltap.compare.preference import prefer

    spec, host = judge_model(model), OwnLoop()
    with Store() as store:
        judging = prefer(store, store.find(run_id(base)), store.find(run_id(new)), rubric, spec)
        try:
            preference = run_blocking(host.wait(host.loop.create_task(judging)))
        finally:
            store.commit()
        for case in preference.cases:
            case.reason = store.secrets.mask_text(case.reason)
    return preference


def save_baseline(*runs: str | Results, name: str | None = None, out: str | Path | None = None) -> list[Results]:
    """Give runs, one of each suite, a name in the store, and write them to a file that is fit to commit."""
    if name is None and out is None:
        raise InputError("A baseline needs a name or a file.", "Give --name, --out or both.")
    if name is not None and (name in ("latest", "") or Path(name).suffix.lower() == ".json"):
        raise InputError(f"`{name}` cannot name a baseline.", "Choose a name such as `main`. A file goes with --out.")
    with Store() as store:
        found = [Results(store, store.find(run_id(run))) for run in runs or ["latest"]]
        if len({each.run.suite for each in found}) < len(found):
            raise InputError("Two of these runs are of the same suite.", "A baseline holds one run of each.")
        for each in found:
            require_sound(each.run)
        if out is not None:
            text = inert_json(baseline_text(store, [each.run for each in found]))
            with open_output(out) as file:
                file.write(text)
        for each in found if name else ():
            store.name_baseline(name or "", each.run)
    return found


def ablate_suites(
    suites: str | Path | Sequence[str | Path],
    *,
    variants: Sequence[str] | None = None,
    models: Sequence[str] = (),
    sections: bool = False,
    replay: bool = False,
    offline: bool = False,
    recording: str | Path | None = None,
    repeats: int | None = None,
    concurrency: int | None = None,
    executor: str | None = None,
    servers: Sequence[str] = (),
) -> Ablation:
    """Run each suite as written and under each variant, on each model, and compare."""
    loaded = load_suites([suites] if isinstance(suites, str | Path) else suites)
    adjust = partial(
        adjusted, repeats=repeats, concurrency=concurrency, recording=recording, executor=executor, servers=servers
    )
    grid = Grid(
        list(map(adjust, loaded)),
        None if variants is None else list(dict.fromkeys(variants)),
        list(dict.fromkeys(models)),
        sections,
        replay_mode(replay or bool(recording), offline),
    )
    with Store() as store:
        return run_blocking(run_grid(grid, store, OwnLoop(), show_progress))


def html_report(found: Comparison | Ablation, *, cases: int = 20) -> str:
    """One file to share. A comparison's holds both outputs of up to `cases` cases of each kind of change."""
    from evaltap.report.html.pages import ablation_report, comparison_report

    if isinstance(found, Ablation):
        return ablation_report(found)
    with Store() as store:
        return comparison_report(store, found, cases)


def list_prompts(run: str | Results = "latest") -> list[Prompt]:
    """The system prompts, user templates and tool descriptions that the app sent, with their fixed parts."""
    with Store() as store:
        return prompts_of(store, store.find(run_id(run)))
