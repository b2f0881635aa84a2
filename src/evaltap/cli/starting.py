"""Commands for a first look."""

from pathlib import Path
from typing import Literal

from evaltap.cli.output import Json, print_document, print_json, write_text


def demo(*, json: Json = False) -> None:
    """See a prompt change meet the gate, on recorded replies. Needs no model, key or network."""
    from evaltap.starter.demo import demo_blocks, demo_document, run_demo

    done = run_demo()
    print_document(demo_document(done) if json else None, demo_blocks(done))


def init(
    app: str | None = None, /, *, model: str | None = None, tier: Literal["core", "rag", "agentic"] | None = None
) -> None:
    """Write a first suite and its cases into this folder. No file is overwritten.

    Parameters
    ----------
    app
        Your function, as file.py:function. Without it, a stand-in app is written.
    model
        Test a prompt on this model, such as ollama/qwen2.5:7b, instead of an app.
    tier
        Start from the checks and kinds of case that `evaltap audit` asks of this kind of app.
    """
    from evaltap.starter.init import init

    names = init(Path(), app, model, tier)
    first = f"Put your own cases in {names[1]}. Then:" if app or tier else "Next:"
    steps = {
        "evaltap run": "call the app, and score its answers",
        "evaltap show": "the cases that failed, and why",
        "evaltap baseline --name main": "keep that run",
        "evaltap run --against main": "after a change: did anything get worse?",
    } | ({"evaltap audit": "what the suite still lacks"} if tier else {})
    lines = "".join(f"  {command:<31}# {why}\n" for command, why in steps.items())
    write_text(f"Wrote {', '.join(names)}.\n{first}\n{lines}", None)


def schema() -> None:
    """Print the JSON Schema of the suite file, for editors."""
    from evaltap.suite.file import suite_json_schema

    print_json(suite_json_schema())
