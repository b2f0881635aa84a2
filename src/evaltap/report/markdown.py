"""Blocks as GitHub's Markdown."""

import re
from collections.abc import Iterable

from evaltap.report.blocks import Block, Cell, Heading, Line, Table, visible

_MARKUP = re.compile(r"[\\`*\[\]<>|~&$#!]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|(?<=^\d)[.)](?= )")
# On GitHub these would notify a person, or become a link, whatever is escaped. A word joiner breaks them unseen.
_LINKED = re.compile(r"@(?=\w)|#(?=\d)|:(?=//)|(?<=www)(?=\.)")


def to_markdown(blocks: Iterable[Block]) -> str:
    parts: list[str] = []
    for block in blocks:
        if isinstance(block, Heading):
            parts.append(f"{'###' if parts else '##'} {_escaped(block.text)}")
        elif isinstance(block, Line):
            text = _escaped(block.text)
            parts.append(f"**{text}**" if block.tone in ("good", "bad", "warn") else text)
        elif isinstance(block, Table):
            rule = ["--:" if index in block.right else "---" for index in range(len(block.headers))]
            parts.append("\n".join([_row(block.headers), f"| {' | '.join(rule)} |", *map(_row, block.rows)]))
        else:
            fence = "`" * max([2, *map(len, re.findall("`+", block.text))]) + "`"
            parts.append(f"{fence}{'diff' if block.is_diff else 'text'}\n{visible(block.text)}\n{fence}")
    return "\n\n".join(parts) + "\n"


def _row(cells: Iterable[str | Cell]) -> str:
    return f"| {' | '.join(_escaped(cell.text if isinstance(cell, Cell) else cell) for cell in cells)} |"


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", _LINKED.sub("\\g<0>\u2060", " ".join(visible(text).split())))
