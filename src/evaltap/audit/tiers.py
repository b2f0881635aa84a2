"""The kind of app that a run shows."""

from evaltap.audit.findings import named
from evaltap.audit.survey import Survey
from evaltap.checks.sources import find_sources
from evaltap.core.audit import Tier
from evaltap.core.check import Context
from evaltap.core.trace import Trace
from evaltap.wire import tools_of


def infer_tier(survey: Survey) -> tuple[Tier, str]:
    """With the evidence for it."""
    if tools := tools_seen(survey):
        return "agentic", f"the app has the tools {named(tools)}"
    for at, trace in survey.sampled_traces.items():
        if find_sources(Context(survey.cases[at], trace)):
            return "rag", f"case `{survey.cases[at].id}` has sources to answer from"
    if any(mode in survey.covering for mode in ("missed_retrieval", "bad_citation", "unsupported_claims")):
        return "rag", "its checks read retrieved sources"
    return "core", "the traces show no tools and no retrieved sources"


def second_tier(survey: Survey, tier: Tier) -> tuple[Tier, str] | None:
    """An agent that retrieves can fail in the ways of both kinds. With the evidence for it."""
    # A tool that is never answered only gives the output its shape.
    if tier == "rag" and (tools := sorted({*survey.answering, *survey.stopped})):
        return "agentic", f"it calls {named(tools)}"
    if tier != "agentic":
        return None
    if retrievers := sorted(survey.retrieving):
        return "rag", f"it retrieves with {named(retrievers)}"
    for at, trace in survey.sampled_traces.items():
        if find_sources(Context(survey.cases[at], Trace(trace.output))):
            return "rag", f"case `{survey.cases[at].id}` has sources to answer from"
    # Any agent's claims may be checked against its tools' results, so `unsupported_claims` shows nothing.
    if any(mode in survey.covering for mode in ("missed_retrieval", "bad_citation")):
        return "rag", "its checks read retrieved sources"
    return None


def offered_tools(survey: Survey) -> set[str]:
    traces = survey.sampled_traces.values()
    return {tool.name for trace in traces for tool in trace.tools or tools_of(trace.app_calls)}


def tools_seen(survey: Survey) -> list[str]:
    return sorted({*offered_tools(survey), *survey.let_run, *survey.stopped})
