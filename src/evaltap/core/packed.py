"""A long sequence of records in a small part of the memory that its objects would take."""

from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, islice
from typing import Any, TypeVar, overload

import msgspec

from evaltap.core.jsondata import to_json

T = TypeVar("T")

# Up to this many, objects are quicker and their memory does not matter.
_MOST_OBJECTS = 100_000
# Small, so that a record far from the last one is quick to reach.
_BLOCK_BYTES = 8 * 1024
_OPEN_BLOCKS = 32


def packed(items: Iterable[T], kind: type[T], is_data: Callable[[T], bool] = lambda _: True) -> Sequence[T]:
    """A list, unless there are very many. Then each reading gives a new copy, so changing one has no effect.

    An item that would not come back the same from JSON, as `is_data` tells, stays an object.
    """
    rest = iter(items)
    first = list(islice(rest, _MOST_OBJECTS + 1))
    if len(first) <= _MOST_OBJECTS:
        return first
    first.reverse()
    return _Packed(chain((first.pop() for _ in range(len(first))), rest), kind, is_data)


class _Packed(Sequence[T]):
    """Compressed blocks of JSON Lines. An empty line stands for an item that stayed an object."""

    def __init__(self, items: Iterable[T], kind: type[T], is_data: Callable[[T], bool]) -> None:
        import zlib

        blocks: list[bytes] = []
        self._decode = msgspec.json.Decoder(kind).decode
        self._lines = lru_cache(_OPEN_BLOCKS)(lambda number: zlib.decompress(blocks[number]).split(b"\n"))
        self._objects: dict[int, T] = {}
        # The position of each block's first item, and then the length.
        self._starts = array("q", [0])
        for lines in self._in_blocks(items, is_data):
            blocks.append(zlib.compress(b"\n".join(lines), 1))
            self._starts.append(self._starts[-1] + len(lines))

    def _in_blocks(self, items: Iterable[T], is_data: Callable[[T], bool]) -> Iterator[list[bytes]]:
        lines, size = [], 0
        for position, item in enumerate(items):
            if is_data(item):
                line = to_json(item)
            else:
                line, self._objects[position] = b"", item
            lines.append(line)
            if (size := size + len(line) + 1) >= _BLOCK_BYTES:
                yield lines
                lines, size = [], 0
        if lines:
            yield lines

    def __len__(self) -> int:
        return self._starts[-1]

    def __iter__(self) -> Iterator[T]:
        lines = chain.from_iterable(map(self._lines, range(len(self._starts) - 1)))
        if not self._objects:
            return map(self._decode, lines)
        return (self._decode(line) if line else self._objects[position] for position, line in enumerate(lines))

    @overload
    def __getitem__(self, position: int) -> T: ...
    @overload
    def __getitem__(self, position: slice) -> list[T]: ...
    def __getitem__(self, position: Any) -> T | list[T]:
        starts = self._starts
        if type(position) is slice:
            return [self[each] for each in range(starts[-1])[position]]
        if not 0 <= position < starts[-1]:
            position = range(starts[-1])[position]
        number = bisect_right(starts, position) - 1
        line = self._lines(number)[position - starts[number]]
        return self._decode(line) if line else self._objects[position]
