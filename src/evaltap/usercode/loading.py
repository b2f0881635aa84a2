"""Objects named as `file.py:name` or `package.module:name`."""

import importlib
import importlib.util
import sys
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from evaltap.core.errors import InputError, did_you_mean
from evaltap.core.jsondata import content_hash
from evaltap.usercode.failures import describe, format_traceback
from evaltap.usercode.fingerprint import own_file, own_imports

# The user's modules that we imported: name -> (suite folder, file, its content then).
_imported: dict[str, tuple[Path, Path, bytes]] = {}


class _UncachedLoader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        # Cached bytecode misses an edit that keeps the file's size and falls within the same second.
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)


def load_object(reference: str, folder: Path) -> Any:
    """Import the module, relative to `folder`, and return the named object."""
    location, attribute = _split(reference)
    folder = folder.resolve()
    file = _file_of(location, folder)
    _forget_stale_modules(folder)
    before = set(sys.modules)
    try:
        _search_first(folder)
        found: Any = _import_file(file) if location.endswith(".py") and file else importlib.import_module(location)
    except (Exception, SystemExit) as error:
        frames = (format_traceback(error) or "").rstrip()
        fix = "Make it import in the environment that evaltap is installed in."
        raise InputError(f"Importing `{location}` failed: {describe(error)}.", f"{fix}\n{frames}".strip()) from error
    finally:
        for name in set(sys.modules) - before:
            if path := own_file(sys.modules[name]):
                _imported[name] = (folder, path, path.read_bytes())
    for name in attribute.split("."):
        if not hasattr(found, name):
            known = [each for each in dir(found) if not each.startswith("_") and callable(getattr(found, each, None))]
            raise InputError(f"`{location}` has no `{attribute}`.", did_you_mean(name, known))
        found = getattr(found, name)
    return found


def source_hash(reference: str, folder: Path) -> str:
    """A hash of the referenced file and of the user's files that it imports. It runs none of them."""
    location, attribute = _split(reference)
    folder = folder.resolve()
    file = _file_of(location, folder)
    files = own_imports(file, [file.parent, _package_root(file), folder]) if file else []
    return content_hash([attribute, [path.read_bytes().replace(b"\r\n", b"\n") for path in files] or location])


def _split(reference: str) -> tuple[str, str]:
    location, _, attribute = (part.strip() for part in reference.rpartition(":"))
    if not location or not all(name.isidentifier() for name in attribute.split(".")):
        raise InputError(f"`{reference}` does not name a function.", "Write it as `file.py:function`.")
    return location, attribute


def _file_of(location: str, folder: Path) -> Path | None:
    if location.endswith(".py"):
        if not (folder / location).is_file():
            raise InputError(f"There is no file `{location}` in {folder}.", "Paths are relative to the suite file.")
        return (folder / location).resolve()
    stems = [Path(root, *location.split(".")) for root in [str(folder), *sys.path]]
    return next((f for stem in stems for f in (Path(f"{stem}.py"), stem / "__init__.py") if f.is_file()), None)


def _package_root(file: Path) -> Path:
    root = file.parent
    while (root / "__init__.py").is_file() and root != root.parent:
        root = root.parent
    return root


def _search_first(folder: Path) -> None:
    sys.path[:] = [str(folder), *(entry for entry in sys.path if entry != str(folder))]
    importlib.invalidate_caches()


def _import_file(file: Path) -> ModuleType:
    root = _package_root(file)
    if root != file.parent:
        sys.path.append(str(file.parent))
    _search_first(root)
    # Under its real name, so that the app and its checks share one copy of a module.
    name = ".".join(file.relative_to(root).with_suffix("").parts)
    if name in sys.stdlib_module_names or (name in sys.modules and own_file(sys.modules[name]) != file):
        name = f"{name}_{content_hash(str(file), 8)}"
    if name in sys.modules:
        return sys.modules[name]
    if root != file.parent:
        importlib.import_module(name.rpartition(".")[0])
        if name in sys.modules:
            return sys.modules[name]
    loader = _UncachedLoader(name, str(file))
    spec = importlib.util.spec_from_file_location(name, file, loader=loader)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module


def _forget_stale_modules(folder: Path) -> None:
    """Two suites may each have a `checks.py`, and a notebook may run a suite again after an edit."""
    if any(
        origin != folder or not path.is_file() or path.read_bytes() != content
        for origin, path, content in _imported.values()
    ):
        for name in _imported:
            sys.modules.pop(name, None)
        _imported.clear()
