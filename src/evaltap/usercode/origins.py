"""Where code comes from: the user's files, or a library's."""

import functools
import os
from pathlib import Path
from types import ModuleType
from typing import Any


def name_of(function: Any) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    name = getattr(function, "__name__", None)
    return name.strip("<>") if isinstance(name, str) else type(function).__name__


@functools.cache
def is_library(file: str | None) -> bool:
    standard, ours = Path(functools.__file__).parent, Path(__file__).parent.parent
    if file is None or file.startswith((f"{standard}{os.sep}", f"{ours}{os.sep}", "<frozen")):
        return True
    return not {"site-packages", "dist-packages"}.isdisjoint(Path(file).parts)


def file_of(module: ModuleType | None) -> str:
    # Not getattr: a lazy module would load itself.
    file = getattr(module, "__dict__", {}).get("__file__")
    return file if isinstance(file, str) else ""


def own_file(module: ModuleType | None) -> Path | None:
    """The source file of a module that is the user's, not a library's."""
    file = file_of(module)
    return Path(file).resolve() if file.endswith(".py") and not is_library(file) and Path(file).is_file() else None


def package_root(file: Path) -> Path:
    root = file.parent
    while (root / "__init__.py").is_file() and root != root.parent:
        root = root.parent
    return root
