"""Tells a model call that a long-lived app makes for a case that it has answered, such as a summary or a title."""

from collections import deque
from functools import partial

import msgspec

from evaltap.core.case import Case
from evaltap.core.jsondata import leaves, to_json
from evaltap.tap import Scope

_REMEMBERED_CASES = 16
# A shorter text could be in any request by chance.
_TELLING_BYTES = 12


class LateCalls:
    """Time cannot tell such a call from the running case's, but what it quotes can."""

    def __init__(self) -> None:
        self._earlier: deque[tuple[Scope, set[bytes]]] = deque(maxlen=_REMEMBERED_CASES)

    def begin(self, case: Case, scope: Scope) -> None:
        texts = {to_json(text)[1:-1] for text in leaves(case.inputs) if isinstance(text, str) and text}
        scope.disowns = partial(_quotes_only_another, texts, [each for by, each in self._earlier if by is not scope])
        self._earlier.append((scope, texts))


def _quotes_only_another(ours: set[bytes], earlier: list[set[bytes]], body: bytes) -> bool:
    if all(text in body for text in ours):
        return False
    try:
        body = to_json(msgspec.json.decode(body))  # The app may escape text in another way than we do.
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return False
    return any(
        any(len(text) >= _TELLING_BYTES and text in body for text in theirs - ours)
        and not any(text in body for text in ours - theirs)
        for theirs in earlier
    )
