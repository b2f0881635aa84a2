"""What a run returns."""

import io
import os
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from itertools import islice
from pathlib import Path
from typing import Any, Literal, TextIO

from msgspec import Struct, to_builtins

from evaltap.compare.thresholds import decide_alone
from evaltap.core.check import Context
from evaltap.core.comparison import Comparison
from evaltap.core.errors import EvaltapError, InputError
from evaltap.core.gate import Decision
from evaltap.core.jsondata import json_text
from evaltap.core.run import Run
from evaltap.core.score import Score
from evaltap.core.summary import Interval, Summary
from evaltap.engine.reading import Execution, executions_of, summary_of
from evaltap.report.blocks import Block, Line, inert_json
from evaltap.store import Store
from evaltap.text.templates import as_json
from evaltap.usercode.arguments import ExampleView, RunView

ReportFormat = Literal["text", "markdown", "json", "junit", "html"]
ExportFormat = Literal["jsonl", "csv", "recording"]


class EvaluationResult(Struct):
    """A score, shaped like LangSmith's. One that is an error has no `score`."""

    key: str
    score: float | None
    value: str | None
    comment: str | None
    status: str

    @classmethod
    def of(cls, score: Score) -> "EvaluationResult":
        label = score.value if isinstance(score.value, str) else None
        number = None if isinstance(score.value, str) else score.value
        return cls(score.name, number, label, score.reason or None, score.status)


class Results:
    """A stored run. Its executions are read from the store as they are asked for."""

    def __init__(self, store: Store, run: Run) -> None:
        self.run = run
        self.summary: Summary = summary_of(store, run)
        self.gate: Decision = run.decision or _undecided(run, self.summary)
        self.calibration = store.labels.standings(run)
        self._home = store.home

    @property
    def id(self) -> str:
        return self.run.id

    @property
    def experiment_name(self) -> str:
        return f"{self.run.suite}-{self.run.id}"

    @property
    def pass_rate(self) -> float:
        return self.summary.pass_rate

    @property
    def interval(self) -> Interval:
        return self.summary.interval

    @property
    def comparison(self) -> Comparison | None:
        """With the baseline, for a run that had one."""
        return self.run.comparison

    @property
    def exit_code(self) -> int:
        """As the command line's: 0 only if the gate passed."""
        return self.gate.exit_code

    @property
    def summary_results(self) -> dict[str, list[EvaluationResult]]:
        return {"results": list(map(EvaluationResult.of, self.run.summary_scores))}

    def executions(self, case: str | None = None, *, requests: bool = True) -> Iterator[Execution]:
        """Each execution's case, trace, evidence and result, in case order."""
        with Store(self._home) as store:
            yield from executions_of(store, self.run, requests=requests, case_id=case)

    def rows(self, *, calls: bool = False) -> Iterator[dict[str, Any]]:
        """The rows of `evaltap export`."""
        from evaltap.report.export import export_row

        return (export_row(each, calls=calls) for each in self.executions(requests=calls))

    def export(self, out: TextIO | str | Path, format: ExportFormat = "jsonl", *, calls: bool = False) -> None:
        if format == "recording":
            save_recording(self, out=out)
        elif isinstance(out, str | Path):
            # Excel takes a CSV without the mark for the system's old encoding, and garbles Korean.
            with open_output(out, "utf-8-sig" if format == "csv" else "utf-8") as file:
                self.export(file, format, calls=calls)
        elif format == "csv":
            from evaltap.report.export import write_csv

            with Store(self._home) as store:
                names = {s.name: None for *_, result in store.executions(self.run).results() for s in result.scores}
            write_csv(self.rows(), list(names), out)
        else:
            out.writelines(f"{inert_json(json_text(row))}\n" for row in self.rows(calls=calls))

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        from evaltap.report.run_view import run_document

        return run_document(self.run, self.summary, self.gate) | {"calibration": to_builtins(self.calibration)}

    def blocks(self, cases: int = 0, *, passed: bool = False) -> Iterator[Block]:
        """The summary, and up to `cases` executions that did not pass or, with `passed`, of any kind."""
        from evaltap.report.case_view import cases_table
        from evaltap.report.run_view import decision_blocks, run_blocks

        yield from run_blocks(self.run, self.summary)
        if self.calibration:
            from evaltap.report.calibration_view import standing_blocks

            yield from standing_blocks(self.calibration)
        total = len(self) - (0 if passed else self.summary.passed)
        if cases and total:
            with Store(self._home) as store:
                table = cases_table(islice(executions_of(store, self.run, unpassed=not passed), min(cases, total)))
            yield table
            if total > cases:
                yield Line(f"These are the first {cases:,} of {total:,}.", "dim")
        if self.comparison:
            from evaltap.report.comparison_view import comparison_blocks

            yield from comparison_blocks(self.comparison)
        yield from decision_blocks(self.gate)

    def report(self, format: ReportFormat = "text", *, cases: int = 20) -> str:
        if format == "json":
            return inert_json(as_json(self.to_dict(), 2)) + "\n"
        if format == "html":
            from evaltap.report.html.pages import run_report

            with Store(self._home) as store:
                return run_report(store, self.run, self.gate, cases)
        return junit([self]) if format == "junit" else render(self.blocks(cases), format)

    def to_pandas(self) -> Any:
        """With LangSmith's column names."""
        import pandas  # type: ignore[import-untyped]

        records = []
        for row in self:
            run, example = row["run"], row["example"]
            parts = {"inputs": example.inputs, "outputs": run.outputs, "reference": example.outputs or {}}
            record = {f"{part}.{key}": value for part, values in parts.items() for key, value in values.items()}
            scores = row["evaluation_results"]["results"]
            record |= {f"feedback.{each.key}": each.value if each.score is None else each.score for each in scores}
            records.append(
                record | {"error": run.error, "execution_time": run.latency, "example_id": example.id, "id": run.id}
            )
        return pandas.DataFrame(records)

    def wait(self) -> None:
        """For LangSmith's `blocking=False`. A run has always ended by the time that it is returned."""

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for each in self.executions(requests=False):
            scores = each.result.scores if each.result else []
            yield {
                "run": RunView(Context(each.case, each.trace, each.evidence, each.repeat)),
                "example": ExampleView(each.case),
                "evaluation_results": {"results": list(map(EvaluationResult.of, scores))},
            }

    async def __aiter__(self) -> AsyncIterator[dict[str, Any]]:
        for row in self:
            yield row

    def __len__(self) -> int:
        return self.summary.cases * self.summary.repeats - self.summary.unfinished

    def __str__(self) -> str:
        return self.report(cases=0).rstrip()

    def __repr__(self) -> str:
        total = self.summary.cases * self.summary.repeats
        return f"<Results {self.experiment_name}: {self.summary.passed} of {total} passed, gate {self.gate.verdict}>"


