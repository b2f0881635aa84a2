"""The bytes and text of the user's files."""

from pathlib import Path

from evaltap.core.errors import InputError
from evaltap.core.limits import MAX_FILE_BYTES, MEBIBYTE

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp949", "cp932", "gb18030", "cp1252"]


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
    from charset_normalizer import from_bytes

    text = from_bytes(read_bytes(path, limit), cp_isolation=_ENCODINGS, preemptive_behaviour=False).best()
    if text is None:
        raise InputError("This is not text in a known encoding.", "Save it as UTF-8.", place=str(path))
    return str(text).lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
