"""Optimise an app's prompt, verify its adoption, and lend a suite to DSPy."""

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
from evaltap.optimize.optimizing import Settings, optimize
from evaltap.optimize.outcome import Optimization, Verification
from evaltap.store import Store

_PROGRESS_SECONDS = 15


def optimize_suite(
    suite: str | Path,
    *,
    budget: int,
    proposer: str | dict[str, Any] | None = None,
    prompts: Sequence[str] = (),
    guards: Sequence[str | Path] = (),
    seed: int = 0,
    resume: bool = False,
    out: str | Path | None = None,
    concurrency: int | None = None,
) -> Optimization:
    """Search for a better prompt with at most `budget` model calls, and test the winner on held-out cases."""
    if type(budget) is not int or budget < 1:
        raise InputError("The budget is a number of model calls, from 1 up.", "Give one such as 500.")
    if out is not None and Path(out).exists() and (not Path(out).is_dir() or any(Path(out).iterdir())):
        raise InputError("This is not an empty folder.", "Choose a new one, so that nothing is lost.", place=str(out))
    paths = [suite, *([guards] if isinstance(guards, str | Path) else guards)]
    loaded, *guarded = (adjusted(each, concurrency=concurrency) for each in load_suites(paths))
    named = [prompts] if isinstance(prompts, str) else prompts
    settings = Settings(budget, judge_model(proposer) if proposer else None, named, guarded, seed, resume)
    with Store() as store:
        outcome, files = optimize(loaded, store.home, settings, _say, _progress(budget))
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


def _say(text: str) -> None:
    print(text, file=sys.stderr)


def _progress(budget: int) -> Callable[[int], None]:
    said = monotonic()

    def on_step(spent: int) -> None:
        nonlocal said
        if monotonic() - said > _PROGRESS_SECONDS:
            _say(f"{spent:,} of at most {budget:,} model calls made.")
            said = monotonic()

    return on_step
