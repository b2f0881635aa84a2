import sys
from pathlib import Path

import pytest
from commandline import write

from evaltap import InputError
from evaltap.usercode import load_object, source_hash


@pytest.fixture(autouse=True)
def with_bytecode(monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)


def load(reference, folder="."):
    return load_object(reference, Path(folder))


def test_a_package_by_path_and_by_name_is_one_module():
    write({"src/shop/__init__.py": "", "src/shop/app.py": "from .data import ITEMS", "src/shop/data.py": "ITEMS = []"})
    assert load("src/shop/app.py:ITEMS") is load("shop.data:ITEMS")


def test_the_app_and_its_checks_share_a_sibling():
    write({"app.py": "from shared import LOG", "rules.py": "from app import LOG", "shared.py": "LOG = []"})
    assert load("rules.py:LOG") is load("app.py:LOG")


@pytest.mark.parametrize("app", ["import words\ndef f(): return words.W", "def f():\n import words\n return words.W"])
def test_two_suites_with_files_of_the_same_names(app):
    write({"a/app.py": app, "a/words.py": "W = 'a'", "b/app.py": app, "b/words.py": "W = 'b'"})
    assert [load("app.py:f", folder)() for folder in "aba"] == ["a", "b", "a"]


def test_a_suite_does_not_borrow_the_files_of_an_earlier_one():
    write({"a/app.py": "from words import W", "a/words.py": "W = 1", "b/app.py": "from words import W"})
    load("app.py:W", "a")
    with pytest.raises(InputError, match="No module named 'words'"):
        load("app.py:W", "b")


def test_files_of_one_name_in_one_suite_and_names_of_the_standard_library():
    write({"a/rules.py": "W = 'a'", "b/rules.py": "W = 'b'", "json.py": "W = 'c'"})
    assert [load(f"{file}:W") for file in ("a/rules.py", "b/rules.py", "json.py")] == ["a", "b", "c"]
    assert sys.modules["json"].loads("1") == 1


def test_an_edit_of_the_same_size_in_the_same_second_is_seen():
    write({"app.py": "from words import W"})
    for value in range(3):
        write({"words.py": f"W = {value}"})
        assert load("app.py:W") == value


def test_an_edit_is_seen_in_a_file_that_the_caller_imported_first(monkeypatch):
    write({"early_app.py": "W = 1"})
    monkeypatch.syspath_prepend(Path.cwd())
    assert load("early_app.py:W") == __import__("early_app").W
    write({"early_app.py": "W = 22"})
    assert load("early_app.py:W") == 22


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("x = 1\nimport not_installed", r"(?s)not_installed.*app.py\", line 2"),
        ("x = 1\ndef f(:", r"(?s)app.py\", line 2.*SyntaxError"),
        ("raise SystemExit(0)", "SystemExit"),
        ("def recommend(): ...", "Did you mean `recommend`"),
    ],
)
def test_a_mistake_is_located_and_can_be_mended(source, message):
    write({"app.py": source})
    with pytest.raises(InputError, match=message):
        load("app.py:recomend")
    write({"app.py": "recomend = 1"})
    assert load("app.py:recomend") == 1


def test_the_source_hash_follows_imports_and_ignores_comments():
    write({"app.py": "def f():\n import lib.deep", "lib/__init__.py": "", "lib/deep.py": "from . import near"})

    def after(files):
        write(files)
        return source_hash("app.py:f", Path())

    first = after({"lib/near.py": "N = 1"})
    assert after({"lib/near.py": "N = 1  # one", "other.py": "N = 2"}) == first
    assert len({first, after({"lib/near.py": "N = 2"}), after({"lib/__init__.py": "N = 3"})}) == 3


def test_one_suites_folder_does_not_hide_anothers_file_of_that_name():
    write({"one/app/part.py": "NAME = 'folder'", "one/main.py": "from app.part import NAME"})
    write({"two/app.py": "NAME = 'file'", "two/main.py": "from app import NAME"})
    assert [load_object("main.py:NAME", Path(folder)) for folder in ("one", "two")] == ["folder", "file"]
