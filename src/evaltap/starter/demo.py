"""A "better" prompt meets the gate: the real engine, on replies recorded from a real model."""

import os
import shlex
import shutil
from pathlib import Path
from typing import NamedTuple

from evaltap.api.reporting import joint_gate
from evaltap.api.results import Results
from evaltap.api.running import load_suites, run_loaded
from evaltap.core.errors import StoreError
from evaltap.report.blocks import Block, Cell, Heading, Line, Table, Verbatim, p_text, points, preview
from evaltap.report.case_view import why_not
from evaltap.report.run_view import decision_blocks
from evaltap.store import Store

_FILES = Path(__file__).with_name("demo_files")
_SUITES = ("instructions.yaml", "rag.yaml")
_VARIANT = "full"


class Demo(NamedTuple):
    folder: Path
    # For each suite, as written and with the new prompt.
    before: list[Results]
    after: list[Results]


def run_demo() -> Demo:
    """Its files go into the store's folder, where the user can run them live."""
    with Store() as store:
        folder = store.home / "demo"
    try:
        shutil.copytree(_FILES, folder, copy_function=shutil.copyfile, dirs_exist_ok=True)
    except OSError as error:
        raise StoreError(f"Cannot write to {folder}: {error}. Set EVALTAP_HOME.") from error
    before, after, recording = [], [], folder / "recording.jsonl"
    for suite in load_suites([folder / name for name in _SUITES]):
        before += run_loaded([suite], {"offline": True, "recording": recording})
        after += run_loaded(
            [suite], {"offline": True, "recording": recording, "variant": _VARIANT, "against": before[-1]}
        )
    return Demo(folder, before, after)


def demo_blocks(demo: Demo) -> list[Block]:
    model = demo.before[0].run.models[0]
    replayed = sum(each.summary.calls.replayed for each in (*demo.before, *demo.after))
    comparisons = [(each, each.comparison) for each in demo.after if each.comparison]
    rows: list[list[str | Cell]] = [
        [
            after.run.suite,
            f"{before.summary.passed}/{len(before)} → {after.summary.passed}/{len(after)}",
            f"{points(change.difference)} ({' to '.join(map(points, change.interval))})",
            p_text(change.p_value),
            str(len(change.fixed)),
            str(len(change.broke)),
        ]
        for before, (after, change) in zip(demo.before, comparisons, strict=True)
    ]
    blocks: list[Block] = [
        Line(f"No model is running: these are {replayed} replies recorded from {model.name} on Ollama.", "dim"),
        Heading("Someone improves the system prompt"),
        Verbatim(
            "\n".join(line for line in comparisons[0][1].prompt_diff.split("\n") if line[0] in "+-"), is_diff=True
        ),
        Heading("Two suites, before and after"),
        Table(["Suite", "Passed", "Points (95% interval)", "p", "Fixed", "Broke"], rows, (1, 2, 3, 4, 5)),
    ]
    worst = min(range(len(comparisons)), key=lambda index: comparisons[index][1].difference)
    after, change = comparisons[worst]
    for case in change.broke[:1]:
        [old], [new] = demo.before[worst].executions(case), after.executions(case)
        blocks += [
            Heading(f"One that broke: {case}"),
            Verbatim(f"-{preview(old.trace.output, 200)}\n+{preview(new.trace.output, 200)}", is_diff=True),
            Line(f"  {why_not(new.result).splitlines()[0]}" if new.result else "", "dim"),
        ]
    blocks.append(Heading("The gate"))
    for each in demo.after:
        blocks += [Line(f"{each.run.suite}: {line.text}", line.tone) for line in decision_blocks(each.gate)]
    suite = shlex.quote(os.path.relpath(demo.folder / _SUITES[worst]))
    steps = [
        (f"evaltap compare {change.base} {change.new}", "the whole comparison"),
        ("evaltap init", "a suite for your own app"),
    ]
    live = [
        f"ollama pull {model.name}",
        f"evaltap run {suite}",
        f"evaltap run {suite} --variant {_VARIANT} --against latest",
    ]
    return [
        *blocks,
        Heading("Next"),
        Verbatim("\n".join(f"{command:<36}# {why}" for command, why in steps)),
        Heading("To run it live"),
        Verbatim("\n".join(live)),
    ]


def demo_document(demo: Demo) -> dict[str, object]:
    before, after = ([each.to_dict() for each in runs] for runs in (demo.before, demo.after))
    return {
        "recorded_from": demo.before[0].run.models[0].name,
        "gate": joint_gate(demo.after),
        "before": before,
        "after": after,
    }
