"""Delete runs, recorded replies and optimisations."""

import re
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from evaltap.core.errors import InputError, did_you_mean
from evaltap.core.run import Run
from evaltap.store import Store
from evaltap.tidy.optimizations import optimizations
from evaltap.tidy.removal import Removal, Wanted, remove

if TYPE_CHECKING:
    from evaltap.api.results import Results

_SECONDS = {"h": 3_600, "d": 86_400, "w": 604_800}


def delete_runs(*runs: "str | Results", replies: bool = False, force: bool = False, dry_run: bool = False) -> Removal:
    """Delete these runs and optimisations, or only the runs' `replies`: all of them, or none if one is needed."""
    if not runs:
        raise InputError("Say which runs to delete.", "`evaltap list` shows them, and `evaltap prune` goes by age.")
    with Store() as store:
        known = {each.id for each in optimizations(store.home)}
        names = [each if isinstance(each, str) else each.id for each in runs]
        folders = {name for name in names if name in known}
        if folders and replies:
            raise InputError("An optimisation cannot do without its replies.", "Leave out --replies.")
        ids = {store.find(name).id for name in names if name not in known}
        wanted = Wanted(lambda _: ids, folders, only_replies=replies, force=force, all_or_none=True)
        return remove(store, wanted, dry_run=dry_run)


def prune_store(
    *,
    older_than: str | timedelta | None = None,
    keep: int | None = None,
    suite: str | None = None,
    replies: bool = False,
    dry_run: bool = False,
) -> Removal:
    """Delete what is `older_than` an age such as "30d", and not among the newest `keep` of its suite."""
    if older_than is None and keep is None:
        raise InputError("Say what to prune.", "Give an age such as `--older-than 30d`, `--keep 10`, or both.")
    if keep is not None and (type(keep) is not int or keep < 0):
        raise InputError("`keep` is how many runs of each suite stay, from 0 up.", "Give a number such as 10.")
    cutoff = time.time() - (0 if older_than is None else _seconds(older_than))

    def old(newest_first: Iterable[tuple[str, str, float, bool]]) -> Iterator[str]:
        """From each one's id, suite, starting time and whether it ended well. Only those that did count as kept."""
        newer = Counter[str]()
        for name, its_suite, started, ended_well in newest_first:
            if newer[its_suite] >= (keep or 0) and started <= cutoff and suite in (None, its_suite):
                yield name
            newer[its_suite] += ended_well

    def old_runs(runs: list[Run]) -> set[str]:
        return set(old((run.id, run.suite, _started(run), run.status == "complete") for run in runs))

    with Store() as store:
        runs, folders = store.runs(), optimizations(store.home)
        suites = {run.suite for run in runs} | {each.suite for each in folders}
        if suite is not None and suite not in suites:
            raise InputError(f"The store has nothing of the suite `{suite}`.", did_you_mean(suite, suites))
        old_folders = set(old((each.id, each.suite, each.started, each.is_finished) for each in folders))
        # Replies that belong to no run have no suite either. They go once they are older than every run that is new.
        stale = old_runs(runs)
        loose_before = min([cutoff, *(_started(run) - 1 for run in runs if run.id not in stale)])
        wanted = Wanted(
            old_runs,
            set() if replies else old_folders,
            only_replies=replies,
            loose_replies_before=loose_before if suite is None else None,
        )
        return remove(store, wanted, dry_run=dry_run)


def _started(run: Run) -> float:
    return datetime.fromisoformat(run.created).timestamp()


def _seconds(age: str | timedelta) -> float:
    if isinstance(age, timedelta) and age >= timedelta(0):
        return age.total_seconds()
    if isinstance(age, str) and (found := re.fullmatch(r"([0-9]{1,9}) ?([hdw])", age.strip())):
        return int(found[1]) * _SECONDS[found[2]]
    raise InputError(f"`{age}` is not an age.", "Give hours, days or weeks, such as 12h, 30d or 8w.")
