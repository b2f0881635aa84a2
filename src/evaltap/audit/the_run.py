"""Requirements on the run itself: that it is whole, of today's suite, and of prompts and models that are pinned."""

import re
from collections.abc import Iterator

from msgspec import structs

from evaltap.audit.findings import Finding, named, share, unless
from evaltap.audit.survey import Survey
from evaltap.core.case import Case
from evaltap.core.errors import InputError
from evaltap.core.jsondata import content_hash
from evaltap.core.run import Run, TargetIdentity
from evaltap.core.words import counted
from evaltap.engine.prompt_files import has_changed
from evaltap.suite import Suite
from evaltap.targets.conversation import conversing
from evaltap.usercode import source_hash

# A date, as in gpt-4o-2024-08-06, gpt-4-0613 or mistral-large-2411; a revision, as in gemini-2.0-flash-001; or a hash.
_MONTH, _DAY = r"(?:0[1-9]|1[0-2])", r"(?:0[1-9]|[12]\d|3[01])"
_SNAPSHOT = re.compile(
    rf"(?<!\d)20\d\d-?{_MONTH}-?{_DAY}(?!\d)|-(?!1024){_MONTH}{_DAY}(?!\w)|-2[3-9]{_MONTH}$|[-@]00\d$|[0-9a-f]{{12}}$"
)
_SEE_THE_TAP = "Run the app live, in a way that the tap can see: see docs/tap.md."


def run_findings(survey: Survey) -> Iterator[Finding]:
    run, summary = survey.run, survey.summary
    executions = counted(summary.cases * summary.repeats, "execution")
    yield unless("complete", _faults(survey), f"It finished {executions}, and no check broke.")
    if run.suite_file or (survey.suite and survey.suite.file):
        yield unless(
            "current", _edits(survey), "The cases, checks, gate, app and prompt files are as the run had them."
        )
    yield _gate(survey)
    if summary.calls.live or summary.calls.replayed:
        # A resumed run replays only its own calls.
        replayed = summary.calls.replayed if run.replay != "live" else 0
        yield Finding(
            "live",
            not replayed,
            f"It replayed {counted(replayed, 'model call')}." if replayed else "Every reply came from the model.",
            "Run it without --replay or --offline: stored replies cannot show how the model answers today.",
        )
    yield _prompts(survey)
    yield _models(survey)


def fingerprint(survey: Survey) -> str:
    run = survey.run
    models = sorted((model.name, model.served_as or "", model.digest or "") for model in run.models)
    prompts = (run.target, run.overrides, sorted(run.prompts), run.prompt_files)
    return content_hash((prompts, models, run.cases_hash, sorted(survey.score_names), run.evidence))


def _faults(survey: Survey) -> Iterator[tuple[str, str]]:
    run, summary = survey.run, survey.summary
    if run.status != "complete":
        total = summary.cases * summary.repeats
        done = f"{total - summary.unfinished:,} of {total:,} executions"
        yield f"The run is {run.status}, with {done} done.", "Finish it with `evaltap run --resume`."
    for problem in run.problems:
        yield problem, "Correct that, and run it again."
    if summary.check_errors:
        step = f"`evaltap show {run.id}` says why. Fix the check, and audit the run that `evaltap score` then makes."
        yield f"A check broke on {counted(summary.check_errors, 'execution')}.", step


