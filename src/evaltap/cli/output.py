"""Standard output, kept for our results alone."""

import io
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple, NoReturn, TextIO

from cyclopts import Parameter

if TYPE_CHECKING:
    from evaltap.report.blocks import Block

Json = Annotated[bool, Parameter(name="--json", help="Print one JSON document.")]
RunName = Annotated[str, Parameter(help="An id, its first characters, a baseline's name, or latest.")]
OutFile = Annotated[Path | None, Parameter(help="Write to this file.")]
Markdown = Annotated[Path | None, Parameter(help="Also write the report to this file, as Markdown.")]
Html = Annotated[Path | None, Parameter(help="Also write the report to this file, as a web page.")]
Replay = Annotated[bool, Parameter(help="Reuse the stored reply of each identical model call.")]
Offline = Annotated[bool, Parameter(help="Use stored replies only, and call no model.")]
Recording = Annotated[Path | None, Parameter(help="Replay from this file too.")]
Repeats = Annotated[int | None, Parameter(help="How many times each case runs, instead of the suite's number.")]
Concurrency = Annotated[int | None, Parameter(help="How many cases run at once, instead of the suite's number.")]

_taken: list[TextIO] = []


class Finished(NamedTuple):
    exit_code: int
    # A case timed out or was interrupted, and its threads may never end.
    left_work_running: bool = False


def take_standard_output() -> None:
    """From here on, whatever else is printed goes to standard error, even from C code or a child process."""
    sys.stdout.flush()
    _taken.append(os.fdopen(os.dup(1), "w", encoding="utf-8", newline="", buffering=1 if os.isatty(1) else -1))
    os.dup2(2, 1)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)


def results_out() -> TextIO:
    return _taken[-1] if _taken else sys.stdout


def print_json(document: object) -> None:
    from evaltap.report.blocks import inert_json
    from evaltap.text.templates import as_json

    print(inert_json(as_json(document, 2)), file=results_out(), flush=True)


def print_blocks(blocks: "Iterable[Block]") -> None:
    from evaltap.report import terminal

    terminal.print_blocks(blocks, results_out())


def print_document(document: object, blocks: "list[Block]", markdown: Path | None = None) -> None:
    """The document as JSON if there is one, and otherwise the blocks."""
    print_blocks(blocks) if document is None else print_json(document)
    if markdown:
        from evaltap.report.markdown import to_markdown

        write_text(to_markdown(blocks), markdown)


def write_text(text: str, path: Path | None) -> None:
    from evaltap.api.results import open_output

    if path is None:
        print(text, end="", file=results_out(), flush=True)
        return
    with open_output(path) as file:
        file.write(text)


def complain(message: str) -> str:
    """Print to standard error. Returns the message as it was printed."""
    from evaltap.core.secrets import Secrets
    from evaltap.report.blocks import visible

    secrets = Secrets()
    secrets.add_environment(os.environ)
    message = visible(secrets.mask_text(message))
    print(message, file=sys.stderr)
    return message


def exit_now(exit_code: int) -> NoReturn:
    """Python would wait for the app's own threads."""
    for stream in (results_out(), sys.stdout, sys.stderr):
        if not stream.closed:
            stream.flush()
    os._exit(exit_code)
