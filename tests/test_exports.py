import ast
import subprocess
import sys
from pathlib import Path

import pytest

import evaltap


def test_editors_see_the_names_that_programs_get():
    tree = ast.parse(Path(evaltap.__file__).read_text())
    [block] = [node for node in tree.body if isinstance(node, ast.If)]
    typed = {alias.asname: line.module for line in block.body for alias in line.names}
    assert sorted([*typed, "__version__"]) == dir(evaltap)
    for name, module in typed.items():
        assert getattr(evaltap, name) is getattr(sys.modules[module], name)


def test_every_name_is_documented():
    manual = (Path(__file__).parents[1] / "docs" / "python.md").read_text()
    assert [name for name in evaltap.__all__ if f"`{name}" not in manual] == []


def test_an_unknown_name():
    with pytest.raises(AttributeError, match="evalute"):
        _ = evaltap.evalute


def test_importing_the_package_loads_none_of_them():
    script = "import sys, evaltap; print(*sorted(name for name in sys.modules if name.startswith('evaltap')))"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert loaded.split() == ["evaltap", "evaltap.core", "evaltap.core.version"]
