"""Blocks on a terminal."""

from collections.abc import Iterable
from typing import TextIO

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from evaltap.report.blocks import Block, Cell, Heading, Line, Table, visible

_STYLES = {"plain": "", "good": "green", "bad": "red", "warn": "yellow", "dim": "dim"}
_DIFF_STYLES = {"+": "green", "-": "red", "@": "dim"}
_FILE_WIDTH = 120
_INDENT = 2
# Between columns, where there is room and where there is not.
_GAP, _TIGHT_GAP = 3, 2


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError  # rich would exit with 1, which means "the gate failed".


def print_blocks(blocks: Iterable[Block], out: TextIO) -> None:
    console = _Console(
        file=out,
        width=None if out.isatty() else _FILE_WIDTH,
        highlight=False,
        markup=False,
        emoji=False,
        force_jupyter=False,
    )
    before: Block | None = None
    for block in blocks:
        if (
            before
            and not isinstance(before, Heading)
            and (Table in (type(before), type(block)) or type(block) is Heading)
        ):
            console.print()
        if isinstance(block, Heading):
            _print(console, Text(visible(block.text), "bold"))
        elif isinstance(block, Line):
            _print(console, Text(visible(block.text), _STYLES[block.tone]))
        elif isinstance(block, Table):
            _print_table(console, block)
        else:
            for line in visible(block.text).split("\n"):
                _print(console, Text(line, _DIFF_STYLES.get(line[:1], "") if block.is_diff else ""), _INDENT)
        before = block


def _print(console: Console, text: Text, indent: int = 0) -> None:
    """A terminal's lines break between words. A file's stay whole, to be searched."""
    wraps = console.file.isatty()
    for line in text.wrap(console, max(console.width - indent, 20)) if wraps else text.split(allow_blank=True):
        if wraps:
            line.rstrip()
        console.print(Text.assemble(" " * indent, line), soft_wrap=True)


def _print_table(console: Console, table: Table) -> None:
    """No cell is folded. A column that does not fit gets a line of its own: above its row if first, else below."""
    headers = [Text(visible(header)) for header in table.headers]
    rows = [list(map(_text, row)) for row in table.rows]
    columns = list(zip(headers, *rows, strict=True))
    widths = {index: max(cell_len(cell.plain) for cell in column) for index, column in enumerate(columns)}
    widths = {index: width for index, width in widths.items() if not any("\n" in cell.plain for cell in columns[index])}

    def total(gap: int) -> int:
        return _INDENT * (0 not in widths) + sum(widths.values()) + gap * (len(widths) - 1)

    while total(_TIGHT_GAP) > console.width and widths:
        del widths[max(widths, key=lambda index: (index not in table.right, widths[index]))]
    gap = _GAP if total(_GAP) <= console.width else _TIGHT_GAP

    def print_row(row: list[Text]) -> None:
        if 0 not in widths:
            _print(console, row[0])
        cells = [row[index].copy() for index in widths]
        for cell, (index, width) in zip(cells, widths.items(), strict=True):
            cell.align("right" if index in table.right else "left", width)
        line = Text(" " * gap).join(cells)
        line.rstrip()
        if line:
            _print(console, line, _INDENT * (0 not in widths))

    print_row(headers)
    console.print("─" * min(total(gap), console.width))
    for row in rows:
        print_row(row)
        for index in range(1, len(row)):
            if index not in widths and row[index]:
                _print(console, Text.assemble((f"{headers[index].plain}: ", "dim"), row[index]), 2 * _INDENT)


def _text(cell: str | Cell) -> Text:
    text, tone = (cell.text, cell.tone) if isinstance(cell, Cell) else (cell, "plain")
    return Text(visible(text).expandtabs(4), _STYLES[tone])
