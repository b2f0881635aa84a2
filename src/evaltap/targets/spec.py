"""A target as a suite file writes it."""

from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from evaltap.core.errors import InputError
from evaltap.core.run import TargetIdentity
from evaltap.models import ModelSpec
from evaltap.targets.command import CommandTarget
from evaltap.targets.conversation import ConversationSpec, ConversationTarget
from evaltap.targets.http import HttpSpec, HttpTarget
from evaltap.targets.prompt import PromptSpec, PromptTarget
from evaltap.targets.python import PythonTarget
from evaltap.targets.recorded import RecordedTarget
from evaltap.targets.target import Target
from evaltap.usercode import load_object, source_hash

_KINDS = ("python", "command", "http", "recorded", "prompt")


class TargetSpec(Struct, frozen=True):
    python: Annotated[str | None, Meta(description="file.py:function, or a runnable or DSPy module.")] = None
    command: Annotated[list[str] | str | None, Meta(description="Reads the inputs as JSON, writes the answer.")] = None
    http: HttpSpec | None = None
    recorded: Annotated[str | list[str] | None, Meta(description="The column of the cases with the output.")] = None
    prompt: PromptSpec | None = None
    model: ModelSpec | None = None

    @property
    def kind(self) -> str:
        kinds = [kind for kind in _KINDS if getattr(self, kind) is not None]
        if len(kinds) != 1:
            problem = f"The target is both `{kinds[0]}` and `{kinds[1]}`." if kinds else "The target has no kind."
            raise InputError(problem, f"Give exactly one of: {', '.join(_KINDS)}.")
        if self.prompt and not self.model:
            raise InputError("A prompt needs a model.", "Add `model: {name: ollama/NAME}` beside `prompt`.")
        if self.model and not self.prompt:
            fix = "An app keeps its own model. To try another, make a variant."
            raise InputError("`model` goes only with `prompt`.", fix, path=("model",))
        return kinds[0]

    @property
    def recorded_columns(self) -> list[str]:
        return [self.recorded] if isinstance(self.recorded, str) else self.recorded or []


def load_target(spec: TargetSpec, folder: Path, conversation: ConversationSpec | None = None) -> Target:
    """This imports a Python app. Problems have paths relative to the spec."""
    if spec.prompt and spec.model:
        target: Target = PromptTarget(spec.prompt, spec.model, folder, converses=conversation is not None)
    else:
        try:
            target = _load_app(spec, folder)
        except InputError as error:
            raise error.under(spec.kind) from error.__cause__
    return ConversationTarget(target, conversation) if conversation else target


def _load_app(spec: TargetSpec, folder: Path) -> Target:
    if spec.python is not None:
        app = load_object(spec.python, folder)
        return PythonTarget(app, TargetIdentity("python", spec.python, source_hash(spec.python, folder)))
    if spec.command is not None:
        return CommandTarget(spec.command, folder)
    return HttpTarget(spec.http) if spec.http else RecordedTarget(spec.recorded_columns)
