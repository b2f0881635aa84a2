"""Hands a proven prompt over, and checks that the app which adopted it sends what was scored."""

from pathlib import Path

import msgspec

from evaltap.core.errors import InputError
from evaltap.core.trace import Trace
from evaltap.core.urls import split_url
from evaltap.core.variant import Variant
from evaltap.engine.loops import run_blocking
from evaltap.optimize.journal import journals
from evaltap.optimize.outcome import Verification
from evaltap.optimize.trials import part_of, run_offline
from evaltap.store import Store
from evaltap.suite import Suite
from evaltap.tap.replay import request_hash
from evaltap.wire import FORMATS


def variant_yaml(variant: Variant) -> str:
    """To paste into a suite file."""
    import yaml

    document = {"variants": {"optimized": msgspec.to_builtins(variant)}}
    text: str = yaml.safe_dump(document, allow_unicode=True, sort_keys=False, width=1_000_000)
    return text


def verify(suite: Suite, home: Path, variant: str | None) -> Verification:
    """Runs the app on the test cases with the replies that it got then. No model is called."""
    journal = next((each for each in journals(home) if each.suite == suite.name and each.proof), None)
    if journal is None or journal.proof is None:
        raise InputError(f"No optimisation of `{suite.name}` has proven a gain.", "Run `evaltap optimize` first.")
    with Store(journal.folder(home)) as store:
        proof = store.find(journal.proof)
        scored = store.executions(proof)
        cases = list(scored.cases(unmask=True))
        part = part_of(suite, cases, proof.repeats, suite.variants)
        adopted = store.executions(run_blocking(run_offline(part, store, variant)))
        same, different = 0, {}
        for position, repeat in scored.traced():
            then, now = scored.trace(position, repeat), adopted.trace(position, repeat)
            assert then is not None
            assert now is not None
            if then.error:
                continue  # It may lack the reply that the app needs to get as far again.
            if now.error or _requests(now) != _requests(then):
                different[cases[position].id] = now.error or "Its requests are not the winner's."
            else:
                same += 1
    return Verification(journal.id, same, different)


def _requests(trace: Trace) -> list[str]:
    answered = (call for call in trace.app_calls if call.reply.error is None)
    return sorted(request_hash(FORMATS[call.format], split_url(call.url)[1], call.request) for call in answered)
