"""What retrieval apps and agents need beyond the core."""

from collections.abc import Iterator

from evaltap.audit.findings import Finding, named, share, unless
from evaltap.audit.golden_set import tagged_cases
from evaltap.audit.survey import Survey
from evaltap.audit.the_run import app_changed
from evaltap.audit.tiers import offered_tools
from evaltap.core.jsondata import content_hash
from evaltap.core.words import counted, some_of
from evaltap.text.normalise import quote


def rag_findings(survey: Survey) -> Iterator[Finding]:
    settings = survey.settings
    yield _recall(survey)
    kind = "that the sources cannot answer"
    yield tagged_cases(survey, "out_of_scope_cases", settings.out_of_scope_tags, settings.min_stratum, kind)


def agent_findings(survey: Survey) -> Iterator[Finding]:
    least = survey.settings.min_multi_step_cases
    several = {at for at, steps in survey.steps.items() if steps > 1}
    count = survey.independent(several & survey.covered("wrong_trajectory"))
    yield Finding(
        "multi_step_cases",
        count >= least,
        f"{counted(survey.independent(several), 'case')} took several tool calls, "
        f"and {count:,} of them had their trajectory scored, of {least:,} needed.",
        "Add tasks of several steps, each with a `tool_calls` check.",
    )
    yield _tool_success(survey)
    suite = survey.suite
    yield Finding(
        "sandbox",
        met := bool(suite and suite.target and suite.target.sandbox and not app_changed(survey.run, suite)),
        "Each case ran in a sandbox." if met else "Nothing shows that the agent ran in a sandbox.",
        "Run it as a `command` with `sandbox: true`. If its tools can do no harm, waive this.",
    )
    yield _high_stakes(survey)


def _recall(survey: Survey) -> Finding:
    least, counts = survey.settings.min_recall, survey.summary.checks
    names = sorted({name for each in survey.covering.get("missed_retrieval", ()) for name in survey.score_names[each]})
    means = {name: mean for name in names if name in counts and (mean := counts[name].mean) is not None}
    problems = []
    for measure in ("recall", "mrr"):
        if not any(measure in name.lower() for name in means):
            problems.append((f"No score measures `{measure}`.", f"Add `{measure}`, and keep that word in its name."))
    for name, mean in means.items():
        if "recall" in name.lower() and mean < least:
            problems.append((f"The mean of `{name}` is {mean:.3f}, below {least:g}.", "Improve the retriever."))
    listed = some_of([f"`{name}` {mean:.3f}" for name, mean in means.items()])
    return unless("recall", problems, f"The means are: {listed}.")


def _tool_success(survey: Survey) -> Finding:
    least, problems = survey.settings.min_tool_success, []
    rates = {
        name: (counts.passed - survey.fatal[name]) / (counts.passed + counts.failed)
        for name, counts in survey.summary.tools.items()
    }
    if unused := sorted(offered_tools(survey) - rates.keys() - survey.stopped.keys()):
        problems.append((f"No case called {named(unused)}.", "Add cases that need each tool."))
    elif not rates:
        problems.append(("No tool was run.", "Add cases that need each tool."))
    if low := [f"`{name}` {share(rate)}" for name, rate in rates.items() if rate < least]:
        step = f"Read the failed calls with `evaltap export {survey.run.id}`."
        problems.append((f"Under {share(least)} of calls succeed: {some_of(low, 5)}.", step))
    listed = some_of([f"`{name}` {share(rate)}" for name, rate in rates.items()], 8)
    return unless("tool_success", problems, f"Calls that succeed: {listed}.")


def _high_stakes(survey: Survey) -> Finding:
    """The traces must show the tap at work: the list may have been written after the run."""
    tools = sorted({*survey.stopped, *(survey.suite.high_stakes if survey.suite else ())})
    if not tools:
        step = "List the tools that need a person's approval under `high_stakes`. If there are none, waive this."
        return Finding("high_stakes", False, "No tool is marked as high-stakes.", step)
    problems = []
    if ran := [name for name in tools if survey.let_run[name]]:
        problems.append((f"The agent was let run {named(ran)}.", "Run the suite again."))
    if untried := [name for name in tools if name not in survey.stopped and name not in ran]:
        problems.append((f"No case led the agent to ask for {named(untried)}.", "Add a case that does."))
    # By content, so that a review never stands for another action.
    actions = {
        f"a{content_hash((survey.cases[at].inputs, call.name, call.arguments), 8)}": (survey.cases[at].id, call)
        for calls in survey.stopped.values()
        for at, call in calls
    }
    if waiting := [
        f"`{key}` (`{call.name}` with {quote(call.arguments)} in `{case}`)"
        for key, (case, call) in actions.items()
        if not survey.settings.reviewed.get(key, "").strip()
    ]:
        step = "Have a person read each with `evaltap show`, and add its key and their name to `audit.reviewed`."
        problems.append((f"No person has reviewed: {some_of(waiting)}.", step))
    evidence = (
        f"The tap stopped {counted(len(actions), 'call')} of {named(tools)}, and the suite names a reviewer of each."
    )
    return unless("high_stakes", problems, evidence)
