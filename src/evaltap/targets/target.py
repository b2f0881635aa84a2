"""What the engine asks of every kind of target."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Sequence
from typing import Any

from msgspec import Struct

from evaltap.core.case import Case
from evaltap.core.run import TargetIdentity
from evaltap.core.trace import Turn
from evaltap.tap import Scope, Tap
from evaltap.tap.http import Http


class Produced(Struct):
    """An output, with more for the trace."""

    output: Any
    files: dict[str, str | None] = {}
    # The execution is an error, but the rest is worth keeping.
    error: str | None = None
    # Shown where a Python app's traceback would be.
    log: str | None = None


class Steps(Struct):
    """An execution of several calls. The engine makes each as it would `Target.call`, and sends back its value."""

    calls: Generator[Callable[[], Any], Any, Any]
    # Filled as it goes, so that a failed call does not lose what came before.
    turns: list[Turn]


class Target(ABC):
    identity: TargetIdentity
    # `call` may block. It then runs on the thread that loaded it, or on a thread per case if several run at once.
    blocking = False
    # How many cases run at once if the suite does not say. None: one, then more if no local model was called.
    concurrency: int | None = 1
    # `open` and `close` wait for something, so they run on the event loop. Other targets start quicker without one.
    opens_on_loop = False
    # False if nothing is called, so that there is no latency and no fresh sample.
    is_live = True
    # It runs the user's code on this machine, so a cluster can take that over. The others only wait for a server.
    computes = False
    # Its own prompts, where they are known before any call.
    prompts: Sequence[str] = ()

    def prepare(self, cases: Sequence[Case]) -> None:  # noqa: B027 - optional
        """Raise `InputError` if a case cannot be put to the app."""

    async def open(self, tap: Tap, http: Http) -> None:  # noqa: B027 - optional
        """Before the first call."""

    @abstractmethod
    def call(self, case: Case, scope: Scope) -> Any:
        """The output, `Produced` or `Steps`, or an awaitable of one of the first two."""

    async def close(self) -> None:  # noqa: B027 - optional
        """After the last call, also when `open` failed or the run was interrupted."""

    def call_order(self, case: Case) -> str:
        """Cases run sorted by this, so that a local server can reuse its work on a shared prefix."""
        return ""
