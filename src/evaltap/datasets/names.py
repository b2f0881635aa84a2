"""Column names, as people type them."""

import unicodedata

RESERVED = ("id", "expected", "metadata", "tags", "group", "split", "checks")
LANGSMITH = ("inputs", "outputs", "reference_outputs")


def clean_name(name: str) -> str:
    """The name as it looks: composed, with no invisible characters and no space around it."""
    if name.isascii():
        return name.strip()
    visible = "".join(character for character in name if unicodedata.category(character) != "Cf")
    return unicodedata.normalize("NFC", visible).replace("\xa0", " ").strip()


def folded_name(name: str) -> str:
    """Equal for names that differ only in case or width."""
    return unicodedata.normalize("NFKC", clean_name(name)).casefold()


def misspelt_reserved(folded: str) -> str | None:
    """The reserved name that is one slip away, among those whose loss would change a verdict."""
    if folded == "expect":
        return "expected"
    return next((word for word in ("expected", "checks", "metadata") if _one_slip_apart(folded, word)), None)


def _one_slip_apart(first: str, second: str) -> bool:
    short, long = sorted((first, second), key=len)
    if len(short) == len(long):
        return sum(a != b for a, b in zip(short, long, strict=True)) == 1 or sorted(short) == sorted(long)
    return len(long) - len(short) == 1 and any(long[:i] + long[i + 1 :] == short for i in range(len(long)))
