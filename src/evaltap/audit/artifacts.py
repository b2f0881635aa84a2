"""What a bundle holds of a run and its suite, and how keys are kept out of it."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec
from msgspec import structs

from evaltap.audit.survey import Survey
from evaltap.calibrate.outputs import output_id
from evaltap.core.jsondata import leaves, to_json
from evaltap.core.secrets import Secrets
from evaltap.datasets import load_yaml, read_text
from evaltap.text.personal import personal_data

_PRIVATE_KEY = re.compile(rb"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----(?:[A-Za-z\d+/=\s]|\\n)*+")
_ASSIGNED = re.compile(r"""(?<![\w-])([\w-]{1,60}+)["']?[ \t]*+[:=][ \t]*+["']([^"'\n]{8,500})["']""")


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


def without_keys(pieces: Iterable[bytes], secrets: Secrets) -> Iterator[bytes]:
    """Masks the keys that are known, and whatever has the form of a vendor's key."""
    for piece in pieces:
        piece = _PRIVATE_KEY.sub(b"[redacted:key]", secrets.mask(piece))
        for key in set(personal_data(piece.decode(errors="replace"), "api_key")):
            piece = piece if key.startswith("[redacted:") else piece.replace(key.encode(), b"[redacted:key]")
        yield piece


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
    for name, value in _settings({key: written.get(key) for key in ("target", "model", "checks", "monitor")}):
        with suppress(ValueError):  # Not a URL.
            secrets.add_request(value if "://" in value else "", {} if "${" in value else {name: value})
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
        for variable, value in _ASSIGNED.findall(text) if name.endswith(".py") else ():
            secrets.add_environment({variable: value})
        yield name, text


def _settings(data: Any, name: str = "", is_secret: bool = False) -> Iterator[tuple[str, str]]:
    """Each text with the key that it is under. A header may be named anything, so all but plain ones count as keys."""
    if isinstance(data, dict):
        for key, value in data.items():
            yield from _settings(
                value, str(key), name == "headers" and not str(key).lower().startswith(("content", "accept"))
            )
    elif isinstance(data, list):
        for before, item in zip([name, *data], data, strict=False):
            yield from _settings(item, before if isinstance(before, str) and before.startswith("-") else name)
    elif isinstance(data, str):
        option, equals, value = data.partition("=")
        yield (
            ("key", data)
            if is_secret
            else (option, value)
            if equals and re.fullmatch(r"[\w-]+", option)
            else (name, data)
        )
