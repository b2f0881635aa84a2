"""All that the monitor of one suite remembers. It holds no text of any trace."""

from typing import Literal

import msgspec
from msgspec import Struct, field

from evaltap.monitor.logs import Bookmarks
from evaltap.stats.watching import Cusum, DropDetector, PairDetector
from evaltap.store.traffic import Traffic

AlertKind = Literal["drop", "floor", "drift", "canary", "model", "probe"]


class Alert(Struct):
    kind: AlertKind
    message: str
    time: str
    # A drop, drift or worse canary lasts until traffic recovers. A change lasts until the monitor next starts.
    is_open: bool = True
    # The webhook has yet to take it.
    is_unsent: bool = False


class Terms(Struct):
    """What the suite said when the monitor last began, so that a report need not load the user's code."""

    floor: float | None = None
    warm_up: int = 0
    keep_days: float = 0
    has_probes: bool = False
    left_out: dict[str, str] = {}
    drift_problem: str | None = None


class State(Struct):
    traces: int = 0
    scored: int = 0
    # What was not counted or not scored, by reason.
    skipped: dict[str, int] = {}
    alerts: list[Alert] = []
    # The checks that the usual pass rate was learned with, and the cases that drift is measured from.
    checks: list[str] = []
    golden_set: str = ""
    drop: DropDetector = field(default_factory=DropDetector)
    floor: Cusum | None = None
    drift: Cusum | None = None
    canary: str | None = None
    scored_since_canary: int = 0
    pairs: PairDetector = field(default_factory=PairDetector.new)
    # For each model that was asked for, every name or digest that has answered.
    models: dict[str, list[str]] = {}
    model_sightings: int = 0
    digests: dict[str, str] = {}
    # By the hash of a probe, that of its usual answer. None if it has no usual answer.
    probes: dict[str, str | None] = {}
    bookmarks: Bookmarks = {}
    terms: Terms = field(default_factory=Terms)

    def afresh(self) -> "State":
        """With all that was counted, and nothing that was learned."""
        return State(self.traces, self.scored, self.skipped, canary=self.canary, bookmarks=self.bookmarks)


def load_state(traffic: Traffic) -> State:
    body = traffic.state()
    return State() if body is None else msgspec.json.decode(body, type=State)
