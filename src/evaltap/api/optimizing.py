"""Optimise an app's prompt, verify its adoption, and lend a suite to DSPy."""

import math
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from time import monotonic
from typing import Any

from evaltap.api.results import open_output
from evaltap.api.running import adjusted, load_suites
from evaltap.checks.judge import judge_model
from evaltap.core.errors import InputError
from evaltap.optimize import delivery, dspy_bridge
from evaltap.optimize.optimizing import optimize
from evaltap.optimize.outcome import Optimization, Verification
from evaltap.optimize.planning import Settings, spelled
from evaltap.store import Store
from evaltap.tap.budget import Amounts

_PROGRESS_SECONDS = 15


def optimize_suite(
    suite: str | Path,
    *,
    budget: int | None = None,
    minutes: float | None = None,
    dollars: float | None = None,
    proposer: str | dict[str, Any] | None = None,
    prompts: Sequence[str] = (),
    guards: Sequence[str | Path] = (),
    seed: int = 0,
    resume: bool = False,
    out: str | Path | None = None,
    concurrency: int | None = None,
    executor: str | None = None,
    servers: Sequence[str] = (),
) -> Optimization:
    """Search for a better prompt, and test the winner on held-out cases.

    It stays within `budget` model calls, `minutes` and `dollars`, of which at least one must be given.
    """
    limit = _limit(budget, minutes, dollars)
    if out is not None and Path(out).exists() and (not Path(out).is_dir() or any(Path(out).iterdir())):
        raise InputError("This is not an empty folder.", "Choose a new one, so that nothing is lost.", place=str(out))
    paths = [suite, *([guards] if isinstance(guards, str | Path) else guards)]
    loaded, *guarded = (
        adjusted(each, concurrency=concurrency, executor=executor, servers=servers) for each in load_suites(paths)
    )
    named = [prompts] if isinstance(prompts, str) else prompts
    settings = Settings(limit, judge_model(proposer) if proposer else None, named, guarded, seed, resume)
    with Store() as store:
        outcome, files = optimize(loaded, store.home, settings, _say, _progress(limit))
    if outcome.variant and outcome.comparison:
        files |= {"variant.yaml": delivery.variant_yaml(outcome.variant), "prompt.diff": outcome.comparison.prompt_diff}
    for name, text in files.items():
        path = Path(out or Path(outcome.store) / "winner") / name
        with open_output(path) as file:
            file.write(text)
        outcome.files.append(str(path))
    return outcome


def verify_adoption(suite: str | Path, *, variant: str | None = None) -> Verification:
    """Whether the app now sends exactly the requests on which its last proven gain was scored."""
    with Store() as store:
        return delivery.verify(load_suites([suite])[0], store.home, variant)


def dspy_examples(suite: str | Path, split: str = "train", *, output: str | None = None) -> list[Any]:
    """A split's cases as `dspy.Example`s. `output` names the field that gets a case's `expected`."""
    return dspy_bridge.examples(load_suites([suite])[0], split, output)


def dspy_metric(suite: str | Path) -> Callable[..., float]:
    """The share of the suite's checks that a prediction passes, on one of `dspy_examples`."""
    return dspy_bridge.metric(load_suites([suite])[0])


def _limit(calls: int | None, minutes: float | None, dollars: float | None) -> Amounts:
    if calls is None and minutes is None and dollars is None:
        raise InputError("An optimisation needs a limit.", "Give a budget of calls such as 500, minutes or dollars.")
    if calls is not None and (type(calls) is not int or calls < 1):
        raise InputError("The budget is a number of model calls, from 1 up.", "Give one such as 500.")
    for name, value in (("minutes", minutes), ("dollars", dollars)):
        if value is not None and not (type(value) in (int, float) and 0 < value < math.inf):
            raise InputError(f"`{name}` must be a number above 0.")
    return Amounts(calls or math.inf, 60 * (minutes or math.inf), dollars or math.inf)


def _say(text: str) -> None:
    print(text, file=sys.stderr)


def _progress(limit: Amounts) -> Callable[[Amounts], None]:
    said = monotonic()

    def on_step(spent: Amounts) -> None:
        nonlocal said
        if monotonic() - said > _PROGRESS_SECONDS:
            _say(f"Spent {spelled(spent, limit)}. The limit is {spelled(limit, limit)}.")
            said = monotonic()

    return on_step
