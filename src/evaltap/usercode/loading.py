"""Objects named as `file.py:name` or `package.module:name`."""

import ast
import importlib
import importlib.util
import sys
import time
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from evaltap.core.errors import InputError, did_you_mean
from evaltap.core.jsondata import content_hash
from evaltap.usercode.exits import no_silent_exit
from evaltap.usercode.failures import describe, format_traceback
from evaltap.usercode.origins import file_of, is_library, own_file, package_root
from evaltap.usercode.sources import imported_files, source_of


class _Imports:
    """What one suite's folder added to this process.

    Two suites may each have a `checks.py`, and a notebook may run a suite again after an edit.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.earlier = set(sys.modules)
        self._started = time.time()
        self._roots: set[str] = set()
        self._added: set[str] = set()
        self._contents: dict[Path, bytes] = {}

    def search(self, root: Path, *, first: bool = True) -> None:
        entry = str(root)
        self._roots.add(entry)
        if entry not in sys.path:
            self._added.add(entry)
        others = [each for each in sys.path if each != entry]
        sys.path[:] = [entry, *others] if first else [*others, entry]
        importlib.invalidate_caches()

    def remember(self) -> None:
        for module, file in self._modules().values():
            self._contents.setdefault(file, file.read_bytes())
            # Cached bytecode would hide an edit that keeps the file's size and falls within the same second.
            if time.time() - file.stat().st_mtime < 2:
                _drop_bytecode(module)

    def is_stale(self) -> bool:
        # A module that the app imported as it ran has no remembered content.
        late = (file for _, file in self._modules().values() if file not in self._contents)
        return any(file.stat().st_mtime > self._started for file in late) or any(
            not file.is_file() or file.read_bytes() != content for file, content in self._contents.items()
        )

    def forget(self) -> None:
        later = sys.modules.keys() - self.earlier
        for name in [name for name in later if self._holds(sys.modules[name]) or self._is_folder(sys.modules[name])]:
            _drop_bytecode(sys.modules.pop(name))
        sys.path[:] = [entry for entry in sys.path if entry not in self._added]

    def _modules(self) -> dict[str, tuple[ModuleType, Path]]:
        later = {name: sys.modules[name] for name in sys.modules.keys() - self.earlier}
        return {name: (each, file) for name, each in later.items() if self._holds(each) and (file := own_file(each))}

    def _holds(self, module: ModuleType) -> bool:
        file = file_of(module)
        return file.endswith(".py") and file.startswith(tuple(self._roots)) and not is_library(file)

    def _is_folder(self, module: ModuleType) -> bool:
        """One of ours that was imported as a package, with no `__init__.py`."""
        if file_of(module) or type(module) is not ModuleType:
            return False
        folders = vars(module).get("__path__") or ()
        return any(each.startswith(tuple(self._roots)) and not is_library(f"{each}/") for each in folders)


_current: list[_Imports] = []


def forget_imports() -> None:
    """Take the last suite's modules and folders out of this process."""
    if _current:
        _current.pop().forget()


def _imports_for(folder: Path) -> _Imports:
    if _current and (_current[0].folder != folder or _current[0].is_stale()):
        forget_imports()
    if not _current:
        _current.append(_Imports(folder))
    return _current[0]


def _drop_bytecode(module: ModuleType) -> None:
    with suppress(OSError):
        Path(importlib.util.cache_from_source(file_of(module))).unlink()


@no_silent_exit()
def load_object(reference: str, folder: Path) -> Any:
    """Import the module, relative to `folder`, and return the named object."""
    location, attribute = split_reference(reference)
    folder = folder.resolve()
    file = locate(location, folder)
    imports = _imports_for(folder)
    imports.search(folder)
    try:
        found: Any
        found = _import_file(file, imports) if file and location.endswith(".py") else importlib.import_module(location)
    except (Exception, SystemExit) as error:
        frames = (format_traceback(error) or "").rstrip()
        fix = "Make it import in the environment that evaltap is installed in."
        raise InputError(f"Importing `{location}` failed: {describe(error)}.", f"{fix}\n{frames}".strip()) from error
    else:
        # The caller may have imported it already. It must still be loaded again after an edit.
        imports.earlier -= {found.__name__} - {"__main__"}
    finally:
        imports.remember()
    for name in attribute.split("."):
        if not hasattr(found, name):
            known = [each for each in dir(found) if not each.startswith("_") and callable(getattr(found, each, None))]
            raise InputError(f"`{location}` has no `{attribute}`.", did_you_mean(name, known))
        found = getattr(found, name)
    return found


def source_hash(reference: str, folder: Path) -> str:
    """A hash of the code in the referenced file and in the user's files that it imports. It runs none of them."""
    location, attribute = split_reference(reference)
    folder = folder.resolve()
    file = locate(location, folder)
    if file is None:
        return content_hash([attribute, location])
    files = [file, *imported_files(file, source_of(file).nodes, folder)]
    return content_hash([attribute, [ast.unparse(source_of(each).tree) for each in files]])


def split_reference(reference: str) -> tuple[str, str]:
    location, _, attribute = (part.strip() for part in reference.rpartition(":"))
    if not location or not all(name.isidentifier() for name in attribute.split(".")):
        raise InputError(f"`{reference}` does not name a function.", "Write it as `file.py:function`.")
    return location, attribute


def locate(location: str, folder: Path) -> Path | None:
    if location.endswith(".py"):
        if not (folder / location).is_file():
            raise InputError(f"There is no file `{location}` in {folder}.", "Paths are relative to the suite file.")
        return (folder / location).resolve()
    stems = [Path(root, *location.split(".")) for root in [str(folder), *sys.path]]
    return next((f for stem in stems for f in (Path(f"{stem}.py"), stem / "__init__.py") if f.is_file()), None)


def _import_file(file: Path, imports: _Imports) -> ModuleType:
    root = package_root(file)
    if root != file.parent:
        imports.search(file.parent, first=False)
    imports.search(root)
    # Under its real name, so that the app and its checks share one copy of a module.
    name = ".".join(file.relative_to(root).with_suffix("").parts).removesuffix(".__init__")
    if root != file.parent:
        package = importlib.import_module(top := name.partition(".")[0])
        if own_file(package) != root / top / "__init__.py":
            raise ImportError(f"another module named `{top}` is already loaded, so rename the folder")
        return importlib.import_module(name)
    if name in sys.stdlib_module_names or (name in sys.modules and own_file(sys.modules[name]) != file):
        name = f"{name}_{content_hash(str(file), 8)}"
    if name in sys.modules:
        return sys.modules[name]
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        _drop_bytecode(sys.modules.pop(name))
        raise
    return module
