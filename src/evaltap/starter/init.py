"""The files of a first suite."""

import csv
import io
from pathlib import Path
from typing import Any

from evaltap.core.audit import Tier
from evaltap.core.errors import InputError
from evaltap.core.jsondata import json_text
from evaltap.datasets.names import LANGSMITH, RESERVED, folded_name, misspelt_reserved
from evaltap.models.spec import ModelSpec, resolve
from evaltap.starter.init_inputs import sample_inputs
from evaltap.starter.tiers import tier_cases, tier_suite
from evaltap.suite.file import suite_json_schema
from evaltap.text.templates import as_json

_SCHEMA = "suite.schema.json"
# A case with no id is known by a hash, which tells the reader of a report nothing.
_FIRST_ID = "first-case"

_SUITE = """\
# yaml-language-server: $schema={schema}
{target}

# A case on each line. `expected`, `id` and `tags` are for the checks and the report. The rest are the inputs.
cases: {cases}

# A case passes when all its checks do.
checks:
{checks}
  # - json: {{required: [title]}}
  # - max_seconds: 10
  # - python: checks.py:is_short       # def is_short(answer): return len(answer) < 200

# repeats: 3                           # shows which cases pass only sometimes
# gate: {{min_pass_rate: 0.9}}           # without it, every case must pass
# variants:                            # evaltap run --variant terse
#   terse: {{append_system: "Answer in one sentence."}}
"""

_APP = '''\
"""A stand-in for your app. It needs no model, and nothing from evaltap."""


def route(message: str) -> str:
    """The team that should answer a customer."""
    words = message.lower()
    if "charge" in words or "invoice" in words:
        return "billing"
    if "parcel" in words or "deliver" in words:
        return "shipping"
    return "other"
'''

_APP_TARGET = """\
target:
  # Name your own function here. Its parameters are filled from the columns of the same names.
  python: app.py:route"""

_PROMPT_TARGET = """\
target:
  prompt:
    system: Sort the customer's message into billing, shipping or other. Reply with that one word.
    user: "{{{{ message }}}}"
model:
  name: {model}
  temperature: 0"""

_ROUTING_CASES = """\
id,message,expected
charged-twice,I was charged twice this month.,billing
invoice,Please send me last year's invoice.,billing
late-parcel,My parcel has not arrived.,shipping
shop,Do you have a shop in Busan?,other
"""

_EQUALS = "  - equals: {ignore_case: true}        # the answer is the case's `expected`"
_CONTAINS = "  - contains                           # the answer holds the case's `expected`"


def init(folder: Path, app: str | None = None, model: str | None = None, tier: Tier | None = None) -> list[str]:
    """Write a suite for a stand-in app, for the function `app`, or for a prompt. Returns the files' names."""
    if app and model:
        raise InputError("An app keeps its own model.", "Give a function or --model, not both.")
    if tier and not app and (tier != "core" or not model):
        raise InputError(
            "A tier's cases are for an app of yours.", f"Name it: `evaltap init app.py:FUNCTION --tier {tier}`."
        )
    inputs = sample_inputs(app, folder) if app else {"message": ""}
    target = f"target:\n  python: {_yaml_text(app)}" if app else _prompt_target(model) if model else _APP_TARGET
    if tier:
        files = {"suite.yaml": tier_suite(tier, target, _SCHEMA), "cases.yaml": tier_cases(tier, inputs)}
    else:
        files = _first_files(target, inputs if app else None) | ({} if app or model else {"app.py": _APP})
    files[_SCHEMA] = as_json(suite_json_schema(), 1) + "\n"
    _write_new(folder, files)
    return list(files)


def _first_files(target: str, inputs: dict[str, Any] | None) -> dict[str, str]:
    cases, rows = _cases_file(inputs) if inputs else ("cases.csv", _ROUTING_CASES)
    suite = _SUITE.format(schema=_SCHEMA, target=target, cases=cases, checks=_CONTAINS if inputs else _EQUALS)
    return {"suite.yaml": suite, cases: rows}


def _prompt_target(model: str) -> str:
    try:
        resolve(ModelSpec(model))
    except InputError as error:
        raise error.at("--model") from None
    return _PROMPT_TARGET.format(model=_yaml_text(model))


def _yaml_text(text: str) -> str:
    is_plain = text[-1].isalnum() and all(each.isalnum() or each in "._/:-" for each in text)
    return text if is_plain else json_text(text)


def _cases_file(inputs: dict[str, Any]) -> tuple[str, str]:
    # No app gives this by chance, so the case fails until someone has written it.
    expected = "REPLACE with text that a right answer must hold"
    special = any(name in (*RESERVED, *LANGSMITH) or misspelt_reserved(name) for name in map(folded_name, inputs))
    if special or any(isinstance(value, list | dict) for value in inputs.values()):
        return "cases.jsonl", json_text({"id": _FIRST_ID, "inputs": inputs, "expected": expected}) + "\n"
    csv.writer(table := io.StringIO(), lineterminator="\n").writerows(
        [["id", *inputs, "expected"], [_FIRST_ID, *inputs.values(), expected]]
    )
    return "cases.csv", table.getvalue()


def _write_new(folder: Path, files: dict[str, str]) -> None:
    if taken := [name for name in files if (folder / name).exists() or (folder / name).is_symlink()]:
        fix = "To test a function in it, run `evaltap init app.py:FUNCTION`." if taken == ["app.py"] else ""
        message = f"This folder already has {', '.join(taken)}, so nothing was written."
        raise InputError(message, fix or "Use another folder, or move what is in the way.")
    try:
        for name, text in files.items():
            with (folder / name).open("x", encoding="utf-8") as file:
                file.write(text)
    except OSError as error:
        raise InputError(f"Cannot write here: {error.strerror}.", "Use another folder.", place=str(folder)) from None
