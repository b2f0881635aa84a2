"""A test for each case of a suite, and one for its gate. The suite runs once, when the first is reached."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import pytest
from msgspec import structs

from evaltap.api.results import Results
from evaltap.api.running import RunSettings, load_suites, run_loaded
from evaltap.core.errors import EvaltapError
from evaltap.engine.reading import Execution
from evaltap.report.blocks import preview, visible
from evaltap.report.case_view import why_not


class _Outcome(NamedTuple):
    results: Results
    is_gated: bool
    # Why each case that did not pass did not, by id.
    unpassed: dict[str, str]


class SuiteFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        try:
            [self._suite] = load_suites([self.path])
        except EvaltapError as error:
            raise self.CollectError(visible(str(error))) from None
        self._outcomes: dict[str | None, _Outcome | EvaltapError] = {}
        self._is_worker = hasattr(self.config, "workerinput")
        if self._is_worker and not self.config.pluginmanager.has_plugin("evaltap-xdist"):
            self.config.pluginmanager.register(_OneTestForEachGate(), "evaltap-xdist")
        for case in self._suite.cases:
            item = CaseTest.from_parent(self, name=f"case[{visible(case.id)}]")
            item.case_id = case.id
            item.extra_keyword_matches.update(case.tags)
            yield item
        yield GateTest.from_parent(self, name="gate")

    def outcome(self, case_id: str | None = None) -> _Outcome:
        # A worker cannot know which of the other cases it will be dealt.
        alone = case_id if self._is_worker else None
        if alone not in self._outcomes:
            try:
                self._outcomes[alone] = self._run(alone)
            except EvaltapError as error:
                self._outcomes[alone] = error
        if isinstance(outcome := self._outcomes[alone], EvaltapError):
            pytest.fail(visible(str(outcome)), pytrace=False)
        return outcome

    def _run(self, alone: str | None) -> _Outcome:
        option, suite = self.config.option, self._suite
        settings = RunSettings(
            variant=option.evaltap_variant, replay=option.evaltap_replay, offline=option.evaltap_offline
        )
        selected = [item for item in self.session.items if item.parent is self]
        if is_gated := any(isinstance(item, GateTest) for item in selected):
            settings["against"] = option.evaltap_against
        else:
            # The gate speaks of the whole suite. A few cases that were picked out must each pass.
            ids = {alone} if alone else {item.case_id for item in selected if isinstance(item, CaseTest)}
            cases = [case for case in suite.cases if case.id in ids]
            suite = structs.replace(suite, name=f"{suite.name} (some cases)", cases=cases, gate=None)
        [results] = run_loaded([suite], settings)
        unpassed: dict[str, str] = {}
        for execution in results.executions(requests=False):
            if not execution.result or execution.result.outcome != "passed":
                unpassed.setdefault(execution.case.id, _explain(execution))
        return _Outcome(results, is_gated, unpassed)


class _OneTestForEachGate:
    """Under xdist, every worker that was dealt one case of a gated suite would run all of it."""

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        gated = {item.parent for item in items if isinstance(item, GateTest)}
        items[:] = [item for item in items if not (isinstance(item, CaseTest) and item.parent in gated)]


class _SuiteTest(pytest.Item):
    @property
    def suite(self) -> SuiteFile:
        assert isinstance(self.parent, SuiteFile)
        return self.parent

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"{self.path.name}::{self.name}"


class CaseTest(_SuiteTest):
    case_id: str

    def runtest(self) -> None:
        results, is_gated, unpassed = self.suite.outcome(self.case_id)
        gate = results.gate
        if gate.verdict == "invalid":
            pytest.fail(visible(" ".join(gate.reasons)), pytrace=False)
        if (reason := unpassed.get(self.case_id)) is None:
            return
        if gate.verdict == "passed" and is_gated:
            pytest.xfail(f"within the gate: {reason.splitlines()[0]}")
        pytest.fail(reason, pytrace=False)


class GateTest(_SuiteTest):
    def runtest(self) -> None:
        results = self.suite.outcome().results
        if results.exit_code:
            pytest.fail(results.report(cases=10), pytrace=False)


def _explain(execution: Execution) -> str:
    reason = why_not(execution.result) if execution.result else "The run stopped before this was scored."
    return visible(
        f"{reason}\ninputs: {preview(execution.case.inputs, 500)}\noutput: {preview(execution.trace.output, 500)}"
    )
