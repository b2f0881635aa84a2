"""Which high-stakes tools a reply asks for."""

import re
from collections.abc import Collection

from evaltap.core.jsondata import json_text
from evaltap.core.trace import Reply

# Agents that parse tool calls out of text: `Action: refund`, `"name": "refund"`, DSPy's `next_tool_name`.
_WRITTEN_CALL = re.compile(
    r"(?i:name|action|tool|function)[\"'*\s#]{0,6}(?:[:=>]|\]\])[\"'`*\s]{0,9}+([\w.-]++)[ \t]*+(?:[\"'`*(\[<>{\r\n]|$)"
)
_LIKE_A_TYPO = 0.8


class HighStakes:
    def __init__(self, names: Collection[str]) -> None:
        self.names = frozenset(names)
        # No request has mentioned these yet, so they may be misspelt.
        self.unseen = set(names)

    def notice(self, request: object) -> None:
        if self.unseen:
            self.unseen = self.unseen - set(re.findall(r"[\w-]+(?:\.[\w-]+)*", json_text(request).replace("\\n", " ")))

    def asked_in(self, reply: Reply) -> list[str]:
        """A tool that is spelt much like an unseen name is stopped too: a typo must not let it run."""
        from difflib import get_close_matches

        asked = {call.name for call in reply.tool_calls}.union(_WRITTEN_CALL.findall(reply.text))
        doubtful = [name.lower() for name in self.unseen]
        return sorted(n for n in asked if n in self.names or get_close_matches(n.lower(), doubtful, 1, _LIKE_A_TYPO))
