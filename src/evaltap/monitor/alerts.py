"""When traffic calls for an alert, and what the alert says."""

from collections.abc import Callable
from time import time

from evaltap.monitor.applicable import split_checks
from evaltap.monitor.drift import GoldenSet
from evaltap.monitor.observed import utc_time
from evaltap.monitor.state import LATELY, MODELS_KEPT, Alert, AlertKind, Pairing, State, Terms
from evaltap.stats.watching import Cusum, DropDetector
from evaltap.suite import Suite

_ALERTS_KEPT = 100
_CANARIES_KEPT = 20
# At a floor of 100%, no run of passes would ever outweigh a failure.
_LEAST_USUAL = 0.001


def _floor_of(suite: Suite) -> float | None:
    own = suite.monitor.min_pass_rate
    floor = suite.gate.min_pass_rate if own is None and suite.gate else own
    return floor or None


class Alerts:
    def __init__(self, suite: Suite, state: State, golden: GoldenSet, announce: Callable[[Alert], None]) -> None:
        self._state, self._announce, self._warm_up = state, announce, suite.monitor.warm_up
        self._golden = golden if suite.monitor.drift and not golden.problem else None
        self._floor = _floor_of(suite)
        self.raised: list[Alert] = []
        settings, (kept, left_out) = suite.monitor, split_checks(suite)
        state.terms = Terms(self._floor, settings.warm_up, settings.keep_days, bool(settings.probes), left_out)
        state.terms.drift_problem = golden.problem if settings.drift else None
        checks = [check.identity for check in kept] + [suite.evidence_version or ""]
        self.has_new_checks = bool(state.checks) and state.checks != checks
        if self.has_new_checks:
            state.drop, state.floor, state.canaries = DropDetector(), None, {}
            state.scored_by_earlier_checks = state.scored
        usual = None if self._floor is None else max(_LEAST_USUAL, 1 - self._floor)
        if usual is None or state.floor is None or state.floor.usual != usual:
            state.floor = None if usual is None else Cusum(usual)
        if self._golden is None or state.drift is None or state.golden_set != golden.identity:
            state.drift = golden.detector() if self._golden else None
        state.checks, state.golden_set = checks, golden.identity
        for alert in state.alerts:
            alert.is_open &= alert.kind not in ("model", "probe")
        self._close_recovered()

    def see_outcome(self, passed: bool, canary: str | None, *, check_broke: bool) -> None:
        state = self._state
        self._compare_canaries(passed, canary)
        if not canary:
            drop = state.drop
            # A judge's outage, learned as the usual pass rate, would hide a later drop.
            if (drop.cusum or not check_broke) and drop.observe(passed, self._warm_up) and drop.cusum:
                usual = 1 - drop.failures / drop.learned
                self.raise_alert("drop", f"The pass rate has dropped from {usual:.1%}: {_passes(drop.cusum)}.")
            if state.floor and state.floor.observe(not passed):
                self.raise_alert("floor", f"The pass rate is below {self._floor:.1%}: {_passes(state.floor)}.")
        self._close_recovered()

    def _compare_canaries(self, passed: bool, canary: str | None) -> None:
        state = self._state
        if canary:
            state.canary = canary
            if canary not in state.canaries and len(state.canaries) >= _CANARIES_KEPT:
                del state.canaries[max(state.canaries, key=lambda name: state.canaries[name].quiet)]
            state.canaries.setdefault(canary, Pairing()).quiet = -1
        for name, pairing in list(state.canaries.items()):
            pairing.quiet += 1
            cusum = pairing.detector.cusum
            if cusum.is_raised and pairing.quiet >= LATELY:  # It has been withdrawn.
                del state.canaries[name]
            elif canary in (None, name) and pairing.detector.observe(passed, canary == name):
                pairs = f"{cusum.bad} of the last {cusum.seen} pairs of traces"
                why = f"It was the one to fail in {pairs} where only one did."
                self.raise_alert("canary", f"The canary `{name}` passes less often than the rest. {why}", name)

    def see_inputs(self, inputs: dict[str, object]) -> None:
        drift, is_unfamiliar = self._state.drift, self._golden.is_unfamiliar(inputs) if self._golden else None
        if drift and is_unfamiliar is not None and drift.observe(is_unfamiliar):
            message = f"{drift.bad} of the last {drift.seen} are unlike the suite's cases. Add cases like them."
            self.raise_alert("drift", f"Inputs have drifted: {message}")

    def see_model(self, asked: str, served: str) -> None:
        """An app may use several models, and they are learned in the warm-up. One name may mean only one."""
        models = self._state.models
        known = models.get(asked, [])
        self._state.model_sightings += 1
        if served in known or sum(map(len, models.values())) >= MODELS_KEPT:
            return
        if asked and known:
            self.raise_alert("model", f"The model `{asked}` now answers as `{served}`. It was `{known[-1]}`.")
        elif models and self._state.model_sightings > self._warm_up:
            earlier = ", ".join(f"`{name}`" for names in models.values() for name in names)
            self.raise_alert("model", f"A new model is answering: `{served}`. So far there had been {earlier}.")
        models[asked] = [*known, served]

    def see_digest(self, model: str, digest: str) -> None:
        earlier, self._state.digests[model] = self._state.digests.get(model, digest), digest
        if earlier != digest:
            self.raise_alert("model", f"The weights or template of `{model}` changed: {earlier[:12]} to {digest[:12]}.")

    def raise_alert(self, kind: AlertKind, message: str, canary: str | None = None) -> None:
        alert = Alert(kind, message, utc_time(time()), canary=canary)
        alerts = self._state.alerts = [*self._state.alerts, alert]
        if len(alerts) > _ALERTS_KEPT:
            alerts.remove(min(alerts, key=lambda each: (each.is_open, each.is_unsent)))
        self.raised = [*self.raised, alert][-_ALERTS_KEPT:]
        self._announce(alert)

    def _close_recovered(self) -> None:
        state = self._state
        sums = {"drop": state.drop.cusum, "floor": state.floor, "drift": state.drift}
        for alert in state.alerts:
            if alert.is_open and alert.canary:
                pairing = state.canaries.get(alert.canary)
                alert.is_open = pairing is not None and pairing.detector.cusum.is_raised
            elif alert.is_open and alert.kind in sums:
                cusum = sums[alert.kind]
                alert.is_open = cusum is not None and cusum.is_raised


def _passes(cusum: Cusum) -> str:
    return f"{cusum.seen - cusum.bad} of the last {cusum.seen} scored traces passed"
