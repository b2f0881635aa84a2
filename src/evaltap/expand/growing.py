"""Seed cases to a larger set of cases."""

from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from msgspec import structs

from evaltap.core.case import Case
from evaltap.core.errors import InputError
from evaltap.core.jsondata import content_hash
from evaltap.core.limits import MAX_CASES
from evaltap.expand.recipe import model_of, read_seeds
from evaltap.expand.variations import original_of, variations_of


def expand_cases(
    source: str | Path | Iterable[Any],
    *,
    per_seed: int | None = None,
    seed: int | None = None,
    kinds: Sequence[str] | None = None,
    vary: Sequence[str] | None = None,
    protect: Sequence[str] | None = None,
    model: Any = None,
    rewrites: int | None = None,
) -> list[Case]:
    """Each seed case of a recipe, a file of cases or a list of them, followed by its variations.

    `per_seed` counts the seed itself. `model`, a name, a mapping or a `ModelSpec`, adds up to `rewrites` more.
    An argument takes the place of the recipe's key of the same name.
    """
    given = {"per_seed": per_seed, "seed": seed, "kinds": kinds, "vary": vary, "protect": protect, "rewrites": rewrites}
    seeds, settings = read_seeds(source, {name: value for name, value in given.items() if value is not None})
    model = settings.model if model is None else model
    if model is None and rewrites is not None:
        raise InputError("`rewrites` needs a model to write them.", "Name one with `model`.")
    if len(seeds) * settings.per_seed > MAX_CASES:
        raise InputError(f"This would make more than {MAX_CASES:,} cases.", "Lower `per_seed`.")
    originals = [original_of(each, settings) for each in seeds]
    families = [
        list(islice(variations_of(each, settings, original), settings.per_seed - 1))
        for each, original in zip(seeds, originals, strict=True)
    ]
    if model is not None:
        from evaltap.expand.rewrites import rewrites_of

        for family, written in zip(families, rewrites_of(originals, model_of(model), settings.rewrites), strict=True):
            family += written
    return _without_duplicates([original.case for original in originals], families)


def _without_duplicates(originals: list[Case], families: list[list[Case]]) -> list[Case]:
    """Seeds always stay. A duplicate is not replaced, or one seed's variations would depend on another's."""
    seen = {content_hash(case.inputs) for case in originals}
    cases = []
    for original, family in zip(originals, families, strict=True):
        group = original.group or original.id
        cases.append(structs.replace(original, group=group))
        for case in family:
            if (key := content_hash(case.inputs)) not in seen:
                seen.add(key)
                cases.append(structs.replace(case, group=group))
    return cases
