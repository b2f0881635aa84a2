"""The manual is current, and its links lead somewhere."""

import re
import runpy
from pathlib import Path

import pytest

PROJECT = Path(__file__).parents[2]
DOCS = sorted(PROJECT.glob("docs/*.md"))
PAGES = [*PROJECT.glob("*.md"), *DOCS, *PROJECT.glob("examples/*/README.md"), PROJECT / "benchmarks/README.md"]
regenerated = runpy.run_path(str(PROJECT / "docs/generate.py"))["regenerated"]


def text_of(page):
    return (PROJECT / page).read_text(encoding="utf-8")


def prose_of(page):
    return re.sub(r"(?ms)^```.*?^```", "", text_of(page))


def anchors_of(page):
    """As GitHub makes them."""
    headings = re.findall(r"(?m)^#+ (.+)", prose_of(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_generated_tables_are_current():
    stale = [page.name for page in DOCS if regenerated(text_of(page)) != text_of(page)]
    assert stale == [], "Run `python docs/generate.py`."


@pytest.mark.parametrize(
    ("page", "word"), [("commands", "`--against"), ("suite", "`repeats`"), ("checks", "`whole_word` (false)")]
)
def test_an_edited_table_is_put_right(page, word):
    current = regenerated(text_of(f"docs/{page}.md"))
    edited = current.replace(word, "`gone`", 1)
    assert edited != current and regenerated(edited) == current


def test_links():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", re.sub("`.*?`", "", prose_of(page))):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page.relative_to(PROJECT)}: {path}#{anchor}")
    assert broken == []


def test_every_page_and_benchmark_is_listed():
    assert [page.name for page in DOCS if f"(docs/{page.name})" not in text_of("README.md")] == []
    scripts = [f"benchmarks/{script.name}" for script in PROJECT.glob("benchmarks/*.py")]
    assert [script for script in scripts if script not in text_of("benchmarks/README.md")] == []


def test_the_architecture_names_every_folder_and_only_files_that_exist():
    page, source = text_of("docs/architecture.md"), PROJECT / "src/evaltap"
    assert [each.parent.name for each in source.glob("*/__init__.py") if f"`{each.parent.name}`" not in page] == []
    assert [name for name in re.findall(r"`([\w/]+\.py)`", page) if not (source / name).exists()] == []
