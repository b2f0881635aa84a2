"""What was tested differently in two runs."""

from collections.abc import Iterator
from typing import Any

from evaltap.core.jsondata import json_text
from evaltap.core.run import ModelIdentity, Run


def changes_between(base: Run, new: Run) -> Iterator[str]:
    yield from _changed("suite", base.suite, new.suite)
    yield from _changed("variant", base.variant, new.variant)
    if base.variant == new.variant and base.overrides != new.overrides:
        yield f"the variant `{new.variant}` was edited"
    if base.target.label != new.target.label:
        yield from _changed("target", base.target.label, new.target.label)
    elif base.target.version != new.target.version:
        yield f"the target {new.target.label} was edited"
    yield from _changed_models(base.models, new.models)
    if base.evidence != new.evidence:
        yield "the evidence function was edited"
    yield from _changed("repeats", base.repeats, new.repeats)
    if base.git_commit and new.git_commit:
        yield from _changed("commit", _short(base.git_commit), _short(new.git_commit))


def _changed_models(base: list[ModelIdentity], new: list[ModelIdentity]) -> Iterator[str]:
    if not base or not new:
        return
    before, now = ({model.name: model for model in models} for models in (base, new))
    yield from _changed("model", ", ".join(sorted(before)), ", ".join(sorted(now)))
    pairs = [(before[name], now[name]) for name in now if name in before] or [(base[0], new[0])]
    for old, fresh in pairs:
        if old.name == fresh.name:
            yield from _changed(f"{old.name} served as", old.served_as, fresh.served_as)
            if old.digest and fresh.digest:
                yield from _changed(f"{old.name} digest", old.digest[:12], fresh.digest[:12])
        for name in old.params | fresh.params:
            yield from _changed(name, old.params.get(name), fresh.params.get(name))


def _changed(what: str, before: Any, now: Any) -> Iterator[str]:
    if before != now:
        old, fresh = (
            "none" if each is None else each if isinstance(each, str) else json_text(each) for each in (before, now)
        )
        yield f"{what}: {old[:200]} → {fresh[:200]}"


def _short(commit: str) -> str:
    return commit[:8] + commit[40:]
