"""A DSPy program as it was seen to run. Its candidates keep to what its saved state holds: instructions and demos."""

import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct

from evaltap.core.case import Case
from evaltap.core.jsondata import as_data
from evaltap.core.variant import Example
from evaltap.optimize.candidates import Candidate, Shot
from evaltap.optimize.prompts import Editable, mark_of
from evaltap.optimize.splits import labeller
from evaltap.optimize.trials import Seen
from evaltap.tap import current_scope
from evaltap.tap.hook.patches import Method, Patches


class Predictor(Struct):
    """With one of the adapters that put it into words. DSPy tries a second if a reply does not parse."""

    name: str
    signature: Any
    adapter: Any
    system: str
    when: str = ""

    def example(self, demo: dict[str, Any]) -> Example:
        prompt = self.adapter.format(self.signature, [demo], {})
        # Older versions give a list of messages that starts with the system prompt.
        texts = (
            [turn["content"] for turn in prompt[1:]]
            if isinstance(prompt, list)
            else [turn.text for turn in prompt.messages]
        )
        return Example(*texts[:2])


class Program:
    def __init__(self) -> None:
        self._dspy = sys.modules["dspy"]
        self._roots: list[Any] = []
        self._predictors: dict[tuple[str, type], Predictor] = {}
        # By case, then by predictor in the order of their last calls: inputs and outputs.
        self._fields: dict[str, dict[str, dict[str, Any]]] = {}

    @classmethod
    def watch(cls, run: Callable[[], object]) -> "Program | None":
        """None unless `run` calls one DSPy program, whose predictors can be told apart on the wire."""
        if "dspy" not in sys.modules:
            return None
        program, patches = cls(), Patches()
        for adapter in _with_subclasses(program._dspy.Adapter):
            patches.wrap(adapter, "format", program._noting_inputs)
        patches.wrap(program._dspy.Predict, "forward", program._noting_outputs)
        patches.wrap(program._dspy.Predict, "aforward", program._noting_awaited_outputs)
        try:
            run()
        finally:
            patches.undo()
        kinds = {(type(root), *(each.signature.signature for each in root.predictors())) for root in program._roots}
        return program if len(kinds) == 1 and program._mark() else None

    @property
    def agents(self) -> list[str]:
        return [predictor.when for predictor in self._predictors.values()]

    @property
    def prompts(self) -> list[Editable]:
        """The last is that of the predictor that gives the answer."""
        signatures = {name: predictor.signature for name, predictor in self._roots[0].named_predictors()}
        order = dict.fromkeys(name for fields in self._fields.values() for name in reversed(fields))
        return [Editable("system", name, signatures[name].instructions) for name in reversed(order)]

    def shots(self, train: Sequence[Case], seen: Sequence[Seen]) -> list[Shot]:
        passed, label, shots = {each.case.id for each in seen if each.result.outcome == "passed"}, labeller(train), []
        for case in train:
            demos = self._fields.get(case.id, {}) if case.id in passed else self._labelled(case)
            demos = {name: self._like_own(name, demo) for name, demo in demos.items()}
            shown = {
                each.when: each.example(demos[each.name]) for each in self._predictors.values() if each.name in demos
            }
            shots += [Shot(case.id, label(case), shown, demos)] if shown else []
        return shots

    def state(self, winner: Candidate) -> str:
        """As `program.save` writes it."""
        program = self._roots[0].deepcopy()
        for name, predictor in program.named_predictors():
            predictor.demos = [*(shot.demos[name] for shot in winner.shots if name in shot.demos), *predictor.demos]
            for new in (new for prompt, new in winner.rewrites if prompt.owner == name):
                predictor.signature = predictor.signature.with_instructions(new)
        with tempfile.TemporaryDirectory() as folder:
            program.save(path := Path(folder, "state.json"))
            return path.read_text(encoding="utf-8")

    def _like_own(self, name: str, demo: dict[str, Any]) -> dict[str, Any]:
        """DSPy sends demos that lack a field first. Ours go before the program's, so they must lack it too."""
        predictor = dict(self._roots[0].named_predictors())[name]
        signature = predictor.signature
        for own in predictor.demos:
            is_sent = all(
                any(field in own for field in side) for side in (signature.input_fields, signature.output_fields)
            )
            if is_sent and (lacking := [field for field in signature.fields if own.get(field) is None]):
                return {field: value for field, value in demo.items() if field != lacking[0]}
        return demo

    def _labelled(self, case: Case) -> dict[str, dict[str, Any]]:
        """The answering predictor's demo, with `expected` for its outputs."""
        name = self.prompts[-1].owner
        signature = dict(self._roots[0].named_predictors())[name].signature
        wanted = [field for field in signature.output_fields if field != "reasoning"]
        is_by_field = isinstance(case.expected, dict) and case.expected.keys() >= set(wanted)
        outputs = case.expected if is_by_field else {wanted[0]: case.expected} if len(wanted) == 1 else {}
        known = case.inputs | self._fields.get(case.id, {}).get(name, {})
        fields = {field: known.get(field) for field in signature.input_fields}
        # With no reasoning at all, DSPy would move the demo to the front and reword it.
        fields |= {field: outputs.get(field, "" if field == "reasoning" else None) for field in signature.output_fields}
        return {} if None in fields.values() else {name: fields}

    def _mark(self) -> bool:
        for first in list(self._predictors.values()):
            self._note(first.name, first.signature, self._dspy.JSONAdapter())
        predictors = sorted(self._predictors.items(), key=lambda pair: -len(pair[1].system))
        for at, (_, predictor) in enumerate(predictors):
            predictor.when = mark_of([predictor.system], [other.system for _, other in predictors[at + 1 :]]) or ""
        self._predictors = dict(predictors)
        return bool(predictors) and all(self.agents)

    def _note(self, name: str, signature: Any, adapter: Any) -> None:
        if (name, type(adapter)) not in self._predictors:
            system = adapter.format_system_message(signature)
            self._predictors[name, type(adapter)] = Predictor(name, signature, adapter, system)

    def _fields_of_this_call(self) -> tuple[str, dict[str, Any]]:
        """Raises LookupError for a call that is no case's, or of a predictor that is not saved with the program."""
        modules, scope = self._dspy.settings.caller_modules or [], current_scope.get()
        name = {id(predictor): name for name, predictor in modules[0].named_predictors()}[id(modules[-1])]
        if scope is None or not scope.case_id:
            raise LookupError
        self._roots.append(modules[0])
        fields = self._fields.setdefault(scope.case_id, {})
        fields[name] = fields.pop(name, {})
        return name, fields[name]

    def _noting_inputs(self, original: Method) -> Method:
        def format(adapter: Any, signature: Any, demos: Any, inputs: Any) -> Any:
            with suppress(LookupError):
                name, fields = self._fields_of_this_call()
                fields |= as_data({field: inputs[field] for field in signature.input_fields if field in inputs})
                self._note(name, signature, adapter)
            return original(adapter, signature, demos, inputs)

        return format

    def _noting_outputs(self, original: Method) -> Method:
        return lambda *arguments, **named: self._noted(original(*arguments, **named))

    def _noting_awaited_outputs(self, original: Method) -> Method:
        async def aforward(*arguments: Any, **named: Any) -> Any:
            return self._noted(await original(*arguments, **named))

        return aforward

    def _noted(self, prediction: Any) -> Any:
        with suppress(LookupError):
            self._fields_of_this_call()[1].update(as_data(dict(prediction.items())))
        return prediction


def _with_subclasses(base: type) -> set[type]:
    return {base}.union(*map(_with_subclasses, base.__subclasses__()))