def _undecided(run: Run, summary: Summary) -> Decision:
    """A run that ended before its gate did may have had a baseline still to meet."""
    if run.status == "complete":
        return Decision("no verdict", ["It ended before its gate was decided."])
    return decide_alone(run, summary)


def render(blocks: Iterable[Block], format: str) -> str:
    if format == "markdown":
        from evaltap.report.markdown import to_markdown

        return to_markdown(blocks)
    from evaltap.report.terminal import print_blocks

    print_blocks(blocks, text := io.StringIO())
    return text.getvalue()


def junit(results: list[Results]) -> str:
    from evaltap.report.junit import junit_xml

    return junit_xml((each.run, each.gate, each.executions(requests=False)) for each in results)


def save_recording(*runs: Results, out: TextIO | str | Path) -> None:
    """Write the model replies of these runs as a file for a suite's `recording`."""
    from evaltap.tap.recordings import recording_lines

    for each in runs:
        if not each.summary.calls.live and not each.summary.calls.replayed:
            raise InputError(f"The tap saw no model call in run {each.id}.", "There is nothing to export.")
    with Store(runs[0]._home) as store:
        for each in runs:
            if not store.replies.exist(each.run.traces_from or each.id, each.id):
                message = f"Run {each.id} has no recorded replies: none succeeded, or they were deleted."
                raise InputError(message, "Run the suite again.")
        with open_output(out) if isinstance(out, str | Path) else nullcontext(out) as file:
            file.writelines(f"{line.decode()}\n" for line in recording_lines(store, [each.run for each in runs]))


@contextmanager
def open_output(path: str | Path, encoding: str = "utf-8") -> Iterator[TextIO]:
    """The file appears whole or not at all: half an export would pass for a smaller run."""
    final = draft = Path(path)
    try:
        final.parent.mkdir(parents=True, exist_ok=True)
        if not final.is_symlink() and (final.is_file() or not final.exists()):  # Not a link, pipe or device.
            draft = final.with_name(f".evaltap-{os.urandom(4).hex()}.part")
        file = draft.open("w", encoding=encoding, newline="")
        if draft != final and final.exists():
            draft.chmod(final.stat().st_mode)
    except OSError as error:
        raise InputError(f"Cannot write here: {error.strerror}.", "Choose another file.", place=str(path)) from None
    try:
        with file:
            yield file
        if draft != final:
            draft.replace(final)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise EvaltapError(f"Cannot write {path}: {error.strerror}. Check the disk's free space.") from None
    finally:
        if draft != final:
            draft.unlink(missing_ok=True)
