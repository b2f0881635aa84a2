"""Named overrides of what the app sends to its model."""

from typing import Annotated, Any

from msgspec import Meta, Struct


class Replacement(Struct, frozen=True):
    old: Annotated[str, Meta(min_length=1)]
    new: str


class Example(Struct, frozen=True):
    user: str
    assistant: str


class Variant(Struct, frozen=True, omit_defaults=True):
    system: Annotated[str | None, Meta(description="Replaces the system prompt, or adds one.")] = None
    append_system: Annotated[str | None, Meta(description="Added to the end of the system prompt.")] = None
    append_user: Annotated[str | None, Meta(description="Added to the end of the user's message.")] = None
    replace: Annotated[list[Replacement], Meta(description="Exact replacements in prompts and tool descriptions.")] = []
    examples: Annotated[list[Example], Meta(description="Sent as turns before the user's message.")] = []
    model: Annotated[str | None, Meta(description="Another model on the same server.")] = None
    params: Annotated[dict[str, Any], Meta(description="Request parameters. null removes one.")] = {}

    def unapplied(self, applied: set[str]) -> str | None:
        """Why a run in which only these parts changed a request has not tested this variant."""
        for index, replacement in enumerate(self.replace):
            if f"replace[{index}]" not in applied:
                return (
                    f'The variant replaces "{replacement.old[:80]}", which no request holds. '
                    "`evaltap prompts RUN` shows the prompts as they were sent."
                )
        return None if applied else "The variant changed no request. Make it differ from what the app already sends."
