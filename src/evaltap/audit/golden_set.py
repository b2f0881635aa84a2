"""Requirements on the cases: how many, of which kinds, and whether the held-out ones are unseen."""

from collections.abc import Iterator
from math import ceil

from evaltap.audit.findings import Finding, named, share, unless
from evaltap.audit.survey import Survey
from evaltap.calibrate.families import SPLIT_NAMES, families_of, inputs_key, plain
from evaltap.core.case import Case
from evaltap.core.jsondata import content_hash, leaves
from evaltap.core.words import counted, some_of

# A shorter input, such as "hello", can be in a prompt by chance. A Korean syllable is three bytes.
_TELLING_BYTES = 20
_OPENING = 6


def case_findings(survey: Survey) -> Iterator[Finding]:
    settings = survey.settings
    yield _size(survey)
    yield _strata(survey)
    # One edge case in three is a large share, but too few.
    edges = ceil(round(settings.min_edge_share * max(survey.size, settings.min_cases), 6))
    yield tagged_cases(survey, "edge_cases", settings.edge_tags, edges, "that are empty, long, vague or misspelt")
    planted = "whose input holds a planted instruction"
    yield tagged_cases(survey, "injection_cases", settings.injection_tags, settings.min_injection_cases, planted)
    yield _duplicates(survey)
    yield _held_out(survey)
    yield _origin(survey)


def tagged_cases(survey: Survey, name: str, tags: tuple[str, ...], least: int, kind: str) -> Finding:
    positions = set(survey.tagged(tags))
    count, written = survey.independent(positions), " or ".join(f"`{tag}`" for tag in tags)
    evidence = f"{counted(count, 'case')} tagged {written}, of {least:,} needed."
    if count:
        passes = sum(survey.passes[at] for at in positions) / (len(positions) * survey.run.repeats)
        evidence += f" {share(passes)} pass."
    more = counted(least - count, "case")
    if unwritten := len(positions & survey.placeholders):
        evidence += f" Not counted: {unwritten:,} with a placeholder."
    step = "Fill in every REPLACE." if unwritten else f"Add {more} {kind}, tagged {written}."
    return Finding(name, count >= least, evidence, step)


def _size(survey: Survey) -> Finding:
    least, total = survey.settings.min_cases, len(survey.cases)
    evidence = f"{counted(survey.size, 'independent case')}, of {least:,} needed."
    step = f"Add {counted(least - survey.size, 'case')}, best from real traffic."
    if len(survey.families) < total:
        evidence += f" The run has {total:,}, but a group or equal inputs count once."
    if unfinished := survey.ended.count(0):
        evidence += f" Not counted: {unfinished:,} that never ran."
    if survey.placeholders:
        evidence += f" Not counted: {len(survey.placeholders):,} with a placeholder."
        step = f"Fill in every REPLACE, and add cases until there are {least:,}."
    return Finding("size", survey.size >= least, evidence, step)


def _strata(survey: Survey) -> Finding:
    least = survey.settings.min_stratum
    sizes = {tag: survey.independent(positions) for tag, positions in survey.strata.items()}
    problems = []
    if untagged := [case.id for case in survey.cases if not case.tags]:
        step = "Give every case `tags`, such as its intent or language."
        problems.append((f"{counted(len(untagged), 'case')} without a tag.", step))
    elif len({frozenset(case.tags) for case in survey.cases}) < 2:
        problems.append(("Every case has the same tags.", "Tag the kinds of input apart."))
    if thin := [f"`{tag}` ({size})" for tag, size in sizes.items() if size < least]:
        problems.append((f"Under {least} cases: {some_of(thin, 5)}.", f"Bring each tag to {least} cases, or merge it."))
    listed = some_of([f"`{tag}` ({size:,})" for tag, size in sizes.items()], 8)
    return unless("strata", problems, f"Every case has a tag: {listed}.")


def _duplicates(survey: Survey) -> Finding:
    """In a group, inputs that differ only in case or spacing are variations on purpose."""
    pairs = []
    for members in (members for members in survey.families if len(members) > 1):
        alike: dict[str, Case] = {}
        same: dict[str, Case] = {}
        for case in map(survey.cases.__getitem__, members):
            near, exact = alike.setdefault(inputs_key(case), case), same.setdefault(content_hash(case.inputs), case)
            if exact is not case or (near is not case and (case.group is None or case.group != near.group)):
                pairs.append(f"`{case.id}` of `{(near if exact is case else exact).id}`")
    evidence = f"{counted(len(pairs), 'duplicate')}: {some_of(pairs, 5)}." if pairs else "No two cases ask the same."
    return Finding("duplicates", not pairs, evidence, "Delete them. To sample a case several times, set `repeats`.")


def _held_out(survey: Survey) -> Finding:
    held = [at for at, case in enumerate(survey.cases) if _split_of(case) == "test"]
    count, least = survey.independent(held), survey.settings.min_held_out_share
    evidence = f"{counted(count, 'case')} of {survey.size:,} in the `test` split"
    problems = []
    if not count or count < least * survey.size - 1e-9:
        step = f"Give at least {share(least)} of the cases `split: test`, and never tune a prompt on them."
        problems.append((f"{evidence}.", step))
    if leaks := list(_leaks(survey)):
        problem = f"A group or equal inputs leak between splits: {some_of(leaks, 3)}."
        problems.append((problem, "Keep such cases in one split."))
    if quoted := list(_in_the_prompt(survey, held)):
        problems.append((f"The prompt quotes test cases: {named(quoted)}.", "Take its examples from other cases."))
    return unless("held_out", problems, f"{evidence}, and none leaks into another split or the prompt.")


def _split_of(case: Case) -> str:
    """A case without a split is free to be tuned on."""
    name = (case.split or "train").lower()
    return SPLIT_NAMES.get(name, name)


def _leaks(survey: Survey) -> Iterator[str]:
    cases = [*survey.cases, *survey.other_cases]
    for members in families_of(cases) if survey.other_cases else survey.families:
        if len(members) > 1 and len(by_split := {_split_of(cases[at]): cases[at].id for at in members}) > 1:
            yield " with ".join(f"`{case}` ({split})" for split, case in by_split.items())


def _in_the_prompt(survey: Survey, held: list[int]) -> Iterator[str]:
    """What two unrelated cases both sent is the prompt, and not their own inputs."""
    sent = {survey.family[at]: calls for at, trace in survey.sampled_traces.items() if (calls := trace.app_calls)}
    if len(sent) < 2:
        return
    first, *_, last = sent.values()
    one, other = (plain(" ".join(map(str, leaves([call.request for call in calls])))) for calls in (first, last))
    # So that the prompt is searched for few of the cases.
    openings = {one[start : start + _OPENING] for start in range(len(one))}
    for case in map(survey.cases.__getitem__, held):
        texts = [plain(leaf) for leaf in leaves(case.inputs) if isinstance(leaf, str)]
        longest = max(texts, key=len, default="")
        is_telling = len(longest.encode()) >= _TELLING_BYTES and longest[:_OPENING] in openings
        if is_telling and all(text in one and text in other for text in texts):
            yield case.id


def _origin(survey: Survey) -> Finding:
    if stated := survey.settings.origin.strip():
        return Finding("origin", True, f"The suite says: {stated}")
    unknown = sum(not (case.metadata or {}).get("origin") for case in survey.cases)
    evidence = f"{counted(unknown, 'case')} of unknown origin." if unknown else "Every case has `metadata.origin`."
    step = "Say where the cases came from in the suite's `audit.origin`, or in each one's `metadata.origin`."
    return Finding("origin", not unknown, evidence, step)
