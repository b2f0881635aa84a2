"""One pass over a stored run, for all that the requirements need to know."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cached_property

from evaltap.calibrate.families import families_of
from evaltap.checks.sources import holds_documents
from evaltap.core.audit import PLACEHOLDER
from evaltap.core.audit_settings import AuditSettings
from evaltap.core.check import Check
from evaltap.core.jsondata import to_json
from evaltap.core.memory import without_collection
from evaltap.core.run import Run
from evaltap.core.trace import ToolCall, Trace
from evaltap.engine.reading import summary_of
from evaltap.store import Store
from evaltap.suite import Suite

# Requests are slow to put together, and what they have in common shows in a few.
_SAMPLED_TRACES = 200


class Survey:
    """Cases go by their position. `suite` is the suite as it is now, if it is at hand."""

    def __init__(self, store: Store, run: Run, suite: Suite | None, settings: AuditSettings) -> None:
        self.store, self.run, self.settings = store, run, settings
        self.suite = suite and _part_run(suite, run)
        # Of a run of one split: the cases of the others.
        in_part = {case.id for case in self.suite.cases} if self.suite and self.suite is not suite else None
        self.other_cases = [case for case in suite.cases if case.id not in in_part] if suite and in_part else []
        self.summary = summary_of(store, run)
        self.stored = store.executions(run)
        with without_collection():
            self.cases = list(self.stored.cases(unmask=True))
            self.families = families_of(self.cases)
            self.family = {at: number for number, members in enumerate(self.families) for at in members}
            # For each case: its executions that ended, and those that passed.
            self.ended, self.passes = [0] * run.cases, [0] * run.cases
            # By a check's identity: the cases that it passed or failed, and the names of its scores.
            self.graded: defaultdict[str, list[int]] = defaultdict(list)
            self.score_names: defaultdict[str, set[str]] = defaultdict(set)
            self._read_results()
        self.placeholders = {
            at for at, case in enumerate(self.cases) if PLACEHOLDER.encode() in to_json((case.inputs, case.expected))
        }
        # For each case, the most tool calls that it took.
        self.steps = Counter[int]()
        # By tool: the calls that the tap stopped, with their cases, and how often it was let run.
        self.stopped: defaultdict[str, list[tuple[int, ToolCall]]] = defaultdict(list)
        self.let_run = Counter[str]()
        # By tool: calls after which the app broke or timed out, and so never reported a result.
        self.fatal = Counter[str]()
        # The tools that gave the model a result, and those whose result held documents.
        self.answering: set[str] = set()
        self.retrieving: set[str] = set()
        # By the name that the app asked for: what the server called the model.
        self.served_as: defaultdict[str, set[str]] = defaultdict(set)
        self._read_traces()

    def _read_results(self) -> None:
        # The executions that reached a model or a tool.
        self._active = []
        for at, repeat, result in self.stored.results():
            self.ended[at] += 1
            self.passes[at] += result.outcome == "passed"
            if result.live_calls or result.replayed_calls or result.tools:
                self._active.append((at, repeat))
            for score in result.scores:
                self.score_names[score.check].add(score.name)
                if score.status in ("passed", "failed"):
                    self.graded[score.check].append(at)

    def _read_traces(self) -> None:
        for at, repeat in self._active:
            trace = self.stored.trace(at, repeat, requests=False) or Trace()
            self.steps[at] = max(self.steps[at], len(trace.tool_calls))
            for tool in trace.tool_calls:
                if tool.blocked:
                    self.stopped[tool.name].append((at, tool))
                else:
                    self.let_run[tool.name] += 1
                    self.fatal[tool.name] += bool(trace.error) and tool.result is None and not tool.failed
                if tool.result is not None:
                    self.answering.add(tool.name)
                    if tool.name not in self.retrieving and holds_documents(tool.result):
                        self.retrieving.add(tool.name)
            for call in trace.app_calls:
                if call.reply.model and call.reply.error is None:
                    self.served_as[call.model].add(call.reply.model)

    def independent(self, positions: Iterable[int]) -> int:
        """How many of these cases count: written out, run, and only one of a group or of equal inputs."""
        return len({self.family[at] for at in positions if self.ended[at] and at not in self.placeholders})

    def tagged(self, tags: Iterable[str]) -> list[int]:
        wanted = {tag.casefold() for tag in tags}
        return [at for tag, positions in self.strata.items() if tag.casefold() in wanted for at in positions]

    @cached_property
    def size(self) -> int:
        return self.independent(range(len(self.cases)))

    @cached_property
    def strata(self) -> dict[str, list[int]]:
        strata = defaultdict(list)
        for at, case in enumerate(self.cases):
            for tag in case.tags:
                strata[tag].append(at)
        return dict(sorted(strata.items()))

    @cached_property
    def sampled_traces(self) -> dict[int, Trace]:
        """With their requests, from cases spread evenly over the run."""
        positions = range(0, len(self.cases), -(-len(self.cases) // _SAMPLED_TRACES))
        return {at: trace for at in positions if (trace := self.stored.trace(at, 0))}

    @cached_property
    def present_checks(self) -> dict[str, Check]:
        """By identity. A check that was edited or added since the run has another, and so graded nothing."""
        return {check.identity: check for check in self.suite.all_checks()} if self.suite else {}

    @property
    def checks_changed(self) -> bool:
        """Whether a suite-wide check was added, or any check of the run edited or removed."""
        suite_wide = {check.identity for check in self.suite.checks} if self.suite else set()
        gone = self.score_names.keys() - self.present_checks.keys() - {"evidence@"}
        return bool(gone) or suite_wide != set(self.run.checks)

    @cached_property
    def covering(self) -> dict[str, list[str]]:
        """By failure mode: the identities of the run's checks that cover it."""
        covering, suite_wide = defaultdict(list), set(self.run.checks)
        for identity in self.score_names:
            modes = self.run.covers.get(identity, ())
            # `covers` is no part of a check's version, so saying it needs no new run.
            if check := self.present_checks.get(identity):
                modes = check.covers + (() if identity in suite_wide else check.covers_as_own)
            for mode in dict.fromkeys(modes):
                covering[mode].append(identity)
        return dict(covering)

    def covered(self, mode: str) -> set[int]:
        """The cases that a check of this mode passed or failed."""
        return {at for identity in self.covering.get(mode, ()) for at in self.graded[identity]}


def _part_run(suite: Suite, run: Run) -> Suite:
    """The split that the run was of, or else the whole suite."""
    splits = {case.split for case in suite.cases if case.split} if run.suite != suite.name else ()
    return next((part for part in map(suite.only_split, splits) if part.name == run.suite), suite)
