"""Commands that ask whether a check or a judge can be trusted."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

import evaltap
from evaltap.cli.output import Json, Markdown, OutFile, RunName, print_document

CheckName = Annotated[str | None, Parameter(help="The check that the labels are for, if the run has several.")]
Kind = Annotated[Literal["person", "model"] | None, Parameter(help="What gave the file's labels.")]
PassMark = Annotated[float | None, Parameter(help="For labels on a scale: the lowest that passes.")]
Column = Annotated[str | None, Parameter(help="The column that holds the labels, if it is not named label.")]


def label(
    run: RunName = "latest",
    /,
    *,
    check: CheckName = None,
    sample: int | None = None,
    out: OutFile = None,
    seed: int | None = None,
    source: Annotated[Path | None, Parameter(name="--from")] = None,
    by: str | None = None,
    kind: Kind = None,
    pass_mark: PassMark = None,
    column: Column = None,
    json: Json = False,
) -> None:
    """Write a sample of outputs to label, with --out, or import labels, with --from.

    Parameters
    ----------
    sample
        How many outputs to draw. By default 100.
    seed
        Draws another sample. With the same seed, a larger sample holds a smaller one.
    source
        Import the labels in this file.
    by
        The labeller's name. With --out, what they have labelled already is left out.
    """
    from evaltap.core.errors import InputError
    from evaltap.report.calibration_view import imported_blocks, sample_blocks

    if source and {sample, out, seed} == {None}:
        done = evaltap.import_labels(run, source, by=by, kind=kind, check=check, pass_mark=pass_mark, column=column)
        print_document(done if json else None, list(imported_blocks(done)))
    elif out and {source, kind, pass_mark, column} == {None}:
        size = 100 if sample is None else sample
        written = evaltap.sample_for_labels(run, out=out, size=size, check=check, seed=seed or 0, by=by)
        print_document(written if json else None, list(sample_blocks(written)))
    else:
        fix = "Give either `--sample 100 --out FILE` or `--from FILE --by NAME --kind person`."
        raise InputError("`label` writes a sample or imports labels, one at a time.", fix)


def calibrate(
    run: RunName | None = None,
    /,
    *,
    check: CheckName = None,
    labels: Path | None = None,
    kind: Kind = None,
    pass_mark: PassMark = None,
    column: Column = None,
    random: bool = False,
    pairwise: Path | None = None,
    markdown: Markdown = None,
    json: Json = False,
) -> None:
    """Measure a check or a judge against labels, and correct its pass rate.

    Parameters
    ----------
    labels
        Use this file's labels instead of the imported ones.
    random
        The labelled outputs were chosen at random, though not by `evaltap label`.
    pairwise
        Instead of a run, measure this file of a pairwise judge's verdicts against --labels.
    """
    from evaltap.core.errors import InputError
    from evaltap.report.calibration_view import calibration_blocks, pairwise_blocks

    if pairwise is None:
        found = evaltap.calibrate_check(
            run or "latest", check, labels=labels, kind=kind, pass_mark=pass_mark, column=column, random=random
        )
        print_document(found if json else None, list(calibration_blocks(found)), markdown)
    elif labels and {run, check, kind, pass_mark} == {None} and not random:
        pairs = evaltap.calibrate_pairwise(pairwise, labels, column=column)
        print_document(pairs if json else None, list(pairwise_blocks(pairs)), markdown)
    else:
        raise InputError("--pairwise needs --labels, and takes no run or check.", "Give just the two files.")
