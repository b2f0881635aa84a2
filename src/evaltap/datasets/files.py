"""The bytes and text of the user's files."""

from math import inf
from pathlib import Path

from evaltap.core.errors import InputError
from evaltap.core.limits import MAX_FILE_BYTES, MEBIBYTE

# What spreadsheets save. With UTF-16 that has no byte order mark among them, short Korean files are taken for it.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp949", "cp932", "gb18030", "cp1252"]


def read_bytes(path: Path, limit: int = MAX_FILE_BYTES) -> bytes:
    try:
        if path.stat().st_size > limit:
            raise InputError(f"The file is larger than {limit // MEBIBYTE} MiB.", "Split it.", place=str(path))
        return path.read_bytes()
    except FileNotFoundError:
        raise InputError("There is no such file.", "Check the path.", place=str(path)) from None
    except OSError as error:
        raise InputError(f"This cannot be read: {error.strerror}.", "Name a readable file.", place=str(path)) from None


def read_text(path: Path, limit: int = MAX_FILE_BYTES) -> str:
    """The text of a file, with no byte order mark and with `\\n` for every line break."""
    # Only now, when the file's bytes are gone: each step may copy the text.
    return _decoded(path, limit).lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _decoded(path: Path, limit: int) -> str:
    from charset_normalizer import from_bytes

    # With no threshold, unusual text such as symbols is not taken for a wrong encoding.
    matches = from_bytes(read_bytes(path, limit), cp_isolation=_ENCODINGS, threshold=inf, preemptive_behaviour=False)
    match = min(matches, key=lambda match: "utf_8" not in match.could_be_from_charset, default=None)
    # Nearly any bytes are valid cp1252, so only that guess must also look like text.
    if match is None or (match.could_be_from_charset == ["cp1252"] and match.chaos > 0.2):
        raise InputError("This is not text in a known encoding.", "Save it as UTF-8.", place=str(path))
    return str(match)


def without_fence(text: str) -> str:
    """Drop the Markdown fence around a file that was copied from a chat. Line numbers stay the same."""
    if text.startswith("```") and text.rstrip().endswith("\n```"):
        return text[text.index("\n") :].rstrip().removesuffix("```")
    return text
