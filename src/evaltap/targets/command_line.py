"""The words of a command: checked, and tied to the files that they name."""

import hashlib
import os
import re
import shlex
import shutil
from itertools import pairwise
from pathlib import Path

from evaltap.core.errors import InputError
from evaltap.core.jsondata import content_hash
from evaltap.usercode import source_hash

_SHELL_WORDS = frozenset({"|", "||", "&", "&&", ";", "<", ">", ">>", "2>", "2>&1"})
_JAVASCRIPT = (".js", ".mjs", ".cjs", ".ts", ".mts", ".cts")
_SCRIPT = re.compile(r"[^-\s:][^\s:]*\.(py|[mc]?[jt]s|sh|rb|php|pl)")
_RELATIVE_IMPORT = re.compile(rb"""\b(?:from|import|require)\s{0,9}\(?\s{0,9}["'](\.\.?/[\w./-]{1,200})["']""")
# The app writes to these, so they differ after every run.
_STATE = (".log", ".db", ".sqlite", ".sqlite3")


class CommandLine:
    def __init__(self, command: list[str] | str, folder: Path, seed: Path | None = None) -> None:
        self.written = _split(command)
        self.folder = folder
        self.words = [_find_program(self.written[0], folder), *self.written[1:]]
        self._seed = seed
        for script in filter(_SCRIPT.fullmatch, self.words[1:2]):
            if not _file(folder, script) and not _file(seed, script):
                raise InputError(f"There is no file `{script}` in {folder}.", "Paths are relative to the suite file.")

    def from_elsewhere(self) -> list[str]:
        """The words for a process in a copy of the seed folder, which must still find the suite's files."""
        return [word if _file(self._seed, word) else str(_file(self.folder, word) or word) for word in self.words]

    def options(self) -> dict[str, str]:
        """`--name value` and `--name=value`, among which there may be keys."""
        pairs = [*pairwise(self.written), *(word.partition("=")[::2] for word in self.written)]
        return {name: value for name, value in pairs if name.startswith("-") and value}

    def content_hash(self) -> str:
        names = [word.rpartition("=")[2] for word in self.written[1:]]
        modules = [name.replace(".", "/") for flag, name in pairwise(self.written) if flag == "-m"]
        names += [module + ending for module in modules for ending in (".py", "/__main__.py")]
        # An installed interpreter is no part of the app.
        if Path(self.words[0]).is_relative_to(self.folder):
            names.append(self.words[0])
        named = [file for name in names if not name.endswith(_STATE) and (file := _file(self.folder, name))]
        return content_hash((self.written, list(map(self._hash_with_imports, named))))

    def _hash_with_imports(self, file: Path) -> str:
        if file.suffix == ".py":
            return source_hash(f"{file}:main", self.folder)
        found = [file.resolve()]
        for source in found:
            for name in _RELATIVE_IMPORT.findall(source.read_bytes()) if source.suffix in _JAVASCRIPT else ():
                # TypeScript imports `./tools.ts` as `./tools.js`.
                stem = name.decode().removesuffix(".js")
                for ending in ("", *_JAVASCRIPT, "/index.js", "/index.ts"):
                    if (imported := _file(source.parent, stem + ending)) and imported.resolve() not in found:
                        found.append(imported.resolve())
        return content_hash(list(map(digest, found)))


def digest(file: Path) -> str:
    try:
        with file.open("rb") as content:
            return hashlib.file_digest(content, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}.") from None


def _split(command: list[str] | str) -> list[str]:
    words = command
    if isinstance(words, str):
        try:
            # On Windows a backslash is part of a path.
            words = shlex.split(words.replace("\\", "\\\\") if os.name == "nt" else words)
        except ValueError as error:
            raise InputError(f"The command cannot be split: {error}.", "Write it as a list of words.") from None
        if operator := next((word for word in words if word in _SHELL_WORDS), None):
            raise InputError(f"No shell runs the command, so `{operator}` means nothing.", "Put it in a script.")
    if not words or not words[0] or any("\0" in word for word in words):
        raise InputError("This is not a command.", "Write it like `command: [node, agent.mjs]`.")
    if any(re.fullmatch(r"\{\{ ?\w+ ?\}\}", word.rpartition("=")[2]) for word in words):
        raise InputError("A command is not a template.", "It gets the case's inputs as JSON on standard input.")
    return words


def _find_program(name: str, folder: Path) -> str:
    is_path = Path(name).name != name
    if found := (None if is_path else shutil.which(name)) or shutil.which(folder / name):
        return str(Path(found).absolute())
    if _file(folder, name):
        raise InputError(f"`{name}` is not executable.", f"Put its interpreter first, or run `chmod +x {name}`.")
    fix = "Give each word as an item of its own." if " " in name else "Install it, or give its path."
    raise InputError(f"The program `{name}` was not found.", fix)


def _file(folder: Path | None, word: str) -> Path | None:
    # pathlib raises on a word that is too long for a name, such as a script given inline.
    return folder / word if folder and os.path.isfile(folder / word) else None  # noqa: PTH113
