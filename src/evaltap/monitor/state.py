"""All that the monitor of one suite remembers. It holds no trace."""

from time import time
from typing import Literal

import msgspec
from msgspec import Struct, field, structs

from evaltap.monitor.logs import Bookmarks
from evaltap.stats.watching import Cusum, DropDetector, PairDetector
from evaltap.store.traffic import Traffic

AlertKind = Literal["drop", "floor", "drift", "canary", "model", "probe"]

# The number of traces that counts as lately.
LATELY = 1_000
MODELS_KEPT = 50
DAY_SECONDS = 86_400


class Alert(Struct):
    kind: AlertKind
    message: str
    time: str
    # A drop, drift or worse canary lasts until traffic recovers. A change lasts until the monitor next starts.
    is_open: bool = True
    # The webhook has yet to take it.
    is_unsent: bool = False
    # Which one, if it is about a canary.
    canary: str | None = None


class Terms(Struct):
    """What the suite said when the monitor last began, so that a report need not load the user's code."""

    floor: float | None = None
    warm_up: int = 0
    keep_days: float = 0
    has_probes: bool = False
    left_out: dict[str, str] = {}
    drift_problem: str | None = None
    has_webhook: bool = False


class Fault(Struct):
    """It denies a verdict until the monitor next starts and scores, or has scored `LATELY` more traces."""

    message: str
    scored: int


class Uptake(Struct):
    """How many traces could be used lately, and how many could not."""

    used: float = 0
    lost: float = 0

    def add(self, used: int = 0, lost: int = 0) -> None:
        self.used, self.lost = self.used + used, self.lost + lost
        if (total := self.used + self.lost) > LATELY:
            self.used, self.lost = self.used * LATELY / total, self.lost * LATELY / total


class Pairing(Struct):
    """One canary against the rest."""

    detector: PairDetector = field(default_factory=PairDetector.new)
    # Scored traces since its last.
    quiet: int = 0


class State(Struct):
    traces: int = 0
    scored: int = 0
    # What was not counted or not scored, by reason.
    skipped: dict[str, int] = {}
    uptake: Uptake = field(default_factory=Uptake)
    # By kind.
    faults: dict[str, Fault] = {}
    alerts: list[Alert] = []
    # The checks that the usual pass rate was learned with, and the cases that drift is measured from.
    checks: list[str] = []
    golden_set: str = ""
    scored_by_earlier_checks: int = 0
    drop: DropDetector = field(default_factory=DropDetector)
    floor: Cusum | None = None
    drift: Cusum | None = None
    # The latest, and by name all that have traffic.
    canary: str | None = None
    canaries: dict[str, Pairing] = {}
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
        fresh = State(self.traces, self.scored, self.skipped, canary=self.canary, bookmarks=self.bookmarks)
        fresh.checks, fresh.scored_by_earlier_checks = self.checks, self.scored_by_earlier_checks
        fresh.alerts = [structs.replace(alert, is_open=False) for alert in self.alerts if alert.is_unsent]
        return fresh


def load_state(traffic: Traffic) -> State:
    body = traffic.state()
    return State() if body is None else msgspec.json.decode(body, type=State)


def erase_expired(traffic: Traffic) -> None:
    """Of every suite in the store, since one that was renamed or given up is never monitored again."""
    for suite, body in traffic.all_states():
        if days := msgspec.json.decode(body, type=State).terms.keep_days:
            traffic.expire(time() - days * DAY_SECONDS, suite)
