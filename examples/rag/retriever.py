"""BM25 search over the documents, with SQLite's FTS5."""

import json
import re
import sqlite3
import unicodedata
from contextlib import closing
from pathlib import Path

LINES = Path(__file__).with_name("documents.jsonl").read_text(encoding="utf-8").splitlines()
DOCUMENTS = [json.loads(line) for line in LINES]


def terms(text: str) -> list[str]:
    """Words, and for Korean pairs of syllables, so that 요금은 finds 요금이."""
    text = unicodedata.normalize("NFC", text)
    return re.findall(r"[^\W_가-힣]+", text) + re.findall(r"(?=([가-힣]{2}))", text)


def search(question: str, k: int = 3) -> list[dict]:
    query = " OR ".join(f'"{term}"' for term in terms(question))
    if not query:
        return []
    # So few documents are indexed in a moment, and a connection of its own suits any thread.
    with closing(sqlite3.connect(":memory:")) as index:
        index.execute("CREATE VIRTUAL TABLE documents USING fts5(terms, tokenize = 'porter unicode61')")
        rows = [(at, " ".join(terms(document["text"]))) for at, document in enumerate(DOCUMENTS)]
        index.executemany("INSERT INTO documents (rowid, terms) VALUES (?, ?)", rows)
        found = index.execute("SELECT rowid FROM documents(?) ORDER BY rank LIMIT ?", (query, k))
        return [DOCUMENTS[at] for (at,) in found]
