"""From what the user wants gone to what went, and what stayed and why."""

import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from evaltap.core.errors import InputError, Problem, StoreError
from evaltap.core.run import Run
from evaltap.store import Store
from evaltap.store.store import VIEWS_FOLDER
from evaltap.store.upkeep import runs_of
from evaltap.tidy.needs import AblationRuns, Need, Needs
from evaltap.tidy.optimizations import Folder, delete_folders, optimizations


class Wanted(Struct):
    # Picks from all runs, which it is given newest first.
    runs: Callable[[list[Run]], set[str]]
    optimizations: set[str]
    only_replies: bool = False
    force: bool = False
    # Refuse, where otherwise the rest would go.
    all_or_none: bool = False
    # Replies that belong to no run, such as a recording file's, go if they are from before this time.
    loose_replies_before: float | None = None


class Removal(Struct):
    """What was deleted or, in a dry run, would be."""

    # By id, each with its suite.
    runs: dict[str, str]
    optimizations: dict[str, str]
    ablations: list[str]
    replies: int
    # By id, why each stayed.
    kept: dict[str, str]
    dry_run: bool = True
    freed_bytes: int = 0


def remove(store: Store, wanted: Wanted, *, dry_run: bool) -> Removal:
    needs = Needs(store, force=wanted.force, only_replies=wanted.only_replies)
    folders = [each for each in optimizations(store.home) if each.id in wanted.optimizations]
    removal, sources = _plan(store, wanted, needs, folders)
    if dry_run:
        return removal
    size = _size(store.home)
    with store.upkeep.unchanging():
        removal, sources = _plan(store, wanted, needs, folders)
        store.upkeep.remove(removal.runs, removal.ablations)
    try:
        # Files go first, since deleting rows takes a little space.
        delete_folders(store.home, [each for each in folders if each.id in removal.optimizations])
        if store.upkeep.is_unfinished():
            with suppress(FileNotFoundError):
                shutil.rmtree(store.home / VIEWS_FOLDER)
        store.upkeep.finish(sources)
    except (OSError, StoreError) as error:
        raise StoreError(
            f"{error}\nWhat was deleted is out of sight, but its text may still be on the disk. "
            "The next `evaltap prune` or `evaltap delete` finishes the job."
        ) from error
    removal.dry_run, removal.freed_bytes = False, max(0, size - _size(store.home))
    return removal


def _plan(store: Store, wanted: Wanted, needs: Needs, folders: list[Folder]) -> tuple[Removal, list[str]]:
    """Also the sources whose replies go."""
    runs = store.runs()
    chosen = wanted.runs(runs)
    kept = needs.among(chosen, runs) | {each.id: need for each in folders if (need := _need_of(each, wanted.force))}
    if kept and wanted.all_or_none:
        raise InputError.of(
            Problem(f"Nothing was deleted. {name} must stay: {need.reason}.", need.fix) for name, need in kept.items()
        )
    going = chosen - kept.keys()
    replies = {source: count for source, count in store.upkeep.replies().items() if going.intersection(runs_of(source))}
    # A run that is going may be replaying any of them.
    if wanted.loose_replies_before is not None and not store.locks.held():
        ids, old = {run.id for run in runs}, store.upkeep.replies(wanted.loose_replies_before)
        replies |= {source: count for source, count in old.items() if ids.isdisjoint(runs_of(source))}
    gone = {} if wanted.only_replies else {run.id: run.label for run in runs if run.id in going}
    removal = Removal(
        runs=gone,
        optimizations={each.id: each.suite for each in folders if each.id not in kept},
        ablations=[each.id for each in store.ablations(AblationRuns) if any(cell.run in gone for cell in each.cells)],
        replies=sum(replies.values()),
        kept={name: need.reason for name, need in kept.items()},
    )
    return removal, list(replies)


def _need_of(folder: Folder, force: bool) -> Need | None:
    if folder.is_going:
        return Need("it is still going", "Wait for it, or stop it first.")
    if not force and not folder.is_finished:
        return Need("it is an optimisation that can be resumed")
    if not force and folder.is_last_proof:
        return Need(f"it holds the last proven prompt of `{folder.suite}`")
    return None


def _size(home: Path) -> int:
    size = 0
    for folder, _, names in os.walk(home):
        for name in names:
            with suppress(OSError):  # Locks come and go.
                size += Path(folder, name).lstat().st_size
    return size
