"""A sandboxed case's folder, and what the command changed in it."""

import os
import shutil
import stat
import subprocess
import tempfile
from collections.abc import Iterator
from hashlib import file_digest
from itertools import islice
from pathlib import Path

from evaltap.core.errors import AppError
from evaltap.core.limits import MAX_NESTING, MEBIBYTE

MAX_ENTRIES = 100_000
MAX_CHANGES = 1_000
MAX_TEXT_BYTES = MEBIBYTE
MAX_KEPT_BYTES = 16 * MEBIBYTE
# Beyond this a file is compared by its size and times: a sparse one can be too long to read at all.
_MAX_HASHED_BYTES = 64 * MEBIBYTE


class Scratch:
    """The command is not trusted, so nothing here follows a link or opens anything but a plain file."""

    def __init__(self, seed: Path | None) -> None:
        self._parent = Path(tempfile.mkdtemp(prefix="evaltap-"))
        self.path = self._parent / "scratch"
        self._seed = seed
        self._seen: dict[str, object] = {}

    def fill(self, left_out: Path) -> None:
        if self._seed is None:
            self.path.mkdir()
            return

        def ignored(folder: str, names: list[str]) -> list[str]:
            return [name for name in names if Path(folder, name) in (left_out, self._parent)]

        shutil.copytree(self._seed, self.path, symlinks=True, ignore=ignored)
        self._make_accessible()
        self._seen = {name: _signature(folder, leaf, status) for name, folder, leaf, status in self._entries()}

    def changes(self) -> dict[str, str | None]:
        """Since the last look: each file's text, a description in brackets if it has none to keep, or None if gone."""
        self._make_accessible()
        changed: dict[str, str | None] = {}
        seen, room = {}, MAX_KEPT_BYTES
        for name, folder, leaf, status in self._entries():
            seen[name] = _signature(folder, leaf, status)
            if seen[name] != self._seen.get(name):
                text = changed[name] = _text(folder, leaf, status, min(room, MAX_TEXT_BYTES))
                room -= len(text.encode(errors="replace"))
                if len(changed) > MAX_CHANGES:
                    break
        else:
            changed |= dict.fromkeys(islice((name for name in self._seen if name not in seen), MAX_CHANGES + 1))
        # A check that some file was left alone must not pass on a part of the list.
        if len(changed) > MAX_CHANGES:
            raise AppError(f"The command changed more than {MAX_CHANGES:,} files, which is the most that are kept.")
        self._seen = seen
        return dict(sorted(changed.items()))

    def remove(self) -> None:
        self._make_accessible()
        # shutil's recursion gives up on very deep folders.
        subprocess.run(["rm", "-rf", self._parent], capture_output=True, check=False)

    def _make_accessible(self) -> None:
        subprocess.run(["chmod", "-R", "u+rwX", self._parent], capture_output=True, check=False)

    def _entries(self) -> Iterator[tuple[str, int, str, os.stat_result]]:
        count = 0
        for path, folders, files, descriptor in os.fwalk(self.path):
            inside = Path(path).relative_to(self.path)
            count += len(folders) + len(files)
            if count > MAX_ENTRIES or len(inside.parts) > MAX_NESTING:
                raise AppError(f"The scratch folder has over {MAX_ENTRIES:,} entries or {MAX_NESTING} levels.")
            for leaf in sorted(folders + files):
                status = os.stat(leaf, dir_fd=descriptor, follow_symlinks=False)
                if not stat.S_ISDIR(status.st_mode):
                    yield _printable(str(inside / leaf)), descriptor, leaf, status


def _printable(name: str) -> str:
    return os.fsencode(name).decode(errors="backslashreplace")


def _open(folder: int, leaf: str) -> int:
    return os.open(leaf, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)


def _signature(folder: int, leaf: str, status: os.stat_result) -> object:
    if not stat.S_ISREG(status.st_mode):
        return _text(folder, leaf, status, 0)
    if status.st_size > _MAX_HASHED_BYTES:
        return status.st_size, status.st_mtime_ns, status.st_ino
    with os.fdopen(_open(folder, leaf), "rb") as file:
        return file_digest(file, "sha256").digest()


def _text(folder: int, leaf: str, status: os.stat_result, room: int) -> str:
    if stat.S_ISLNK(status.st_mode):
        return f"[link to {_printable(os.readlink(leaf, dir_fd=folder))}]"
    if not stat.S_ISREG(status.st_mode):
        return "[special file]"
    if status.st_size > room:
        return f"[{status.st_size} bytes, too large to keep]"
    with os.fdopen(_open(folder, leaf), "rb") as file:
        content = file.read(room)
    try:
        return content.decode()
    except UnicodeDecodeError:
        return f"[{status.st_size} bytes, not text]"
