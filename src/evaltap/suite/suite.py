"""A suite, ready to run."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from msgspec import Meta, Struct, field, structs

from evaltap.core.audit_settings import AuditSettings
from evaltap.core.case import Case, for_each_case
from evaltap.core.check import Check, Context
from evaltap.core.errors import InputError, did_you_mean
from evaltap.core.gate import Gate
from evaltap.core.jsondata import to_json
from evaltap.core.limits import MAX_CONCURRENCY, MAX_REPEATS
from evaltap.core.monitor_settings import MonitorSettings
from evaltap.core.options import Problems
from evaltap.core.variant import Variant
from evaltap.datasets import packed_cases
from evaltap.targets.target import Target
from evaltap.usercode import fingerprint
from evaltap.usercode.arguments import EVIDENCE_ARGUMENTS, bind_by_name

if TYPE_CHECKING:
    from evaltap.targets.conversation import ConversationSpec
    from evaltap.targets.spec import TargetSpec

DEFAULT_TIMEOUT = 300.0
Repeats = Annotated[int, Meta(ge=1, le=MAX_REPEATS, description="How many times each case runs.")]
Concurrency = Annotated[int, Meta(ge=1, le=MAX_CONCURRENCY, description="How many cases run at once.")]


class Evidence(Struct, frozen=True):
    collect: Callable[[Context], Any]
    version: str

    @classmethod
    def of(cls, function: Callable[..., Any]) -> "Evidence":
        return cls(bind_by_name(function, EVIDENCE_ARGUMENTS), fingerprint(function))


class Suite(Struct, kw_only=True):
    name: str
    cases: Sequence[Case]
    # Not called until the app is needed: scoring again never loads it.
    load_target: Callable[[], Target]
    # As the suite file wrote them.
    target: "TargetSpec | None" = None
    conversation: "ConversationSpec | None" = None
    checks: list[Check] = []
    evidence: Evidence | None = None
    repeats: int = 1
    concurrency: int | None = None
    # `local`, `ray`, or `ray@ADDRESS`.
    executor: str = "local"
    # The origins of model servers that stand in for each other.
    servers: list[str] = []
    timeout: float = DEFAULT_TIMEOUT
    variants: dict[str, Variant] = {}
    gate: Gate | None = None
    high_stakes: list[str] = []
    recording: Path | None = None
    audit: AuditSettings = field(default_factory=AuditSettings)
    monitor: MonitorSettings = field(default_factory=MonitorSettings)
    # Python checks may run on several threads at once, as they do in LangSmith.
    parallel_checks: bool = False
    file: Path | None = None
    # Gives problems that have a path their place in the file.
    locate: Callable[[InputError], InputError] | None = None
    # The cases' own checks, built once for each spec.
    _built: dict[bytes, Check] = field(default_factory=dict)

    @property
    def folder(self) -> Path:
        return self.file.parent if self.file else Path.cwd()

    @property
    def evidence_version(self) -> str | None:
        return self.evidence.version if self.evidence else None

    def variant(self, name: str | None) -> Variant | None:
        if name is not None and name not in self.variants:
            raise InputError(f"The suite `{self.name}` has no variant `{name}`.", did_you_mean(name, self.variants))
        return None if name is None else self.variants[name]

    def only_split(self, split: str) -> "Suite":
        """Under a name of its own, so that its runs are never resumed or held to as the whole suite's."""
        cases = packed_cases(case for case in self.cases if (case.split or "").casefold() == split.casefold())
        if not cases:
            known = {case.split for case in self.cases if case.split}
            raise InputError(f"No case of `{self.name}` is in the split `{split}`.", did_you_mean(split, known))
        return structs.replace(self, name=f"{self.name} ({split.casefold()})", cases=cases)

    def checks_of(self, case: Case) -> list[Check]:
        return [*self.checks, *map(self._own_check, case.checks)] if case.checks else self.checks

    def all_checks(self) -> list[Check]:
        """Complete once `validate` has run."""
        return [*self.checks, *self._built.values()]

    def judge_specs(self) -> list[Any]:
        return [spec for check in self.all_checks() for spec in check.judges]

    def validate(self, cases: Sequence[Case]) -> None:
        """Find every check that could not grade one of the cases, before the app is called."""
        problems = Problems()
        for index, check in enumerate(self.checks):
            if check.validate:
                problems.attempt(partial(for_each_case, cases, check.validate), "checks", index)
        problems.attempt(partial(for_each_case, (case for case in cases if case.checks), self._validate_own), "cases")
        if self.gate:
            self._validate_gate(self.gate, cases, problems)
        try:
            problems.raise_any()
        except InputError as error:
            raise self.located(error) from None

    def located(self, error: InputError) -> InputError:
        return self.locate(error) if self.locate else error

    def _validate_gate(self, gate: Gate, cases: Sequence[Case], problems: Problems) -> None:
        tags = {tag for case in cases for tag in case.tags} if gate.tags else set()
        for tag in gate.tags:
            if tag not in tags:
                message = f"The gate names the tag `{tag}`, which no case has."
                problems.add(message, did_you_mean(tag, tags), "gate", "tags", tag)
        # A Python check names its scores only when it runs.
        if not any(check.runs_user_code for check in self.all_checks()):
            names = tuple({check.name for check in self.all_checks()})
            for name in gate.checks:
                if not name.startswith(names):
                    message = f"The gate names the score `{name}`, which no check gives."
                    problems.add(message, did_you_mean(name, names), "gate", "checks", name)

    def _validate_own(self, case: Case) -> None:
        for check in map(self._own_check, case.checks):
            if check.validate:
                check.validate(case)

    def _own_check(self, spec: Any) -> Check:
        key = to_json(spec)
        if key not in self._built:
            from evaltap.checks.specs import build_check

            try:
                self._built[key] = build_check(spec, self.folder)
            except InputError as error:
                raise error.without_paths() from None
        return self._built[key]
