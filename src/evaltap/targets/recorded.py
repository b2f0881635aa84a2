"""Outputs that came with the cases."""

from collections.abc import Sequence
from typing import Any

import msgspec

from evaltap.core.answer import transcript_in
from evaltap.core.case import Case
from evaltap.core.jsondata import content_hash
from evaltap.core.run import TargetIdentity
from evaltap.tap import Scope
from evaltap.targets.target import Target


class RecordedTarget(Target):
    is_live = False

    def __init__(self, columns: Sequence[str]) -> None:
        self.identity = TargetIdentity("recorded", ", ".join(columns), "")

    def prepare(self, cases: Sequence[Case]) -> None:
        version = content_hash(sorted(content_hash((case.id, case.recorded)) for case in cases))
        self.identity = msgspec.structs.replace(self.identity, version=version)

    def call(self, case: Case, scope: Scope) -> Any:
        output = case.recorded[scope.repeat]
        # A transcript in a table's cell.
        if isinstance(output, str) and output.startswith("[") and '"role"' in output:
            try:
                return transcript_in(msgspec.json.decode(output)) or output
            except (msgspec.DecodeError, RecursionError):
                return output
        return output
