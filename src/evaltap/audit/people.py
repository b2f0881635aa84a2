"""Requirements that only people's labels can meet: the audited sample, and the judges' calibration."""

import re
from collections.abc import Iterator

from evaltap.audit.findings import Finding, named, share, unless
from evaltap.audit.survey import Survey
from evaltap.calibrate.calibrating import calibration_of
from evaltap.calibrate.outputs import outputs_of
from evaltap.core.calibration import Calibration
from evaltap.core.check import check_name
from evaltap.core.errors import InputError
from evaltap.core.run import Run
from evaltap.core.words import counted

_FAMILIES = {
    "o": "gpt",
    "chatgpt": "gpt",
    "qwq": "qwen",
    "gemma": "gemini",
    "xtral": "stral",  # Mixtral and Pixtral, with Mistral, Codestral and the others.
}
_KNOWN_FAMILY = re.compile("gpt|claude|gemini|gemma|llama|qwen|[sx]tral|deepseek")


def people_findings(survey: Survey) -> Iterator[Finding]:
    labelled = survey.store.labels.counts().keys() & survey.summary.checks.keys()
    own = {name: found for name in sorted(labelled) if (found := _by_people(survey, survey.run, name))}
    yield _sample(survey, own, bool(labelled))
    if survey.run.judges:
        yield _calibration(survey, own)
        yield _family(survey)


def _by_people(survey: Survey, run: Run, score: str) -> Calibration | None:
    """Worked out afresh, since a stored calibration may rest on a model's labels, or on labels that were changed."""
    labels = survey.store.labels
    if not (given := [label for label in labels.of(score) if label.kind == "person"]):
        return None
    try:
        outputs = outputs_of(survey.store, run, score)
        stored = [each for identity in outputs.identities for each in labels.calibrations(identity)]
        at_random = any((each.run, each.check, each.selection) == (run.id, score, "random") for each in stored)
        return calibration_of(outputs, given, labels.samples(outputs.population()), at_random=at_random)
    except InputError:
        return None  # The run is unfinished, or the labels are of other outputs.


def _labelling(survey: Survey, score: str | None) -> str:
    command = f"evaltap label {survey.run.id}" + (f" --check {score}" if score else "")
    return (
        f"Write a sample with `{command} --sample {survey.settings.min_labels} --out sample.csv`, have a person "
        f"fill it in, and import it with `{command} --from sample.csv --by NAME --kind person`."
    )


def _sample(survey: Survey, own: dict[str, Calibration], has_labels: bool) -> Finding:
    settings, scores = survey.settings, survey.summary.checks
    if not own:
        evidence = f"No person has labelled an output of this run, of {settings.min_labels} needed."
        evidence += " Labels given by a model, or to other outputs, do not count." * has_labels
        return Finding("people", False, evidence, _labelling(survey, "CHECK" if len(scores) > 1 else None))
    best = max(own.values(), key=lambda each: (each.selection != "unknown", each.labels.total))
    problems = list(_thin_or_picked(survey, best))
    for each in own.values():
        if each.agreement and each.agreement.value < settings.min_agreement:
            problem = f"People agree with `{each.check}` on only {share(each.agreement.value)} of the outputs."
            problems.append((problem, f"`evaltap calibrate {each.run} --check {each.check}` lists where they differ."))
    agreeing = f", and agree with it on {share(best.agreement.value)}" if best.agreement else ""
    return unless(
        "people", problems, f"People labelled {counted(best.labels.total, 'output')} for `{best.check}`{agreeing}."
    )


def _thin_or_picked(survey: Survey, found: Calibration) -> Iterator[tuple[str, str]]:
    labelled, least = counted(found.labels.total, "output"), survey.settings.min_labels
    if found.labels.total < least:
        yield f"People labelled {labelled} for `{found.check}`, of {least} needed.", _labelling(survey, found.check)
    elif found.selection == "unknown":
        step = f"If they were chosen at random, say so: `evaltap calibrate {found.run} --check {found.check} --random`."
        yield f"The {labelled} labelled for `{found.check}` are not known to be a fair sample.", step


