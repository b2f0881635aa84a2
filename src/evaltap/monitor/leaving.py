"""The two ways in which a user's check commonly lets a trace out: asking a model, and printing."""

from collections.abc import Callable, Mapping
from io import TextIOBase
from typing import TextIO
from weakref import WeakKeyDictionary

from evaltap.core.clock import Clock
from evaltap.core.jsondata import to_json
from evaltap.monitor.redaction import Redactor
from evaltap.store import Store
from evaltap.tap import Exchange, Scope, Tap, hook
from evaltap.tap.replay import Replay
from evaltap.wire.body import parse


class CleaningTap(Tap):
    """Replaces personal data in the model calls of this process, as is done for a judge. It records nothing."""

    def __init__(self, store: Store, new_redactor: Callable[[], Redactor]) -> None:
        super().__init__(store, Replay(store.replies, "monitor"))
        self._new_redactor = new_redactor
        self._redactors = WeakKeyDictionary[Scope, Redactor]()
        self._hook = hook.install(self, for_checks=True)

    def scope_with(self, redactor: Redactor) -> Scope:
        """For scoring one trace, so that a model's quotations of it are recognised afterwards."""
        scope = Scope("", 0, Clock(0))
        scope.state = "finished"
        self._redactors[scope] = redactor
        self._hook.claim(scope)
        return scope

    def intercept(self, scope: Scope | None, url: str, headers: Mapping[str, str], body: bytes) -> Exchange | None:
        try:
            request = parse(body)
        except ValueError:
            return None
        if not isinstance(request, dict):
            return None
        redactor = self._redactors[scope] if scope else self._new_redactor()
        cleaned = redactor.whole(request) | {name: request[name] for name in ("model", "seed") if name in request}
        return None if cleaned == request else Exchange(url, to_json(cleaned))


class CleaningStream(TextIOBase):
    """By whole lines, since `print` may write a number in pieces."""

    encoding = "utf-8"

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        # Set before the first trace comes.
        self.new_redactor: Callable[[], Redactor] | None = None
        self._unfinished: list[str] = []

    def write(self, text: str) -> int:
        lines, end, rest = text.rpartition("\n")
        if end:
            whole, self._unfinished = "".join([*self._unfinished, lines, end]), []
            self._stream.write(self.new_redactor().text(whole) if self.new_redactor else whole)
            self._stream.flush()
        self._unfinished.append(rest)
        return len(text)

    def fileno(self) -> int:
        return self._stream.fileno()
