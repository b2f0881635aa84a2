"""A prompt and a model, with no app around them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct, structs

from evaltap.core.case import Case, for_each_case
from evaltap.core.errors import InputError
from evaltap.core.jsondata import content_hash, json_text
from evaltap.core.options import Problems
from evaltap.core.run import TargetIdentity
from evaltap.core.urls import public_url, split_url
from evaltap.core.variant import Variant
from evaltap.datasets import read_text
from evaltap.models import HOSTED_CONCURRENCY, ModelClient, ModelSpec
from evaltap.models.spec import resolve
from evaltap.tap import Scope, Tap
from evaltap.tap.http import Http
from evaltap.targets.target import Target
from evaltap.text.templates import Template
from evaltap.wire import CHAT_FORMATS, Message


class PromptSpec(Struct, frozen=True, omit_defaults=True):
    system: Annotated[str | None, Meta(description="A template that may use the case's inputs.")] = None
    user: Annotated[str | None, Meta(description="A template that may use the case's inputs.")] = None
    system_file: str | None = None
    user_file: str | None = None


class PromptTarget(Target):
    def __init__(self, prompt: PromptSpec, model: ModelSpec, folder: Path, *, converses: bool = False) -> None:
        problems = Problems()
        sources = problems.attempt(lambda: _sources(prompt, folder), "prompt") or {}
        templates = {role: problems.attempt(lambda: Template(sources[role]), "prompt", role) for role in sources}  # noqa: B023
        endpoint = problems.attempt(lambda: resolve(model), "model")
        problems.raise_any()
        assert endpoint is not None
        self._templates = {role: template for role, template in templates.items() if template}
        self._model = model
        self._converses = converses
        self._cases: Sequence[Case] = ()
        self.prompts = list(sources.values())
        self.concurrency = 1 if endpoint.is_local else HOSTED_CONCURRENCY
        version = content_hash((sources, model.name, public_url(endpoint.url), endpoint.params))
        self.identity = TargetIdentity("prompt", model.name, version)

    def prepare(self, cases: Sequence[Case]) -> None:
        self._cases = cases
        for_each_case(cases, self._messages)

    async def open(self, tap: Tap, http: Http) -> None:
        model, variant = self._model, tap.variant
        provider = ((variant and variant.model) or "").partition("/")[0]
        # Another vendor's model is at that vendor's address, not at the suite's `url`.
        if variant and variant.model and provider in CHAT_FORMATS and not model.name.startswith(provider):
            if not (model.url and model.name.startswith("openai/")):  # A gateway's names begin with a vendor too.
                model = structs.replace(model, name=variant.model, url=None, key_env=None, price=None)
                tap.applied.add("model")
        elif variant and variant.model and variant.model not in (model.name, model.name.partition("/")[2]):
            model = structs.replace(model, price=None)
        self._client = ModelClient(model, tap, http)
        if self.concurrency == 1:
            self.concurrency = self._client.servers
        if variant:
            self._try_variant(tap, variant)

    def _try_variant(self, tap: Tap, variant: Variant) -> None:
        """Our requests are known in advance, so a variant that does nothing need not cost a run."""
        endpoint, applied = self._client.endpoint, set(tap.applied)
        for case in self._cases:
            request = self._client.request(self._messages(case))
            applied |= endpoint.format.rewrite(split_url(endpoint.url)[1], request, variant)[2]
            if not variant.unapplied(applied):
                return
        if not self._converses:
            raise InputError(variant.unapplied(applied) or "")

    async def call(self, case: Case, scope: Scope) -> str | None:
        reply = await self._client.ask(scope, self._messages(case))
        # A model that never got past its reasoning gave no answer. Empty text would pass `not_contains`.
        return None if not reply.text.strip() and (reply.reasoning or reply.cut_short) else reply.text

    def call_order(self, case: Case) -> str:
        return json_text([message.text for message in self._messages(case)])[:4000]

    def _messages(self, case: Case) -> list[Message]:
        messages = [Message("user", self._templates["user"].render(case.inputs))]
        if self._converses:
            messages[:0] = [Message(turn["role"], turn["content"]) for turn in case.inputs["messages"][:-1]]
        if system := self._templates.get("system"):
            messages.insert(0, Message("system", system.render(case.inputs)))
        return messages


def _sources(prompt: PromptSpec, folder: Path) -> dict[str, str]:
    sources = {}
    for role, text, file in (("system", prompt.system, prompt.system_file), ("user", prompt.user, prompt.user_file)):
        if text is not None and file is not None:
            raise InputError(f"`{role}` and `{role}_file` are both given.", "Keep one.", path=(f"{role}_file",))
        if source := read_text(folder / file) if file else text:
            sources[role] = source
    if "user" not in sources:
        raise InputError("The prompt has no `user` message.", 'Add one, such as `user: "{{ question }}"`.')
    return sources