def _edits(survey: Survey) -> Iterator[tuple[str, str]]:
    run, suite = survey.run, survey.suite
    if suite is None or suite.file is None:
        yield "The suite file is no longer where the run found it.", "Name it with --suite."
        return
    run_again, score_again = "Run the suite again.", f"Audit the run that `evaltap score {run.id}` makes."
    then, now = ({case.id: _as_written(case) for case in cases} for cases in (survey.cases, suite.cases))
    edits = [
        (f"These cases were {verb} since the run: {named(ids)}.", run_again)
        for verb, ids in (
            ("added", [each for each in now if each not in then]),
            ("removed", [each for each in then if each not in now]),
            ("edited", [each for each in now if then.get(each, now[each]) != now[each]]),
        )
        if ids
    ]
    others = {
        "The app, its settings or a variable that they read": app_changed(run, suite),
        f"The variant `{run.variant}`": run.overrides != suite.variants.get(run.variant or ""),
        **{f"`{name}`": has_changed(suite.folder / name, old) for name, old in run.prompt_files.items()},
    }
    edits += [(f"{what} changed since the run.", run_again) for what, changed in others.items() if changed]
    yield from edits
    graded = {
        "The checks": survey.checks_changed,
        "The evidence function": run.evidence != suite.evidence_version,
        "The gate": run.gate != suite.gate,
    }
    for what in filter(graded.get, graded):
        yield f"{what} changed since the run.", run_again if edits else score_again


def _as_written(case: Case) -> str:
    return content_hash(structs.replace(case, recorded=(), original=None))


def app_changed(run: Run, suite: Suite) -> bool:
    """A Python app is never imported for this."""
    if suite.target and suite.target.python:
        now = TargetIdentity("python", suite.target.python, source_hash(suite.target.python, suite.folder))
        return run.target != (conversing(now, suite.conversation) if suite.conversation else now)
    try:
        target = suite.load_target()
    except InputError:
        return True  # It could be loaded for the run, so a setting or a variable has changed.
    if not target.is_live:
        target.prepare(suite.cases)
    return run.target != target.identity


def _gate(survey: Survey) -> Finding:
    decision, summary = survey.run.decision, survey.summary
    passed = f"{summary.passed:,} of {summary.cases * summary.repeats:,} passed ({share(summary.pass_rate)})"
    if decision and decision.verdict == "passed":
        return Finding("gate", True, f"The gate passed: {passed}.")
    reasons = " ".join(decision.reasons[:3]) if decision else "The run ended before its gate was decided."
    step = f"`evaltap show {survey.run.id}` lists the failures. Fix them, or set the `gate` that a release needs."
    return Finding("gate", False, f"The gate did not pass. {reasons}", step)


def _prompts(survey: Survey) -> Finding:
    run = survey.run
    if not run.models:
        return Finding("prompts", False, "The tap saw no model call, so the prompts are unknown.", _SEE_THE_TAP)
    if unseen := sum(run.stray_calls.values()) + sum(run.unknown_calls.values()):
        evidence = f"{counted(unseen, 'model call')} belonged to no case or had an unknown format."
        return Finding("prompts", False, evidence, _SEE_THE_TAP)
    commit = f" The commit is {run.git_commit[:8]}{run.git_commit[40:]}." if run.git_commit else ""
    return Finding(
        "prompts", True, f"Every request is stored as it was sent, and the app's hash is {run.target.version}.{commit}"
    )


def _models(survey: Survey) -> Finding:
    if not survey.run.models:
        return Finding("models", False, "The tap saw no model call, so the model is unknown.", _SEE_THE_TAP)
    pinned, problems = [], []
    for role, models in (("", survey.run.models), ("The judge ", survey.run.judge_models)):
        for model in models:
            served = [] if role else sorted(survey.served_as[model.name])
            name = f"{role}`{model.name}`"
            if len(served) > 1:
                problems.append((f"{name} was served as {named(served)} in one run.", "Ask for one of them."))
            elif model.digest:
                pinned.append(f"{name} has the digest {model.digest[:12]}.")
            elif _SNAPSHOT.search(model.name):
                pinned.append(f"{name} names a snapshot.")
            else:
                snapshot = f"`{served[0]}`" if served and _SNAPSHOT.search(served[0]) else "a dated snapshot"
                problems.append((f"{name} has no date or digest, so it may change unseen.", f"Ask for {snapshot}."))
    return unless("models", problems, " ".join(pinned))
