"""The names by which a suite asks for its cases' inputs."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from evaltap.core.errors import InputError
from evaltap.core.jsondata import leaves
from evaltap.datasets import read_text
from evaltap.targets.conversation import ConversationSpec
from evaltap.targets.spec import TargetSpec
from evaltap.text.templates import Template, is_template
from evaltap.usercode.input_names import names_in_file


def input_names(target: TargetSpec, checks: list[Any], conversation: ConversationSpec | None, folder: Path) -> set[str]:
    """A mistake in a template or a file is reported by what uses it."""
    names = names_in_file(target.python, folder) if target.python else set()
    if conversation:
        names |= {conversation.turns, conversation.goal}
    for text in leaves([checks, *_templates(target, folder)]):
        if isinstance(text, str) and is_template(text):
            with suppress(InputError):
                names |= Template(text).variables
    return names


def _templates(target: TargetSpec, folder: Path) -> Iterator[Any]:
    if target.http:
        yield from (target.http.url, target.http.body)
    if prompt := target.prompt:
        yield from (prompt.system, prompt.user)
        for file in filter(None, (prompt.system_file, prompt.user_file)):
            with suppress(InputError):
                yield read_text(folder / file)
