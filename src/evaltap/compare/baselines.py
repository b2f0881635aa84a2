"""Baselines: runs under a name in the store, or in a file that is fit to commit."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct, structs

from evaltap.compare.prompt_diff import sample_prompts
from evaltap.compare.side import Side, side_of
from evaltap.core.errors import InputError
from evaltap.core.jsondata import json_text
from evaltap.core.run import Run
from evaltap.datasets import read_text
from evaltap.store import Store

FORMAT_VERSION = 1
_EXPORT = "Make one with `evaltap baseline RUN --out FILE`."


class _Version(Struct):
    format: Literal["evaltap-baseline"]
    version: int


class _File(Struct):
    runs: list[Side]


def find_side(store: Store, reference: str | Path, suite: str | None = None) -> Side:
    """A run or a baseline file. Where the reference covers several suites, `suite` picks one."""
    reference = str(reference)
    is_file = os.path.isfile(reference)  # noqa: PTH113 - Path's raises on a name that is too long
    if not is_file and Path(reference).suffix.lower() == ".json":
        raise InputError("There is no such baseline file.", _EXPORT, place=reference)
    if not is_file or reference == "latest" or any(reference in named for named in store.baselines()):
        return side_of(store, store.find(reference, suite))
    sides = _read(Path(reference))
    found = [side for side in sides if side.run.suite == suite] or sides
    if len(found) != 1:
        held = ", ".join(side.run.suite for side in sides) or "none"
        raise InputError(f"This baseline has no run of `{suite}`.", f"Its suites are: {held}.", place=reference)
    return found[0]


def require_sound(run: Run) -> None:
    """A case that a baseline has no verdict on could break unseen."""
    if run.status != "complete":
        raise InputError(f"Run {run.id} is partial, so it cannot be a baseline.", "Finish it with --resume.")
    if run.problems:
        raise InputError(f"Run {run.id} is not valid, so it cannot be a baseline.", run.problems[0])
    if run.summary and run.summary.check_errors:
        fix = f"Fix the check, and use the run that `evaltap score {run.id}` then makes."
        raise InputError(f"A check broke in run {run.id}, so it cannot be a baseline.", fix)


def baseline_text(store: Store, kept: Sequence[Run]) -> str:
    """JSON with a line for each case, so that a diff shows which cases changed."""
    runs = []
    for side in (side_of(store, run) for run in kept):
        # Nothing of this machine, and no output: summaries quote failures.
        run = structs.replace(
            side.run,
            number=0,
            suite_file=None,
            summary=None,
            summary_scores=[],
            decision=None,
            comparison=None,
            prompts={},
        )
        cases = (
            structs.replace(
                case,
                samples=[structs.replace(s, seconds=s.seconds and float(f"{s.seconds:.3g}")) for s in case.samples],
            )
            for case in side.cases
        )
        runs.append(
            f'{{"run": {json_text(run)},\n"prompts": {json_text(sample_prompts(store, side))},\n'
            f'"grades": {_lines(side.grades)},\n"cases": {_lines(cases)}}}'
        )
    joined = ",\n".join(runs)
    return f'{{"format": "evaltap-baseline", "version": {FORMAT_VERSION}, "runs": [\n{joined}\n]}}\n'


def _lines(items: Iterable[object]) -> str:
    return "[\n" + ",\n".join(map(json_text, items)) + "\n]"


def _read(path: Path) -> list[Side]:
    text = read_text(path)
    try:
        if msgspec.json.decode(text, type=_Version).version > FORMAT_VERSION:
            raise InputError("This baseline is from a newer evaltap.", "Upgrade evaltap.", place=str(path))
        sides = msgspec.json.decode(text, type=_File).runs
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"This is not a baseline, or it is damaged: {error}.", _EXPORT, place=str(path)) from None
    for side in sides:
        if not _is_whole(side):
            raise InputError("This baseline has lost some of its lines.", _EXPORT, place=str(path))
    return sides


def _is_whole(side: Side) -> bool:
    has_every_case = len({case.id for case in side.cases}) == len(side.cases) == side.run.cases
    has_every_sample = all(len(case.samples) == side.run.repeats for case in side.cases)
    return (
        has_every_case
        and has_every_sample
        and side.prompts is not None
        and all(
            0 <= sample.grades < len(side.grades)
            and (sample.values is None or len(sample.values) == len(side.grades[sample.grades].scores))
            for case in side.cases
            for sample in case.samples
        )
    )
