"""Several turns with any target: scripted, or with a model that plays the user."""

from collections.abc import Callable, Generator, Sequence
from functools import partial
from typing import Annotated, Any

from msgspec import Meta, Struct, structs

from evaltap.core.answer import answer_of, without_reasoning
from evaltap.core.case import Case, for_each_case
from evaltap.core.errors import AppError, InputError, Unanswered
from evaltap.core.jsondata import as_data, content_hash
from evaltap.core.run import TargetIdentity
from evaltap.core.trace import Turn
from evaltap.datasets import parse_yaml
from evaltap.models import ModelClient, ModelSpec
from evaltap.tap import Scope, Tap
from evaltap.tap.http import Http
from evaltap.targets.target import Produced, Steps, Target
from evaltap.text.templates import as_text
from evaltap.wire import Message

_DONE = "[DONE]"
_USER_PROMPT = (
    "You are a customer chatting with an assistant. Write only your own next message, briefly, in the language of "
    f"your goal. Never act as the assistant. Once your goal is met, or cannot be, write only {_DONE}.\n\nYour goal: "
)
_OPENING = "Hello! How can I help you?"


class ConversationSpec(Struct, frozen=True):
    turns: Annotated[str, Meta(description="The input that lists the user's messages.")] = "turns"
    goal: Annotated[str, Meta(description="The input that tells a simulated user what to want.")] = "goal"
    user: Annotated[ModelSpec | None, Meta(description="The model that plays the user.")] = None
    max_turns: Annotated[int, Meta(ge=1, le=200, description="For a simulated user.")] = 6


def conversing(app: TargetIdentity, spec: ConversationSpec) -> TargetIdentity:
    return structs.replace(app, version=content_hash((app.version, spec)))


class ConversationTarget(Target):
    """On each turn the app gets `message`, `messages` (the history up to it) and `conversation_id`."""

    def __init__(self, app: Target, spec: ConversationSpec) -> None:
        self._app = app
        self._spec = spec
        self._user: ModelClient | None = None
        self._run_id = ""
        self.blocking, self.opens_on_loop, self.prompts = app.blocking, app.opens_on_loop, app.prompts
        self.concurrency, self.computes = app.concurrency, app.computes
        self.identity = conversing(app.identity, spec)

    def prepare(self, cases: Sequence[Case]) -> None:
        for_each_case(cases, self._script)
        self._app.prepare([self._turn(case, [{"role": "user", "content": ""}], 0) for case in cases])

    async def open(self, tap: Tap, http: Http) -> None:
        self._run_id = tap.replay.run_id
        if self._spec.user:
            self._user = ModelClient(self._spec.user, tap, http, role="user")
            if self._user.endpoint.is_local:
                self.concurrency = 1
        await self._app.open(tap, http)

    async def close(self) -> None:
        await self._app.close()

    def call(self, case: Case, scope: Scope) -> Steps:
        turns: list[Turn] = []
        return Steps(self._converse(case, scope, turns), turns)

    def _script(self, case: Case) -> list[str]:
        turns, goal = case.inputs.get(self._spec.turns) or [], case.inputs.get(self._spec.goal)
        if isinstance(turns, str):  # A table's cell: a list, or a message a line.
            turns = parse_yaml(turns) if turns.startswith('["') else list(filter(str.strip, turns.splitlines()))
        if not isinstance(turns, list) or any(isinstance(turn, dict | list) for turn in turns):
            raise InputError(f"`{self._spec.turns}` must be a list of texts.", "Give the user's messages in order.")
        if not all(as_text(turn).strip() for turn in turns):
            raise InputError(f"One of the `{self._spec.turns}` is empty.", "Write the message, or remove it.")
        if not turns and not goal:
            raise InputError(f"The case has neither `{self._spec.turns}` nor `{self._spec.goal}`.", "Give it one.")
        if goal and not self._spec.user:
            raise InputError("A goal needs a model to play the user.", "Name one as `user` under `conversation`.")
        return [as_text(turn) for turn in turns]

    def _converse(self, case: Case, scope: Scope, turns: list[Turn]) -> Generator[Callable[[], Any], Any, Produced]:
        script, goal = self._script(case), case.inputs.get(self._spec.goal)
        history: list[dict[str, str]] = []
        files: dict[str, str | None] = {}
        last = Produced(None, error="The simulated user ended the conversation before it began.")
        for number in range(max(len(script), self._spec.max_turns if goal else 0)):
            said = script[number] if number < len(script) else (yield partial(self._simulate, goal, history, scope))
            if not said:
                break
            history.append({"role": "user", "content": said})
            output = yield partial(self._app.call, self._turn(case, history, scope.repeat), scope)
            last = output if isinstance(output, Produced) else Produced(output)
            turns.append(Turn(said, as_data(last.output)))
            files |= last.files
            if last.error:
                break
            history.append({"role": "assistant", "content": _spoken(turns[-1].output)})
        else:
            if goal:
                scope.flag("conversation reached max_turns")
        return structs.replace(last, files=files)

    def _turn(self, case: Case, history: list[dict[str, str]], repeat: int) -> Case:
        """The case as the app sees it: it must not know what the user will say, or wants."""
        hidden = (self._spec.turns, self._spec.goal)
        inputs = {name: value for name, value in case.inputs.items() if name not in hidden} | {
            "message": history[-1]["content"],
            "messages": list(history),
            "conversation_id": f"{self._run_id}-{case.id}-{repeat}",
        }
        original = case.original and ({k: v for k, v in case.original[0].items() if k not in hidden}, None)
        return structs.replace(case, inputs=inputs, original=original and (inputs | original[0], None))

    async def _simulate(self, goal: Any, history: list[dict[str, str]], scope: Scope) -> str:
        assert self._user is not None
        # To the model that plays the user, the app is the other party.
        messages = [Message("system", _USER_PROMPT + as_text(goal)), Message("user", _OPENING)]
        messages += [Message("assistant" if turn["role"] == "user" else "user", turn["content"]) for turn in history]
        started = scope.clock.elapsed
        reply = await self._user.ask(scope, messages)
        scope.clock.credit(scope.clock.elapsed - started)
        try:
            said = without_reasoning(reply.text).strip()
        except Unanswered as error:
            raise AppError(f"The simulated user said nothing: {error}.") from None
        if not said:
            raise AppError("The simulated user said nothing.")
        return "" if _DONE in said else said


def _spoken(output: Any) -> str:
    try:
        return as_text(answer_of(output))
    except Unanswered:
        return ""
