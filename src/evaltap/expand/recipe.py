"""What to vary: a recipe, or plain cases."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args

from msgspec import Meta, Struct, field, structs

from evaltap.core.case import Case
from evaltap.core.errors import InputError, did_you_mean
from evaltap.core.jsondata import as_data
from evaltap.core.options import Problems, convert
from evaltap.datasets import load_yaml, read_cases
from evaltap.expand.slots import Filler

if TYPE_CHECKING:
    from evaltap.models import ModelSpec

Kind = Literal["slots", "paraphrase", "case", "typo", "distractor"]
Text = Annotated[str, Meta(pattern=r"\S")]
Slots = dict[str, Annotated[list[Any], Meta(min_length=1)]]


class Settings(Struct):
    """The top of a recipe."""

    seed: int = 0
    per_seed: Annotated[int, Meta(ge=1)] = 5
    kinds: list[Kind] = field(default_factory=lambda: list(get_args(Kind)))
    vary: list[Text] | None = None
    protect: list[Text] = []
    distractors: list[Text] = []
    slots: Slots = {}
    model: Any = None
    rewrites: Annotated[int, Meta(ge=1, le=8)] = 2


class Extras(Struct):
    """What a recipe's row may hold beside a case."""

    slots: Slots = {}
    paraphrases: dict[str, list[Text]] = {}
    distractors: list[Text] = []
    protect: list[Text] = []


class Seed(Extras, kw_only=True):
    case: Case
    # Outside a recipe, ${name} is ordinary text.
    is_template: bool = False

    def first_values(self) -> dict[str, Any]:
        return {name: values[0] for name, values in self.slots.items()}

    def filled(self, values: dict[str, Any], wording: dict[str, str]) -> tuple[Case, dict[str, Any]]:
        """The case with these slot values and paraphrases, and the values that it used."""
        case, filler = self.case, Filler(values)
        if not self.is_template:
            return case, {}
        inputs = filler.data({**case.inputs, **wording})
        rest = filler.data({"expected": case.expected, "metadata": case.metadata})
        case = structs.replace(case, inputs=inputs, checks=filler.checks(case.checks), **rest)
        # Read again, so that a value such as 1.10 becomes what it would be if written in its place.
        [case] = read_cases([case])
        return structs.replace(case, metadata=as_data(case.metadata), original=None), as_data(filler.used)


def read_seeds(source: str | Path | Iterable[Any], overrides: dict[str, Any]) -> tuple[list[Seed], Settings]:
    given = convert(overrides, Settings)
    source = Path(source) if isinstance(source, str) else source
    if isinstance(source, Path) and source.suffix.lower() in (".yaml", ".yml"):
        document = load_yaml(source)
        if isinstance(document.data, dict) and "cases" in document.data:
            try:
                seeds, settings = _read_recipe(document.data)
            except InputError as error:
                located = (structs.replace(p, place=f"{source}:{document.line_of(p.path)}") for p in error.problems)
                raise InputError.of(located) from None
            _check_vary(seeds, given)
            return seeds, structs.replace(settings, **{name: getattr(given, name) for name in overrides})
    seeds = [Seed(case=case) for case in read_cases(source)]
    _check_vary(seeds, given)
    return seeds, given


def _read_recipe(data: dict[str, Any]) -> tuple[list[Seed], Settings]:
    rows, top = data["cases"], {key: value for key, value in data.items() if key != "cases"}
    if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
        raise InputError("`cases` must be a list of mappings.", "Start each seed case with `- `.", path=("cases",))
    names = Extras.__struct_fields__
    problems = Problems()
    settings = problems.attempt(lambda: convert(top, Settings))
    if top.get("model") is not None:
        problems.attempt(lambda: model_of(top["model"]), "model")
    plain_rows = [{key: value for key, value in row.items() if key not in names} for row in rows]
    cases = problems.attempt(lambda: read_cases(plain_rows), "cases")
    extras = [
        problems.attempt(partial(convert, {key: row[key] for key in names if key in row}, Extras), "cases", index)
        for index, row in enumerate(rows)
    ]
    problems.raise_any()
    assert settings and cases
    seeds = []
    for index, (row, case, extra) in enumerate(zip(rows, cases, filter(None, extras), strict=True)):
        # As written, not as converted, which would turn the price 9.50 into 9.5.
        slots = {**top.get("slots", {}), **row.get("slots", {})}
        seeds.append(Seed(slots, extra.paraphrases, extra.distractors, extra.protect, case=case, is_template=True))
        problems.attempt(partial(_check_seed, seeds[-1], row), "cases", index)
    problems.attempt(lambda: _check_vary(seeds, settings))
    problems.raise_any()
    return seeds, settings


def model_of(given: Any) -> "ModelSpec":
    from evaltap.models import ModelSpec

    if isinstance(given, ModelSpec):
        return given
    spec: ModelSpec = convert({"name": given} if isinstance(given, str) else given, ModelSpec)
    return spec


def _check_seed(seed: Seed, row: dict[str, Any]) -> None:
    """Try every slot value and paraphrase, so that a mistake does not wait for the draw that meets it."""
    for turn in range(max(map(len, seed.slots.values()), default=1)):
        seed.filled({name: values[turn % len(values)] for name, values in seed.slots.items()}, {})
    problems = Problems()
    for name, value in row.items():
        if f"{name}s" in Extras.__struct_fields__ and isinstance(value, dict | list):
            fix = f"Rename it to `{name}s`. If it is an input, put the inputs under `inputs`."
            problems.add(f"`{name}` looks like `{name}s`, but would go to the app.", fix, name)
    for name, texts in seed.paraphrases.items():
        if not isinstance(seed.case.inputs.get(name), str):
            fix = "Give it a text to paraphrase." if name in seed.case.inputs else did_you_mean(name, seed.case.inputs)
            problems.add(f"There is no text input `{name}`.", fix, "paraphrases", name)
            continue
        for index, text in enumerate(texts):
            problems.attempt(partial(_check_paraphrase, seed, name, text), "paraphrases", name, index)
    problems.raise_any()


def _check_paraphrase(seed: Seed, name: str, text: str) -> None:
    original, paraphrase = Filler(seed.first_values()), Filler(seed.first_values())
    original.data(seed.case.inputs[name])
    paraphrase.data(text)
    if lost := {slot.partition(".")[0] for slot in original.used} - {
        slot.partition(".")[0] for slot in paraphrase.used
    }:
        raise InputError(f"This paraphrase leaves out the slot `{min(lost)}`.", f"Use every slot that `{name}` uses.")


def _check_vary(seeds: list[Seed], settings: Settings) -> None:
    if settings.vary:
        texts = {name for seed in seeds for name, value in seed.case.inputs.items() if isinstance(value, str)}
        for name in settings.vary:
            if name not in texts:
                raise InputError(f"No case has a text input `{name}`.", did_you_mean(name, texts), path=("vary",))
