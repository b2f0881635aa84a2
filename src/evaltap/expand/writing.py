"""Cases as JSON Lines."""

from collections.abc import Iterable
from pathlib import Path

import msgspec

from evaltap.core.case import Case
from evaltap.core.errors import InputError
from evaltap.core.jsondata import as_data, to_json

_OPTIONAL = ("expected", "checks", "tags", "group", "split", "metadata")


def case_lines(cases: Iterable[Case]) -> bytes:
    """UTF-8 JSON Lines that `read_cases` reads back as the same cases."""
    return b"".join(to_json(_row(case)) + b"\n" for case in cases)


def write_cases(cases: Iterable[Case], path: str | Path) -> None:
    path = Path(path)
    if path.suffix.lower() not in (".jsonl", ".ndjson"):
        raise InputError("Cases are written as JSON Lines.", "End the name with .jsonl.", place=str(path))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(case_lines(cases))
    except OSError as error:
        raise InputError(f"This cannot be written: {error.strerror}.", "Name another file.", place=str(path)) from None


def _row(case: Case) -> dict[str, object]:
    row: dict[str, object] = {"id": case.id, "inputs": case.inputs}
    row |= {name: value for name in _OPTIONAL if (value := getattr(case, name)) not in (None, ())}
    if case.checks:
        spelled = [
            msgspec.json.encode(check, enc_hook=lambda number: msgspec.Raw(str(number))) for check in case.checks
        ]
        # Only the check knows whether 1.10 is text or a number. JSON would decide it, and YAML leaves it open.
        if spelled != [to_json(as_data(check)) for check in case.checks]:
            row["checks"] = "".join(f"- {check.decode()}\n" for check in spelled)
    return row
