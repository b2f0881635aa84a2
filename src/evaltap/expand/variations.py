"""The variations of one seed case."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from msgspec import structs

from evaltap.core.case import Case
from evaltap.core.jsondata import content_hash
from evaltap.expand import noise
from evaltap.expand.dice import Dice
from evaltap.expand.hangul import on_syllables
from evaltap.expand.protection import Protection, prose_inputs
from evaltap.expand.recipe import Seed, Settings

# A seed that gives only duplicates this many times in a row has run dry.
_PATIENCE = 40


class Draft(NamedTuple):
    """A seed with its slots filled."""

    case: Case
    slots: dict[str, Any]
    protection: Protection
    # The inputs whose text may change.
    open_inputs: list[str]


def draft_of(seed: Seed, settings: Settings, values: dict[str, Any], wording: dict[str, str]) -> Draft:
    case, slots = seed.filled(values, wording)
    protection = Protection(case, [*slots.values(), *settings.protect, *seed.protect])
    names = prose_inputs(case.inputs) if settings.vary is None else settings.vary
    texts = {name: text for name in names if isinstance(text := case.inputs.get(name), str)}
    return Draft(case, slots, protection, [name for name in texts if not protection.holds_whole(name, texts[name])])


def original_of(seed: Seed, settings: Settings) -> Draft:
    return draft_of(seed, settings, seed.first_values(), {})


def variations_of(seed: Seed, settings: Settings, original: Draft) -> Iterator[Case]:
    """Distinct variations, until no more can be found. They depend on no other seed."""
    seen = {content_hash(original.case.inputs)}
    turn = misses = 0
    while misses < _PATIENCE:
        turn += 1
        misses += 1
        case = _vary(seed, settings, original, turn)
        if (key := content_hash(case.inputs)) not in seen:
            seen.add(key)
            misses = 0
            yield case


def derived(case: Case, inputs: dict[str, Any], **origin: Any) -> Case:
    """A seed's case with other inputs. Its id comes from them, so an id always means the same question."""
    return structs.replace(
        case,
        id=f"{case.id}~{content_hash(inputs, 10)}",
        inputs=inputs,
        metadata={**(case.metadata or {}), "origin": {"seed": case.id, **origin}},
        recorded=(),
    )


def _vary(seed: Seed, settings: Settings, original: Draft, turn: int) -> Case:
    key = (settings.seed, seed.case.id)
    slot_turn, wording_turn = (turn if kind in settings.kinds else 0 for kind in ("slots", "paraphrase"))
    values = {name: Dice(*key, "slot", name).deal(options, slot_turn) for name, options in seed.slots.items()}
    wording = {
        name: text
        for name, options in seed.paraphrases.items()
        if (text := Dice(*key, "paraphrase", name).deal([None, *options], wording_turn)) is not None
    }
    draft = draft_of(seed, settings, values, wording)
    kinds = ["slots"] if any(original.slots.get(name, value) != value for name, value in draft.slots.items()) else []
    kinds += ["paraphrase"] if wording else []

    inputs = dict(draft.case.inputs)
    dice = Dice(*key, "noise", turn)
    # One kind of noise at most, so that a failure points to its cause.
    choices = [kind for kind in ("case", "typo", "distractor") if kind in settings.kinds]
    kind = dice.pick([*choices, None] if kinds or not choices else choices)
    if kind and draft.open_inputs:
        name = dice.pick(draft.open_inputs)
        changes: dict[str, Callable[..., str]] = {
            "case": noise.change_case,
            "typo": noise.add_typos,
            "distractor": partial(noise.add_distractor, distractors=seed.distractors or settings.distractors),
        }
        inputs[name] = on_syllables(partial(changes[kind], protection=draft.protection, dice=dice), inputs[name])
        kinds += [kind] if inputs != draft.case.inputs else []
    return derived(draft.case, inputs, kinds=kinds, **({"slots": draft.slots} if draft.slots else {}))
