"""The influencer database: SQLite in memory, built from the CSV files in data/ on first use."""

import csv
import re
import sqlite3
import unicodedata
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from threading import Lock

DATA = Path(__file__).parent / "data"

# Each category with its Korean name.
CATEGORIES = {
    "beauty": "뷰티",
    "fashion": "패션",
    "tech": "테크",
    "food": "푸드",
    "travel": "여행",
    "fitness": "피트니스",
    "gaming": "게임",
    "music": "음악",
    "education": "교육",
    "lifestyle": "라이프스타일",
}
PLATFORMS = {"Instagram": "인스타그램", "YouTube": "유튜브", "TikTok": "틱톡", "Twitch": "트위치", "Blog": "블로그"}

_SCHEMA = """
CREATE TABLE influencers (
    name TEXT PRIMARY KEY COLLATE NOCASE, name_ko TEXT UNIQUE, platform TEXT, categories TEXT,
    followers INTEGER, engagement_rate REAL, description TEXT, description_ko TEXT
);
CREATE TABLE campaigns (name TEXT, brand TEXT, brand_ko TEXT, category TEXT);
"""
# The agent runs its tools on several threads, which share one connection.
_LOCK = Lock()


@dataclass(frozen=True)
class Campaign:
    brand: dict[str, str]
    category: str

    def is_for(self, brand: str) -> bool:
        return fold(brand) in map(fold, self.brand.values())


@dataclass(frozen=True)
class Influencer:
    """Texts are keyed by language: `en` or `ko`."""

    name: dict[str, str]
    platform: str | None
    categories: list[str]
    followers: int | None
    engagement_rate: float | None
    description: dict[str, str | None]
    campaigns: list[Campaign]


def fold(text: str) -> str:
    """The form in which names are compared."""
    return " ".join(unicodedata.normalize("NFKC", text).replace("’", "'").casefold().split())


def language_of(*texts: str) -> str:
    return "ko" if re.search("[가-힣]", fold(" ".join(texts))) else "en"


def named_in(text: str, korean_names: dict[str, str]) -> list[str]:
    """The categories or platforms that a text names, in either language."""
    text = fold(text)
    return [key for key, korean in korean_names.items() if korean in text or re.search(rf"\b{fold(key)}", text, re.A)]


def everyone() -> list[Influencer]:
    return _select("1")


def find(name: str) -> Influencer | None:
    return next(iter(_select("? IN (fold(name), fold(name_ko))", fold(name))), None)


def in_categories(categories: list[str]) -> list[Influencer]:
    return _select(" OR ".join("instr(categories, ?)" for _ in categories) or "0", *categories)


def on_platform(platform: str) -> list[Influencer]:
    return _select("platform = ?", platform)


def with_followers(least: int, most: int) -> list[Influencer]:
    return _select("followers BETWEEN ? AND ?", least, most)


def _select(condition: str, *values: str | int) -> list[Influencer]:
    """The most engaging first. Names break ties, so the order never varies."""
    query = f"SELECT * FROM influencers WHERE {condition} ORDER BY engagement_rate DESC, name"
    with _LOCK:
        return [_influencer(row) for row in _database().execute(query, values).fetchall()]


def _influencer(row: sqlite3.Row) -> Influencer:
    history = _database().execute("SELECT * FROM campaigns WHERE name = ? ORDER BY rowid", [row["name"]])
    return Influencer(
        name={"en": row["name"], "ko": row["name_ko"]},
        platform=row["platform"],
        categories=row["categories"].split(";") if row["categories"] else [],
        followers=row["followers"],
        engagement_rate=row["engagement_rate"],
        description={"en": row["description"], "ko": row["description_ko"]},
        campaigns=[Campaign({"en": past["brand"], "ko": past["brand_ko"]}, past["category"]) for past in history],
    )


@cache
def _database() -> sqlite3.Connection:
    database = sqlite3.connect(":memory:", check_same_thread=False)
    database.row_factory = sqlite3.Row
    database.create_function("fold", 1, fold)
    database.executescript(_SCHEMA)
    for table in ("influencers", "campaigns"):
        with (DATA / f"{table}.csv").open(encoding="utf-8", newline="") as file:
            header, *rows = csv.reader(line for line in file if not line.startswith("#"))
        insert = f"INSERT INTO {table} ({', '.join(header)}) VALUES ({', '.join('?' * len(header))})"
        database.executemany(insert, [[cell or None for cell in row] for row in rows])
    return database
