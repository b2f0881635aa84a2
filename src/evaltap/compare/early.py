"""Runs the most telling cases first, and stops once the full run's verdict is all but certain."""

from evaltap.compare.pairing import checks_in, counts, following_renames, match_cases, passes, stale_checks
from evaltap.compare.side import Side, SideCase, grades_of
from evaltap.core.score import Result
from evaltap.engine.session import Session
from evaltap.stats.stopping import EarlyStop


async def run_until_certain(session: Session, base: Side) -> bool | None:
    """Whether the full run would be significantly worse, or None if it has been run in full."""
    present = [SideCase(case.id, case.content_hash(), [], case.group) for case in session.cases]
    base = following_renames(base, {check.identity for check in session.suite.all_checks()})
    stale = stale_checks(base, session.run.evidence)
    shared: dict[int, set[str]] = {}
    members: dict[str | int, list[int]] = {}
    before: dict[str | int, list[bool | None]] = {}
    for in_base, position in match_cases(base.cases, present)[0]:
        old, case = base.cases[in_base], present[position]
        samples = base.grades_for(old)
        now = {check.identity for check in session.suite.checks_of(session.cases[position])}
        checks = checks_in(samples) & now - stale
        outcomes = [passes(grades, checks) for grades in samples]
        if counts(outcomes)[1]:
            shared[position] = checks
            members.setdefault(case.group or old.group or position, []).append(position)
            before.setdefault(case.group or old.group or position, []).extend(outcomes)
    if not members:
        await session.complete()
        return None

    clusters = list(members.values())
    stop = EarlyStop([counts(outcomes) for outcomes in before.values()])
    cluster_of = {position: index for index, cluster in enumerate(clusters) for position in cluster}
    seen: list[list[bool]] = [[] for _ in clusters]

    def enough(position: int, _: int, result: Result) -> bool:
        if position in cluster_of:
            index = cluster_of[position]
            seen[index].append(bool(passes(grades_of(result), shared[position])))
            if len(seen[index]) == len(clusters[index]) * session.run.repeats:
                stop.record(index, *counts(seen[index]))
        return stop.worse is not None and not seen[stop.order[-1]]

    order = [position for index in stop.order for position in clusters[index]]
    order += [position for position in range(len(present)) if position not in cluster_of]
    # A resumed run has some results already.
    if not any([enough(*stored) for stored in session.executions.results()]):  # noqa: C419 - each must be taken
        await session.complete(order, enough)
    if session.ended == len(present) * session.run.repeats:
        return None
    session.run.stopped = (
        f"it was stopped early, being all but certainly {'worse' if stop.worse else 'not significantly worse'}"
    )
    return stop.worse
