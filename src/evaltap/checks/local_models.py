"""Support as small local models measure it, and the decorator for checks whose `model` option names one."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from msgspec import structs

from evaltap.checks.builtin import Builtin, Rule
from evaltap.checks.filling import has_template
from evaltap.core.case import Case
from evaltap.core.check import Check
from evaltap.core.errors import InputError
from evaltap.core.jsondata import content_hash

if TYPE_CHECKING:
    from evaltap.text.support import Support

Kind = Literal["entailment", "similarity"]


def by_entailment(model: str, claims: list[str], passages: list[str]) -> "list[Support]":
    from evaltap.text.support import Facts, Support, mere_question
    from evaltap.text.terms import with_digits

    # These models read short passages best, but a claim may need two.
    whole = "\n".join(passages)
    scores = _scorer("entailment", model)(claims, [*passages, whole] if len(passages) > 1 else passages)
    # They also take one name or number for another that is like it.
    facts, korean = Facts([*map(with_digits, passages)]), _has_hangul(whole)

    def support(claim: str, score: float) -> Support:
        # A translation spells names in its own way.
        name = _has_hangul(claim) == korean and facts.unknown_name(claim)
        problem = mere_question(claim) or facts.unknown_number(claim) or name
        return Support(0, problem) if problem else Support(score, f"entailment {score:.2f}")

    return [support(with_digits(claim), score) for claim, score in zip(claims, scores, strict=True)]


def by_similarity(model: str, claims: list[str], passages: list[str]) -> "list[Support]":
    from evaltap.text.segments import sentences
    from evaltap.text.support import Support

    pieces = dict.fromkeys(piece for passage in passages for piece in (passage, *sentences(passage)))
    return [Support(score, f"similarity {score:.2f}") for score in _scorer("similarity", model)(claims, [*pieces])]


def _has_hangul(text: str) -> bool:
    return re.search("[가-힣]", text) is not None


def _scorer(kind: Kind, model: str) -> Callable[[list[str], list[str]], list[float]]:
    """Loads the model, the first time."""
    from evaltap.encoders.files import require_extra

    require_extra()
    from evaltap.encoders import scorers

    return scorers.entailment(model) if kind == "entailment" else scorers.similarity(model)


class ModelCheck(Builtin):
    def __init__(self, make_rule: Callable[..., Rule], kind: Kind) -> None:
        super().__init__(make_rule, "value", False)
        self._kind = kind

    def build(self, given: Mapping[str, Any], folder: Path) -> Check:
        from evaltap.encoders.files import digest_of

        model = given.get("model", self.defaults["model"])
        if not isinstance(model, str) or not model.strip() or has_template(model):
            raise InputError("This does not name a model.", "Write `owner/name`, or a folder.", path=("model",))
        # A folder counts by its content, since its path differs from machine to machine.
        identity, local = model, folder / Path(model).expanduser()
        if local.is_dir():
            identity, model = digest_of(local), str(local.resolve())
        check = super().build({**given, "model": model}, folder)
        version = super().build({**given, "model": identity}, folder).version
        failures: list[InputError] = []

        def validate(case: Case) -> None:
            """The model loads here, outside any case's time limit. A failed download is not tried for each case."""
            if check.validate:
                check.validate(case)
            try:
                if not failures:
                    _scorer(self._kind, model)
            except InputError as error:
                failures.append(error)
            if failures:
                raise failures[0]

        # The engine keeps slow checks from running while cases are being timed.
        return structs.replace(check, version=content_hash([version, identity]), validate=validate, runs_user_code=True)


def model_check(kind: Kind) -> Callable[[Callable[..., Rule]], Builtin]:
    return lambda make_rule: ModelCheck(make_rule, kind)
