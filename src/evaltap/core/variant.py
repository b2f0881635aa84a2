"""Named overrides of what the app sends to its model."""

from typing import Annotated, Any

from msgspec import Meta, Struct


class Replacement(Struct, frozen=True):
    old: Annotated[str, Meta(min_length=1)]
    new: str


class ToolUse(Struct, frozen=True):
    name: str
    arguments: dict[str, Any]
    result: str


class Example(Struct, frozen=True, omit_defaults=True):
    user: str
    assistant: str
    tools: Annotated[list[ToolUse], Meta(description="The calls that come before the answer.")] = []


class AgentEdit(Struct, frozen=True, omit_defaults=True):
    """Changes to the calls of one agent of several."""

    when: Annotated[str, Meta(min_length=1, description="Words of its system prompt, or of its user's message.")]
    system: str | None = None
    append_system: str | None = None
    append_user: str | None = None
    examples: list[Example] = []
    optional: Annotated[bool, Meta(description="It is no error if a run never calls this agent.")] = False

    def as_variant(self) -> "Variant":
        return Variant(self.system, self.append_system, self.append_user, examples=self.examples)


class Variant(Struct, frozen=True, omit_defaults=True):
    system: Annotated[str | None, Meta(description="Replaces the system prompt, or adds one.")] = None
    append_system: Annotated[str | None, Meta(description="Added to the end of the system prompt.")] = None
    append_user: Annotated[str | None, Meta(description="Added to the end of the user's message.")] = None
    replace: Annotated[list[Replacement], Meta(description="Exact replacements in prompts and tool descriptions.")] = []
    examples: Annotated[list[Example], Meta(description="Sent as turns before the user's message.")] = []
    agents: Annotated[list[AgentEdit], Meta(description="The first whose `when` a request holds applies to it.")] = []
    model: Annotated[str | None, Meta(description="Another model on the same server.")] = None
    params: Annotated[dict[str, Any], Meta(description="Request parameters. null removes one.")] = {}

    def unapplied(self, applied: set[str]) -> str | None:
        """Why a run in which only these parts changed a request has not tested this variant."""
        sought = {f"replace[{at}]": ("replaces", each.old) for at, each in enumerate(self.replace)}
        sought |= {
            f"agents[{at}]": ("looks for", each.when) for at, each in enumerate(self.agents) if not each.optional
        }
        for part, (verb, text) in sought.items():
            if part not in applied:
                return (
                    f'The variant {verb} "{text[:80]}", which no request holds. '
                    "`evaltap prompts RUN` shows the prompts as they were sent."
                )
        return None if applied else "The variant changed no request. Make it differ from what the app already sends."
