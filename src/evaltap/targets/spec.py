"""A target as a suite file writes it."""

from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from evaltap.core.errors import InputError
from evaltap.core.run import TargetIdentity
from evaltap.models import ModelSpec
from evaltap.targets.conversation import ConversationSpec, ConversationTarget
from evaltap.targets.http_request import HttpSpec
from evaltap.targets.prompt import PromptSpec, PromptTarget
from evaltap.targets.python import PythonTarget
from evaltap.targets.recorded import RecordedTarget
from evaltap.targets.target import Target
from evaltap.usercode import load_object, source_hash

_KINDS = ("python", "command", "http", "recorded", "prompt")


class SandboxSpec(Struct, frozen=True, forbid_unknown_fields=True):
    seed: Annotated[str | None, Meta(description="A folder that each case gets a copy of.")] = None


class TargetSpec(Struct, frozen=True):
    python: Annotated[str | None, Meta(description="file.py:function, or a runnable or DSPy module.")] = None
    command: Annotated[list[str] | str | None, Meta(description="Reads the inputs as JSON, writes the answer.")] = None
    http: HttpSpec | None = None
    recorded: Annotated[str | list[str] | None, Meta(description="The column of the cases with the output.")] = None
    prompt: PromptSpec | None = None
    model: ModelSpec | None = None
    keep_alive: Annotated[bool, Meta(description="The command answers one line for each case, and stays.")] = False
    sandbox: Annotated[bool | SandboxSpec, Meta(description="A scratch folder, and no network but the tap.")] = False
    upstreams: Annotated[dict[str, str], Meta(description="Model servers, by the variable that the app reads.")] = {}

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
        self._check_options()
        return kinds[0]

    def _check_options(self) -> None:
        for option in ("keep_alive", "sandbox"):
            if getattr(self, option) and self.command is None:
                fix = "Remove it, or run the app as a command."
                raise InputError(f"`{option}` goes only with `command`.", fix, path=(option,))
        if self.keep_alive and self.sandbox:
            message = "A sandbox is new for each case, so its command cannot be kept alive."
            raise InputError(message, "Keep one of the two.", path=("keep_alive",))
        if self.upstreams and self.command is None and not (self.http and self.http.tap_port):
            message = "`upstreams` goes only with `command`, or with `http` and its `tap_port`."
            raise InputError(message, "Remove it.", path=("upstreams",))

    @property
    def recorded_columns(self) -> list[str]:
        return [self.recorded] if isinstance(self.recorded, str) else self.recorded or []


def load_target(spec: TargetSpec, folder: Path, conversation: ConversationSpec | None = None) -> Target:
    """This imports a Python app. Problems have paths relative to the spec."""
    if spec.prompt and spec.model:
        target: Target = PromptTarget(spec.prompt, spec.model, folder, converses=conversation is not None)
    elif spec.command is not None:
        target = _load_command(spec, spec.command, folder)
    elif spec.http:
        from evaltap.targets.http import HttpTarget

        target = HttpTarget(spec.http, spec.upstreams)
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
    return RecordedTarget(spec.recorded_columns)


def _load_command(spec: TargetSpec, command: list[str] | str, folder: Path) -> Target:
    from evaltap.targets.command import CommandTarget

    seed = folder / spec.sandbox.seed if isinstance(spec.sandbox, SandboxSpec) and spec.sandbox.seed else None
    sandboxed = spec.sandbox is not False
    return CommandTarget(command, folder, spec.upstreams, keep_alive=spec.keep_alive, sandboxed=sandboxed, seed=seed)
