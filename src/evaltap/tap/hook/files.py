"""Bodies that a library treats as files."""

import io
from collections.abc import Callable
from typing import Any

from evaltap.tap.hook.calls import Call


def whole_body(body: Any) -> bytes:
    """Of text, bytes, a file or an iterator. It uses up the last two: send what this returns."""
    if isinstance(body, str):
        return body.encode()
    if isinstance(body, bytes | bytearray | memoryview):
        return bytes(body)
    return b"".join(whole_body(chunk) for chunk in body or ())


class WatchedFile(io.BufferedIOBase):
    """A reply's bytes on their way to the app."""

    def __init__(self, file: Any, call: Call) -> None:
        self._file, self._call = file, call

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)

    def readable(self) -> bool:
        return True

    def read(self, size: int | None = None) -> bytes:
        return self._pass(self._file.read, None if size == -1 else size)

    def read1(self, size: int = -1) -> bytes:
        return self._pass(self._file.read1, size)

    def close(self) -> None:
        self._call.abandon()
        self._file.close()
        super().close()

    def _pass(self, read: Callable[[int | None], bytes], size: int | None) -> bytes:
        with self._call.reading():
            chunk = self._call.take(read(size))
        if size is None or (size and not chunk):
            self._call.finish()
        return chunk
