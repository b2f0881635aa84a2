"""Requirements on what the numbers can show: their interval, the drop that they would reveal, and the baseline."""

from collections import Counter
from collections.abc import Iterator
from math import ceil, sqrt

from evaltap.audit.findings import Finding, in_points, named, share, unless
from evaltap.audit.survey import Survey
from evaltap.core.comparison import Comparison
from evaltap.core.gate import Gate
from evaltap.core.words import counted
from evaltap.stats.rates import Z_95, rate_interval
from evaltap.stats.search import boundary

_Z_POWER = 0.8416212335729143  # 80%


def precision_findings(survey: Survey, comparison: Comparison | None) -> Iterator[Finding]:
    yield _interval(survey)
    is_own = comparison is not None and _shares_traces(survey, comparison)
    yield _detectable_drop(survey, None if is_own else comparison)
    step = "Run the last release's app, and audit with `--against ITS_RUN`."
    if comparison is None:
        yield Finding("baseline", False, "The run was not compared with an earlier one.", step)
    elif is_own:
        yield Finding("baseline", False, f"The baseline {comparison.base} has this run's own outputs.", step)
    else:
        low, high = (f"{end * 100:+.1f}" for end in comparison.interval)
        evidence = (
            f"Against {comparison.base}, on {counted(comparison.cases, 'case')}: {comparison.verdict}, "
            f"{comparison.difference * 100:+.1f} points ({low} to {high})."
        )
        yield unless("baseline", _regressions(survey, comparison), evidence)


def detectable_drop(cases: float, noise: float) -> float:
    """The least drop that the paired test finds four times in five. Above 1, it finds none.

    `noise` is the share of cases that flip by chance, either way, between two runs of one app. This is the power of
    McNemar's test, with a correction for continuity as far as there is noise.
    """

    def is_found(drop: float) -> bool:
        flipped = noise + drop
        return cases * drop - noise / flipped >= (Z_95 + _Z_POWER) * sqrt(cases * flipped)

    return boundary(is_found, 0.0, 2.0)


def _interval(survey: Survey) -> Finding:
    repeats, most = survey.run.repeats, survey.settings.max_margin
    clusters = Counter(
        (float(sum(map(survey.passes.__getitem__, each))), len(each) * repeats) for each in survey.families
    )
    low, high = rate_interval(clusters)
    margin = (high - low) / 2
    evidence = (
        f"The pass rate is {share(survey.summary.pass_rate)}, with a 95% interval of {share(low)} to {share(high)}: "
        f"a margin of {in_points(margin)}, where {in_points(most)} are allowed."
    )
    return Finding("interval", margin <= most, evidence, "Add independent cases: four times as many halve the margin.")


def _detectable_drop(survey: Survey, comparison: Comparison | None) -> Finding:
    most, noise = survey.settings.max_drop, _noise(survey, comparison)
    sizes = [len(members) for members in survey.families]
    # Groups of unequal size are worth fewer than their number.
    drop = detectable_drop(sum(sizes) ** 2 / sum(size * size for size in sizes), noise or 0.0)
    if drop > survey.summary.pass_rate:
        step = "Add cases that the app passes: a case that already fails cannot break."
        evidence = f"With only {counted(sum(map(bool, survey.passes)), 'passing case')}, no drop is sure to be found."
        return Finding("detectable_drop", False, evidence, step)
    evidence = f"The smallest drop that a comparison would find, four times in five, is {in_points(drop)}"
    steps = []
    if drop > most:
        needed = 10 ** boundary(lambda power: detectable_drop(10**power, noise or 0.0) <= most, 0.0, 9.0)
        steps.append(f"To find one of {in_points(most)}, have about {ceil(needed):,} independent cases.")
    if noise is None:
        steps.append("Measure how much the answers vary, with `repeats: 2` or a baseline.")
        evidence += " at best: how much the answers vary is unknown."
    else:
        evidence += f", as {share(noise)} of the cases flip by chance."
    return Finding("detectable_drop", not steps, evidence, " ".join(steps))


def _noise(survey: Survey, comparison: Comparison | None) -> float | None:
    """None if nothing shows it."""
    if (repeats := survey.run.repeats) > 1:
        disagreeing = sum(2 * passes * (repeats - passes) for passes in survey.passes) / (repeats * (repeats - 1))
        return disagreeing / len(survey.passes) / repeats
    if comparison and comparison.cases:
        # What a real change does goes one way. Chance goes both ways alike.
        down, up = comparison.broke + comparison.less_reliable, comparison.fixed + comparison.more_reliable
        return 2 * min(len(down), len(up)) / comparison.cases
    return None


def _shares_traces(survey: Survey, comparison: Comparison) -> bool:
    base, own = survey.store.get(comparison.base), survey.run.traces_from or survey.run.id
    if comparison.base in (own, survey.run.id) or (base is not None and base.traces_from == own):
        return True
    if base is None or base.replay == "live" or not (base.summary and base.summary.calls.replayed):
        return False
    # A replay takes the newest stored replies, so a later one of the same app has the run's.
    first, replaying = (survey.store.get(each.traces_from or each.id) or each for each in (survey.run, base))
    return replaying.number > first.number and (base.target, base.overrides) == (first.target, first.overrides)


def _regressions(survey: Survey, comparison: Comparison) -> Iterator[tuple[str, str]]:
    look = f"See `evaltap compare {comparison.base} {comparison.new}`."
    for doubt in comparison.doubts:
        yield doubt, "Compare two complete runs that have the same checks."
    if comparison.verdict == "worse":
        yield f"The pass rate fell significantly from {comparison.base}, by {in_points(-comparison.difference)}.", look
    elif comparison.cases and comparison.drop_not_ruled_out > survey.settings.max_drop:
        drop, cases = in_points(comparison.drop_not_ruled_out), counted(comparison.cases, "case")
        yield f"On the {cases} shared with {comparison.base}, a drop of {drop} is not ruled out.", "Share more cases."
    for name in comparison.dropped:
        yield f"The {name} fell significantly.", look
    if missing := comparison.unshared.missing_cases:
        yield f"The run lacks cases of the baseline: {named(missing)}.", "If that is meant, make a new baseline."
    broke = comparison.rechecked.confirmed if comparison.rechecked else comparison.broke
    broke = list(dict.fromkeys([*broke, *comparison.unshared.stopped_passing]))
    if len(broke) > (survey.run.gate or Gate()).allow_broken:
        step = "Fix them, or raise `gate.allow_broken`. `evaltap run --against` tells flaky cases from broken ones."
        yield f"{counted(len(broke), 'case')} stopped passing: {named(broke)}.", step
