"""The command that looks for a better prompt."""

from pathlib import Path

import evaltap
from evaltap.cli.output import Concurrency, Finished, Json, Markdown, complain, print_document
from evaltap.cli.running import Executor, Servers


def optimize(
    suite: Path = Path("suite.yaml"),
    /,
    *,
    budget: int | None = None,
    minutes: float | None = None,
    dollars: float | None = None,
    proposer: str | None = None,
    proposer_url: str | None = None,
    prompt: list[str] | None = None,
    guard: list[Path] | None = None,
    seed: int = 0,
    resume: bool = False,
    out: Path | None = None,
    verify: bool = False,
    variant: str | None = None,
    concurrency: Concurrency = None,
    executor: Executor = None,
    server: Servers = None,
    markdown: Markdown = None,
    json: Json = False,
) -> Finished:
    """Find a better prompt for the unchanged app, and prove it on held-out cases.

    Parameters
    ----------
    suite
        The suite file, or its folder.
    budget
        The most model calls to make, of any kind.
    minutes
        Start no model call after this long.
    dollars
        The most to spend on model calls.
    proposer
        The model that rewrites prompts. By default the app's own.
    proposer_url
        Its base URL.
    prompt
        Rewrite only the prompt with these words, or this tool's description. May be repeated.
    guard
        Another suite, which the winner must not make worse. May be repeated.
    seed
        The random seed of the search.
    resume
        Go on with the suite's last optimisation.
    out
        A new folder for the winner's files.
    verify
        Do not search: check that the app now sends the requests that were scored.
    variant
        With --verify, check the app under this variant.
    """
    from evaltap.core.errors import InputError
    from evaltap.report.optimization_view import optimization_blocks, verification_blocks

    has_limit = (budget, minutes, dollars) != (None, None, None)
    if verify and not has_limit:
        verification = evaltap.verify_adoption(suite, variant=variant)
        print_document(verification if json else None, list(verification_blocks(verification)), markdown)
        return Finished(verification.exit_code)
    if verify or not has_limit:
        raise InputError(
            "Give either a limit or --verify.", "To search, give --budget 500 (calls), --minutes or --dollars."
        )
    if variant or (proposer_url and not proposer):
        raise InputError("--variant goes with --verify." if variant else "--proposer-url goes with --proposer.")
    try:
        outcome = evaltap.optimize_suite(
            suite,
            budget=budget,
            minutes=minutes,
            dollars=dollars,
            proposer={"name": proposer, "url": proposer_url} if proposer_url else proposer,
            prompts=prompt or (),
            guards=guard or (),
            seed=seed,
            resume=resume,
            out=out,
            concurrency=concurrency,
            executor=executor,
            servers=server or (),
        )
    except KeyboardInterrupt:
        complain("Interrupted. Add --resume to go on without making the finished calls again.")
        return Finished(3, left_work_running=True)
    print_document(outcome if json else None, list(optimization_blocks(outcome)), markdown)
    return Finished(outcome.exit_code)
