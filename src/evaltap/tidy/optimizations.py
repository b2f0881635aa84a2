"""The folders of optimisations, each with a store of its own."""

import shutil
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from evaltap.optimize.journal import FOLDER, Journal, journals
from evaltap.store import Store
from evaltap.store.locks import Locks

_DOOMED, _DELETED = "deleting", "deleted-"


class Folder(Struct):
    id: str
    suite: str
    started: float
    is_going: bool
    is_finished: bool
    # It is its suite's last proven gain, which an app is verified against.
    is_last_proof: bool
    # The hashes of the test cases that its candidate has met.
    unsealed: list[str]


def optimizations(home: Path) -> list[Folder]:
    """Newest first."""
    found, proven = [], set()
    for journal in journals(home):
        if journal.id.startswith(_DELETED):
            continue
        is_going = Locks(journal.folder(home)).is_held(journal.id)
        is_finished = not is_going and _is_finished(journal, home)
        is_last_proof = journal.proof is not None and journal.suite not in proven
        if is_last_proof:
            proven.add(journal.suite)
        found.append(
            Folder(journal.id, journal.suite, journal.started, is_going, is_finished, is_last_proof, journal.unsealed)
        )
    return found


def delete_folders(home: Path, folders: list[Folder]) -> None:
    """Each is moved out of sight first, so that half of one is never taken for an optimisation."""
    doomed = home / FOLDER / _DOOMED
    for folder in folders:
        if folder.unsealed:
            # Its test cases stay used. Under no suite's name, it is never resumed or verified.
            rest = Journal(_DELETED + folder.id, "", folder.started, {}, unsealed=folder.unsealed)
            rest.folder(home).mkdir(exist_ok=True)
            (draft := rest.folder(home) / "journal.part").write_bytes(msgspec.json.encode(rest))
            draft.replace(draft.with_suffix(".json"))
        doomed.mkdir(exist_ok=True)
        (home / FOLDER / folder.id).rename(doomed / folder.id)
    with suppress(FileNotFoundError):
        shutil.rmtree(doomed)


def _is_finished(journal: Journal, home: Path) -> bool:
    """The search has ended, and so has the final test's last run."""
    if journal.finalist is None or (journal.finalist.variant is not None and not journal.unsealed):
        return False
    with Store(journal.folder(home)) as store:
        return all(run.status == "complete" for run in store.runs(1))
