"""Who is writing which run. SQLite's file lock works on every system, and ends with the process however that dies."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from evaltap.core.errors import StoreError

# Long enough for those who are only looking to have gone, even on a busy machine.
_TAKING_SECONDS = 1.0
_GAVE_UP = ".unwritable"


class Locks:
    def __init__(self, home: Path) -> None:
        self._folder = home / "locks"
        self._held: dict[str, sqlite3.Connection] = {}

    def take(self, name: str) -> bool:
        """Returns False if somebody holds it."""
        try:
            self._folder.mkdir(exist_ok=True)
            lock = sqlite3.connect(self._folder / name, _TAKING_SECONDS, isolation_level=None, check_same_thread=False)
            lock.execute("PRAGMA journal_mode = OFF")
            lock.execute("BEGIN EXCLUSIVE")
        except (OSError, sqlite3.OperationalError) as error:
            if _is_busy(error):
                return False
            raise StoreError(f"Cannot write to the store {self._folder.parent}: {error}.") from error
        self._held[name] = lock
        self._remove(name + _GAVE_UP)
        return True

    def release(self, name: str) -> None:
        if lock := self._held.pop(name, None):
            lock.close()
            self._remove(name)

    def release_all(self) -> None:
        for name in list(self._held):
            self.release(name)

    def clear(self, name: str) -> None:
        """Remove the files of a lock that nobody holds."""
        self._remove(name)
        self._remove(name + _GAVE_UP)

    def give_up(self, name: str) -> None:
        """Note that the holder could write no more. An empty file fits even on a full disk."""
        with suppress(OSError):
            (self._folder / (name + _GAVE_UP)).touch()

    def was_given_up(self, name: str) -> bool:
        return (self._folder / (name + _GAVE_UP)).exists()

    def _remove(self, name: str) -> None:
        with suppress(OSError):
            (self._folder / name).unlink()

    def is_held(self, name: str) -> bool:
        """By reading, so that two who look at once do not take each other for the writer."""
        path = self._folder / name
        try:
            with closing(sqlite3.connect(f"{path.as_uri()}?mode=rw", 0, uri=True)) as lock:
                lock.execute("PRAGMA user_version")
        except sqlite3.DatabaseError as error:
            # One that cannot be opened is missing, as a rule. If it is there, it may be in use.
            return _is_busy(error) or (error.sqlite_errorcode == sqlite3.SQLITE_CANTOPEN and path.exists())
        return False

    def held(self) -> set[str]:
        return {path.name for path in self._folder.glob("*") if self.is_held(path.name)}


def _is_busy(error: Exception) -> bool:
    return isinstance(error, sqlite3.Error) and error.sqlite_errorcode == sqlite3.SQLITE_BUSY
