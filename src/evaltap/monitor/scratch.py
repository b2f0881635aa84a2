"""A store for model calls of our own, whose replies must not outlive their use."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from evaltap.store import Store


@contextmanager
def scratch_store(under: str | None = None) -> Iterator[Store]:
    with TemporaryDirectory(prefix="evaltap-", dir=under) as folder, Store(Path(folder)) as store:
        yield store
