"""A test for each case of a suite, and one for its gate. The suite runs once, when the first is reached."""

from collections.abc import Iterator
from pathlib import Path

import pytest
from msgspec import structs

from evaltap.api.results import Results
from evaltap.api.running import RunSettings, load_suites, run_loaded
from evaltap.core.errors import EvaltapError
from evaltap.engine.reading import Execution
from evaltap.report.blocks import preview, visible
from evaltap.report.case_view import why_not


class SuiteFile(pytest.File):
    _outcome: Results | EvaltapError | None = None

    def collect(self) -> Iterator[pytest.Item]:
        try:
            [self._suite] = load_suites([self.path])
        except EvaltapError as error:
            raise self.CollectError(visible(str(error))) from None
        # Under xdist, every worker that was dealt one case would run the whole suite.
        if not hasattr(self.config, "workerinput"):
            for case in self._suite.cases:
                item = CaseTest.from_parent(self, name=f"case[{visible(case.id)}]")
                item.case_id = case.id
                item.extra_keyword_matches.update(case.tags)
                yield item
        yield GateTest.from_parent(self, name="gate")

    def results(self) -> Results:
        if self._outcome is None:
            try:
                self._outcome = self._run()
            except EvaltapError as error:
                self._outcome = error
        if isinstance(self._outcome, EvaltapError):
            pytest.fail(visible(str(self._outcome)), pytrace=False)
        return self._outcome

    def _run(self) -> Results:
        option, suite = self.config.option, self._suite
        settings = RunSettings(
            variant=option.evaltap_variant, replay=option.evaltap_replay, offline=option.evaltap_offline
        )
        selected = [item for item in self.session.items if item.parent is self]
        self.is_gated = any(isinstance(item, GateTest) for item in selected)
        if self.is_gated:
            settings["against"] = option.evaltap_against
        else:
            # The gate speaks of the whole suite. A few cases that were picked out must each pass.
            ids = {item.case_id for item in selected if isinstance(item, CaseTest)}
            cases = [case for case in suite.cases if case.id in ids]
            suite = structs.replace(suite, name=f"{suite.name} (some cases)", cases=cases, gate=None)
        [results] = run_loaded([suite], settings)
        self.unpassed: dict[str, str] = {}
        for execution in results.executions(requests=False):
            if not execution.result or execution.result.outcome != "passed":
                self.unpassed.setdefault(execution.case.id, _explain(execution))
        return results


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
        gate = self.suite.results().gate
        if gate.verdict == "invalid":
            pytest.fail(visible(" ".join(gate.reasons)), pytrace=False)
        if (reason := self.suite.unpassed.get(self.case_id)) is None:
            return
        if gate.verdict == "passed" and self.suite.is_gated:
            pytest.xfail(f"within the gate: {reason.splitlines()[0]}")
        pytest.fail(reason, pytrace=False)


class GateTest(_SuiteTest):
    def runtest(self) -> None:
        results = self.suite.results()
        if results.exit_code:
            pytest.fail(results.report(cases=10), pytrace=False)


def _explain(execution: Execution) -> str:
    reason = why_not(execution.result) if execution.result else "The run stopped before this was scored."
    return visible(
        f"{reason}\ninputs: {preview(execution.case.inputs, 500)}\noutput: {preview(execution.trace.output, 500)}"
    )
