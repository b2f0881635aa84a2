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
