"""Blocks on a terminal."""

from collections.abc import Iterable
from typing import TextIO

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from evaltap.report.blocks import Block, Cell, Heading, Line, Table, visible

_STYLES = {"plain": "", "good": "green", "bad": "red", "warn": "yellow", "dim": "dim"}
_DIFF_STYLES = {"+": "green", "-": "red", "@": "dim"}
_FILE_WIDTH = 120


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
            console.print(Text(visible(block.text), "bold"), soft_wrap=True)
        elif isinstance(block, Line):
            console.print(Text(visible(block.text), _STYLES[block.tone]), soft_wrap=True)
        elif isinstance(block, Table):
            console.print(_table(block))
        else:
            for line in visible(block.text).split("\n"):
                style = _DIFF_STYLES.get(line[:1], "") if block.is_diff else ""
                console.print(Text(f"  {line}", style), soft_wrap=True)
        before = block


def _table(table: Table) -> RichTable:
    drawn = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, header_style="")
    for index, header in enumerate(table.headers):
        is_number = index in table.right
        drawn.add_column(
            Text(visible(header)), justify="right" if is_number else "left", no_wrap=is_number, overflow="fold"
        )
    for row in table.rows:
        cells = (cell if isinstance(cell, Cell) else Cell(cell) for cell in row)
        drawn.add_row(*(Text(visible(cell.text), _STYLES[cell.tone]) for cell in cells))
    return drawn
