"""Failing traces as new cases."""

import msgspec

from evaltap.core.case import Case
from evaltap.core.jsondata import content_hash
from evaltap.core.score import Result
from evaltap.engine.failures import reasons_of
from evaltap.monitor.observed import Kept
from evaltap.store.traffic import Traffic


def failing_cases(traffic: Traffic, known: list[Case]) -> list[Case]:
    """One for each input that no `known` case has. A check that broke says nothing against the app."""
    seen, cases = {content_hash(case.inputs) for case in known}, []
    for result_json, body in traffic.failures():
        result, kept = msgspec.json.decode(result_json, type=Result), msgspec.json.decode(body, type=Kept)
        is_apps_fault = result.error is not None or any(score.status == "failed" for score in result.scores)
        if not is_apps_fault or not kept.inputs or (key := content_hash(kept.inputs)) in seen:
            continue
        seen.add(key)
        origin = msgspec.to_builtins(kept.origin) | {"output": kept.output, "failed": dict(reasons_of(result))}
        cases.append(Case(f"production-{key[:10]}", kept.inputs, metadata={"origin": origin}, tags=("production",)))
    return cases
