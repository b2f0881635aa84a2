"""The user's files and variables, as they reach a worker on another node."""

import os
import re
import shutil
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from io import BytesIO
from pathlib import Path

from msgspec import Struct

from evaltap.core.errors import InputError
from evaltap.core.limits import MEBIBYTE

_MAX_BYTES = 200 * MEBIBYTE
_MAX_SOURCE_BYTES = MEBIBYTE
_ROOT_MARKS = (".git", "pyproject.toml", "package.json")
_NAME = re.compile(rb"\b[A-Z][A-Z0-9_]+\b")
# Libraries read these without the project ever naming them.
_FOR_MODELS = re.compile(r"(OPENAI|AZURE_OPENAI|ANTHROPIC|OLLAMA|GEMINI)_.*|.*_(API_KEY|API_BASE|BASE_URL)")
_OF_THIS_MACHINE = re.compile(
    r".*PATH|HOME|USER|LOGNAME|HOSTNAME|SHELL|(OLD)?PWD|TMP(DIR)?|TEMP|VIRTUAL_ENV|PYTHONHOME|(CONDA|CUDA|LD|SSH|XDG)_.*"
)


class Copy(Struct, frozen=True):
    archive: bytes
    variables: dict[str, str]


class Project:
    """The nearest folder above the suite that is a repository or a package. Failing that, the suite's own."""

    def __init__(self, folder: Path) -> None:
        self._folder, working = folder.resolve(), Path.cwd()
        # A home folder may be a repository too, and holds far more than a project.
        above = [each for each in (self._folder, *self._folder.parents) if not Path.home().is_relative_to(each)]
        marked = (each for each in above if any((each / mark).exists() for mark in _ROOT_MARKS))
        self.root = next(marked, working if working in above else self._folder)
        self._copy: Copy | None = None

    def copy(self) -> Copy:
        if self._copy is None:
            try:
                self._copy = self._pack()
            except (OSError, UnicodeError) as error:
                raise InputError(f"Cannot copy {self.root} to the cluster: {error}.") from None
        return self._copy

    def _pack(self) -> Copy:
        from dotenv import dotenv_values

        archive, named, size = BytesIO(), set[bytes](), 0
        with tarfile.open(fileobj=archive, mode="w", dereference=True) as tar:
            for file in _files(self.root):
                if (size := size + (own := file.stat().st_size)) > _MAX_BYTES:
                    message = f"{self.root} holds over {_MAX_BYTES // MEBIBYTE} MiB, too much to send to other nodes."
                    raise InputError(message, "Move data and weights out of it, to a path that every node has.")
                tar.add(file, file.relative_to(self.root).as_posix())
                if own <= _MAX_SOURCE_BYTES and "node_modules" not in file.parts:
                    named.update(_NAME.findall(file.read_bytes()))
        # The values of a .env file travel as variables, so that no key is left on another machine's disk.
        written = {**dotenv_values(self.root / ".env"), **dotenv_values(self._folder / ".env")}
        variables = {
            name: value
            for name, value in {**written, **os.environ}.items()
            if (name in written or os.fsencode(name) in named or _FOR_MODELS.fullmatch(name))
            and value is not None
            and not _OF_THIS_MACHINE.fullmatch(name)
        }
        return Copy(archive.getvalue(), variables)


def unpack(archive: bytes, folder: Path) -> None:
    """A node's workers share the folder. It is whole as soon as it exists."""
    if folder.exists():
        return
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = Path(tempfile.mkdtemp(dir=folder.parent))
    with tarfile.open(fileobj=BytesIO(archive)) as tar:
        tar.extractall(draft, filter="data")
    with suppress(OSError):  # Another worker was first.
        draft.rename(folder)
    shutil.rmtree(draft, ignore_errors=True)


def _files(root: Path) -> Iterator[Path]:
    """Without hidden files and folders, and without virtual environments."""
    for parent, folders, names in os.walk(root):
        skipped = {name for name in folders if name == "__pycache__" or Path(parent, name, "pyvenv.cfg").exists()}
        # The store may be anywhere, and only the driver may hold it.
        skipped |= {name for name in folders if name.startswith(".") or Path(parent, name, "store.db").exists()}
        folders[:] = sorted(set(folders) - skipped)
        yield from (file for name in sorted(names) if name[0] != "." and (file := Path(parent, name)).is_file())
