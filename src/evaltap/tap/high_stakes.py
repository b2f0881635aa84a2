"""Which high-stakes tools a reply asks for."""

import re

from evaltap.core.trace import Reply

# Agents that parse tool calls out of text: `Action: refund`, `"name": "refund"`, DSPy's `next_tool_name`.
_WRITTEN_CALL = re.compile(
    r"(?i:name|action|tool|function)[\"'*\s#]{0,6}(?:[:=>]|\]\])[\"'`*\s]{0,9}+([\w.-]++)[ \t]*+(?:[\"'`*(\[<>{\r\n]|$)"
)


def high_stakes_in(reply: Reply, tools: frozenset[str]) -> list[str]:
    asked = {call.name for call in reply.tool_calls}.union(_WRITTEN_CALL.findall(reply.text))
    return sorted(asked & tools)
