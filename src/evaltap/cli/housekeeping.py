"""Commands that delete from the store."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

import evaltap
from evaltap.cli.output import Json, RunName, print_blocks, print_json

if TYPE_CHECKING:
    from evaltap.report.blocks import Block
    from evaltap.tidy.removal import Removal

Replies = Annotated[bool, Parameter(help="Delete only the replies that were recorded for replay. The runs stay.")]
DryRun = Annotated[bool, Parameter(help="Say what would go, and delete nothing.")]


def delete(
    *runs: RunName, replies: Replies = False, force: bool = False, dry_run: DryRun = False, json: Json = False
) -> None:
    """Delete runs for good, or optimisations by their ids.

    Parameters
    ----------
    force
        Even a baseline, a run with labelled outputs, one run of an ablation, or an optimisation that is still of use.
    """
    removal = evaltap.delete_runs(*runs, replies=replies, force=force, dry_run=dry_run)
    print_json(removal) if json else print_blocks(_blocks(removal))


def prune(
    *,
    older_than: str | None = None,
    keep: int | None = None,
    suite: str | None = None,
    replies: Replies = False,
    dry_run: DryRun = False,
    json: Json = False,
) -> None:
    """Delete old runs, recorded replies and finished optimisations.

    Parameters
    ----------
    older_than
        An age in hours, days or weeks, such as 12h, 30d or 8w.
    keep
        Keep this many complete runs of each suite, the newest, whatever their age.
    suite
        Prune only the suite of this name.
    """
    removal = evaltap.prune_store(older_than=older_than, keep=keep, suite=suite, replies=replies, dry_run=dry_run)
    print_json(removal) if json else print_blocks(_blocks(removal))


def _blocks(removal: "Removal") -> "Iterator[Block]":
    from evaltap.core.words import counted
    from evaltap.report.blocks import Line, Table

    for noun, gone in (("Run", removal.runs), ("Optimisation", removal.optimizations)):
        if gone:
            yield Table([noun, "Suite"], [list(each) for each in gone.items()])
    for name, reason in removal.kept.items():
        yield Line(f"{name} stays: {reason}.", "warn")
    kinds = {"run": removal.runs, "optimisation": removal.optimizations, "ablation": removal.ablations}
    amounts = [counted(len(gone), noun) for noun, gone in kinds.items() if gone]
    if removal.replies:
        amounts.append(f"{removal.replies:,} recorded {'reply' if removal.replies == 1 else 'replies'}")
    what = ", ".join(amounts) or "nothing"
    if removal.dry_run:
        yield Line(f"This would delete {what}.")
    else:
        yield Line(f"Deleted {what}. {removal.freed_bytes / 1e6:,.1f} MB came free.")
