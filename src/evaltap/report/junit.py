"""Runs as JUnit XML: a test for each execution, and one for the gate."""

import re
from collections.abc import Iterable
from xml.etree import ElementTree

from evaltap.core.gate import Decision
from evaltap.core.run import Run
from evaltap.engine.reading import Execution
from evaltap.report.blocks import preview, visible
from evaltap.report.case_view import execution_name, why_not

_NOT_XML = re.compile("[\ufffe\uffff]")


def junit_xml(runs: Iterable[tuple[Run, Decision, Iterable[Execution]]]) -> str:
    root = ElementTree.Element("testsuites")
    for run, decision, executions in runs:
        name = _clean(run.label)
        suite = ElementTree.SubElement(root, "testsuite", name=name, timestamp=run.created[:19])
        for execution in executions:
            _add_execution(suite, name, execution, decision)
        gate = ElementTree.SubElement(suite, "testcase", classname=name, name="gate", time="0")
        if decision.verdict != "passed":
            kind = "failure" if decision.verdict == "failed" else "error"
            ElementTree.SubElement(gate, kind, message=_clean(" ".join(decision.reasons)))
        _add_totals(suite)
    _add_totals(root)
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'


def _add_execution(suite: ElementTree.Element, name: str, execution: Execution, decision: Decision) -> None:
    seconds = f"{execution.trace.seconds or 0:.3f}"
    test = ElementTree.SubElement(
        suite, "testcase", classname=name, name=_clean(execution_name(execution)), time=seconds
    )
    result = execution.result
    if result and result.outcome == "passed":
        return
    reason = why_not(result) if result else "The run stopped before this was scored."
    # A CI server fails a build on any failure, and the gate has allowed this one.
    kind = (
        "skipped" if decision.verdict == "passed" else "failure" if result and result.outcome == "failed" else "error"
    )
    details = (
        f"{reason}\n\nInputs: {preview(execution.case.inputs, 2000)}\nOutput: {preview(execution.trace.output, 2000)}"
    )
    message = f"Did not pass, within the gate: {reason}" if kind == "skipped" else reason
    ElementTree.SubElement(test, kind, message=_clean(preview(message, 300))).text = _clean(details)


def _add_totals(element: ElementTree.Element) -> None:
    for attribute, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        element.set(attribute, str(sum(1 for _ in element.iter(tag))))
    element.set("time", f"{sum(float(test.get('time', 0)) for test in element.iter('testcase')):.3f}")


def _clean(text: str) -> str:
    return _NOT_XML.sub("\ufffd", visible(text))
