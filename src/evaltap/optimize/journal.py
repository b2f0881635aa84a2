"""What an optimisation has done so far, on disk, so that a killed one goes on where it was."""

from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec import Struct

from evaltap.core.errors import StoreError
from evaltap.core.variant import Variant
from evaltap.optimize.outcome import Optimization, Tried
from evaltap.store import Store
from evaltap.tap.budget import Amounts

FOLDER = "optimizations"


class Step(Struct):
    # The id of a run, or the proposer's reply.
    value: str
    # All that had been spent when it ended.
    spent: Amounts
    problem: str = ""


class Finalist(Struct):
    """The search's outcome. It is fixed before any test case runs."""

    # None if nothing beat the starting prompt.
    variant: Variant | None
    # What to put in the app, by file name.
    files: dict[str, str]
    test_cases: int
    tried: list[Tried]
    notes: list[str]


class Journal(Struct):
    id: str
    suite: str
    started: float
    # Hashes of all that must be the same on resuming, by name.
    subject: dict[str, str]
    steps: dict[str, Step] = {}
    finalist: Finalist | None = None
    # The hashes of the test cases, once a candidate has met them.
    unsealed: list[str] = []
    # The run that proved a gain.
    proof: str | None = None
    # None until it has ended.
    outcome: Optimization | None = None

    def folder(self, home: Path) -> Path:
        return home / FOLDER / self.id

    def save(self, own: Store) -> None:
        draft = own.home / "journal.part"
        try:
            draft.write_text(own.secrets.mask_text(msgspec.json.encode(self).decode()), encoding="utf-8")
            draft.replace(own.home / "journal.json")
        except OSError as error:
            raise StoreError(f"Cannot write to {own.home}: {error.strerror}.") from error


def journals(home: Path) -> list[Journal]:
    """Newest first."""
    return sorted(_read_all(home), key=lambda journal: -journal.started)


def _read_all(home: Path) -> Iterator[Journal]:
    for path in home.glob(f"{FOLDER}/*/journal.json"):
        try:
            yield msgspec.json.decode(path.read_bytes(), type=Journal)
        except (OSError, msgspec.DecodeError) as error:
            raise StoreError(f"Cannot read {path}: {error}. Delete its folder.") from error
