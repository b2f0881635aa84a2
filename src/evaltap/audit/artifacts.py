"""What a bundle holds of a run and its suite."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import msgspec
from msgspec import structs

from evaltap.audit.keys import note_file, note_settings, note_urls
from evaltap.audit.survey import Survey
from evaltap.calibrate.outputs import output_id
from evaltap.core.jsondata import leaves, to_json
from evaltap.datasets import load_yaml, read_text

_WITH_ENDPOINTS = ("target", "model", "checks", "conversation", "monitor")


def artifacts_of(survey: Survey) -> dict[str, Iterable[bytes]]:
    """By their names in the archive. Large ones are read as they are written."""
    run = survey.run
    # Nothing of this machine.
    portable = structs.replace(run, number=0, suite_file=run.suite_file and Path(run.suite_file).name)
    described = to_json(structs.asdict(portable) | {"applied": sorted(run.applied)})
    return {
        "run.json": [msgspec.json.format(described), b"\n"],
        "cases.jsonl": (to_json(case) + b"\n" for case in survey.cases),
        "labels.jsonl": _labels(survey),
        **{f"prompts/{hashed}.txt": [text.encode()] for hashed, text in run.prompts.items()},
        **{f"suite/{name}": [text.encode()] for name, text in _suite_files(survey)},
    }


def _labels(survey: Survey) -> Iterator[bytes]:
    """Those of this run's outputs, each with its case."""
    labels, stored = survey.store.labels, survey.stored
    if not (given := [label for name in sorted(survey.summary.checks) for label in labels.of(name)]):
        return
    hashes = stored.case_hashes()
    cases = {
        output_id(hashes[at], trace): survey.cases[at].id
        for at, repeat in stored.traced()
        if (trace := stored.trace(at, repeat, requests=False))
    }
    for label in (label for label in given if label.output_id in cases):
        yield to_json({"case": cases[label.output_id], **structs.asdict(label)}) + b"\n"


def _suite_files(survey: Survey) -> Iterator[tuple[str, str]]:
    """The suite file, the prompt files, and the code and schemas of its checks. Never the app, whose hash serves."""
    suite, secrets = survey.suite, survey.store.secrets
    if suite is None or suite.file is None:
        return
    written, folder = load_yaml(suite.file).data, suite.folder.resolve()
    note_settings({key: written.get(key) for key in _WITH_ENDPOINTS}, secrets)
    note_urls(to_json([case.checks for case in (*suite.cases, *survey.cases)]).decode(), secrets)
    specs = chain([written.get("checks"), written.get("evidence")], (list(case.checks) for case in suite.cases))
    references = {
        text.rpartition(".py:")[0] + ".py" if ".py:" in text else text for text in map(str, leaves(list(specs)))
    }
    code = {name for name in references if name.endswith((".py", ".json")) and len(name) < 200 and name.isprintable()}
    files = {(folder / name).resolve() for name in (*code, *survey.run.prompt_files)}
    named = {
        file.relative_to(folder).as_posix(): file for file in files if file.is_relative_to(folder) and file.is_file()
    }
    for name, file in (named | {suite.file.name: suite.file}).items():
        text = read_text(file)
        note_file(text, secrets, is_python=name.endswith(".py"))
        yield name, text
