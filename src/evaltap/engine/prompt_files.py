"""Finds the files that an app's prompts come from, in whatever language it is written.

A prompt may vary by case or by date, so a new one proves nothing. A change to the file that it came from does.
"""

import os
import re
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path

from evaltap.core.jsondata import content_hash

_SUFFIXES = (".txt", ".md", ".prompt", ".j2", ".jinja", ".jinja2", ".tmpl", ".hbs", ".xml", ".yaml", ".yml", ".toml")
_MAX_ENTRIES = 2_000
_MAX_FILE_BYTES = 256 * 1024
_LEAST_BYTES = 12
_LINE_END_OR_SLOT = re.compile(rb"[\r\n]|\$?\{+[^{}\n]*\}+")


class PromptFiles:
    def __init__(self, folder: Path, suite_file: Path | None) -> None:
        self._folder, self._suite_file = folder, suite_file
        self._started = time.time()

    def sources_of(self, prompt: str) -> dict[str, str]:
        """The files of which most is in the prompt: their hashes, by relative path."""
        sent = prompt.encode(errors="replace")
        return {
            name: hashed
            for name, (hashed, pieces, size) in self._files.items()
            if size <= 2 * len(sent) and size <= 2 * sum(len(piece) for piece in pieces if piece in sent)
        }

    @cached_property
    def _files(self) -> dict[str, tuple[str, list[bytes], int]]:
        files = {}
        for entry in islice(_entries(self._folder), _MAX_ENTRIES):
            if not entry.name.endswith(_SUFFIXES) or (path := Path(entry.path)) == self._suite_file:
                continue
            with suppress(OSError):
                # What was written since the run began is the app's log, not its source.
                if (
                    entry.is_file()
                    and entry.stat().st_size <= _MAX_FILE_BYTES
                    and entry.stat().st_mtime < self._started
                ):
                    content = path.read_bytes()
                    pieces = [piece.strip() for piece in _LINE_END_OR_SLOT.split(content.removeprefix(b"\xef\xbb\xbf"))]
                    if (size := sum(map(len, pieces))) >= _LEAST_BYTES:
                        files[path.relative_to(self._folder).as_posix()] = content_hash(content), pieces, size
        return files


def has_changed(file: Path, hashed: str) -> bool:
    try:
        return content_hash(file.read_bytes()) != hashed
    except OSError:
        return True


def _entries(folder: Path) -> Iterator[os.DirEntry[str]]:
    """Nearest first, and without hidden folders or installed packages."""
    folders = deque([str(folder)])
    while folders:
        with suppress(OSError), os.scandir(folders.popleft()) as listing:
            for entry in listing:
                if entry.name.isprintable() and not entry.name.startswith((".", "__", "node_modules", "venv")):
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(entry.path)
                    yield entry