def _calibration(survey: Survey, own: dict[str, Calibration]) -> Finding:
    problems, passed = [], []
    for identity in dict.fromkeys(survey.run.judges):
        name = check_name(identity)
        found = _best_calibration(survey, identity, own)
        if found is None:
            problems.append((f"This version of `{name}` was never measured against people.", _labelling(survey, name)))
        elif shortfalls := list(_shortfalls(survey, found)):
            problems += shortfalls
        else:
            passed.append(
                f"`{name}` has {_figures(found)} on {found.labels.total:,} people's labels, in run {found.run}."
            )
    return unless("judge_calibration", problems, " ".join(passed))


def _best_calibration(survey: Survey, identity: str, own: dict[str, Calibration]) -> Calibration | None:
    """This run's, if it has enough labels. Else that of the same version on another run of the same suite."""
    found = [own[name] for name in sorted(survey.score_names[identity]) if name in own]
    if not any(each.labels.total >= survey.settings.min_labels for each in found):
        for stored in survey.store.labels.calibrations(identity):
            run = survey.store.get(stored.run)
            if run is None or run.suite != survey.run.suite or _weights(run) != _weights(survey.run):
                continue
            if fresh := _by_people(survey, run, stored.check):
                found.append(fresh)
            elif stored.labels.people == stored.labels.total and not survey.store.labels.of(stored.check):
                found.append(stored)  # From a file of labels that was never imported.
    return max(found, key=lambda each: each.labels.total, default=None)


def _weights(run: Run) -> set[tuple[str, str | None]]:
    """A check's version holds its judge's name, but the name may have come to stand for other weights."""
    return {(model.name, model.digest) for model in run.judge_models}


def _figures(found: Calibration) -> str:
    figures = {"correlation": found.spearman, "kappa": found.kappa}
    return " and ".join(f"{name} {each.value:.2f}" for name, each in figures.items() if each)


def _shortfalls(survey: Survey, found: Calibration) -> Iterator[tuple[str, str]]:
    settings = survey.settings
    yield from _thin_or_picked(survey, found)
    if found.spearman is None:
        yield f"`{found.check}`, or the people, gave every output the same verdict.", "Label good and bad outputs."
    elif found.spearman.value < settings.min_correlation or (found.kappa and found.kappa.value < settings.min_kappa):
        needed = f"{settings.min_correlation:g} and {settings.min_kappa:g} are needed"
        step = f"Read `evaltap calibrate {found.run} --check {found.check}`, and improve the rubric or the model."
        yield f"`{found.check}` has {_figures(found)} with people, where {needed}.", step
    for pair in found.labellers:
        if pair.kappa and pair.kappa.value < settings.min_kappa:
            problem = f"{pair.first} and {pair.second} have a kappa of {pair.kappa.value:.2f} on `{found.check}`."
            yield problem, "Make the rubric clearer, and label again."


def _family(survey: Survey) -> Finding:
    # A deployment or an alias may be called anything, but the server says which model it is.
    apps, judges = (
        list(dict.fromkeys(name for model in models for name in (model.name, model.served_as) if name))
        for models in (survey.run.models, survey.run.judge_models)
    )
    if not apps or not judges:
        step = "Audit a run in which the tap sees both. If you know that their families differ, waive this."
        return Finding("judge_family", False, "The app's model or the judge's is unknown.", step)
    related = [judge for judge in judges if _family_of(judge) in map(_family_of, apps)]
    evidence = f"The app uses {named(apps)}, and is judged by {named(related or judges)}."
    return Finding("judge_family", not related, evidence, "Judge with another family: a model favours its own.")


def _family_of(model: str) -> str:
    name = model.lower().rpartition("/")[2]
    word = (_KNOWN_FAMILY.findall(name) or re.findall("[a-z]+", name) or [name])[0]
    return _FAMILIES.get(word, word)
