"""The commands for production."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import evaltap
from evaltap.cli.output import Finished, Json, Markdown, complain, print_document

Variants = Annotated[Path | None, Parameter(help="A suite, or the variant.yaml that `optimize` wrote.")]
VariantName = Annotated[str | None, Parameter(help="The proxy applies this variant.")]
CanaryName = Annotated[str | None, Parameter(help="The proxy applies this variant instead, to a share of the traffic.")]
CanaryShare = Annotated[float | None, Parameter(help="That share. By default 0.1.")]
Host = Annotated[str, Parameter(help="The address to listen on. Any but loopback needs EVALTAP_TOKEN.")]
Port = Annotated[int, Parameter(help="The proxy's port. 0 takes any free one.")]


def proxy(
    upstream: str,
    /,
    *,
    variants: Variants = None,
    variant: VariantName = None,
    canary: CanaryName = None,
    canary_share: CanaryShare = None,
    host: Host = "127.0.0.1",
    port: Port = 7415,
    json: Json = False,
) -> Finished:
    """Stand in front of a model server and apply a variant, until Ctrl-C. Stores nothing.

    Parameters
    ----------
    upstream
        The base URL that the app uses now, such as https://api.openai.com/v1.
    """
    from evaltap.report.monitor_view import arm_blocks

    arms = evaltap.serve_proxy(
        upstream,
        variants=variants,
        variant=variant,
        canary=canary,
        canary_share=canary_share,
        host=host,
        port=port,
        on_ready=lambda url: _announce({"proxy": url}),
    )
    print_document({"arms": arms} if json else None, list(arm_blocks(arms)))
    return Finished(2 if any(arm.problem for arm in arms) else 0)


def monitor(
    suite: Path = Path("suite.yaml"),
    /,
    *,
    log: Annotated[list[Path] | None, Parameter(consume_multiple=True)] = None,
    follow: bool = False,
    upstream: str | None = None,
    otlp: int | None = None,
    host: Host = "127.0.0.1",
    port: Port = 7415,
    variants: Variants = None,
    variant: VariantName = None,
    canary: CanaryName = None,
    canary_share: CanaryShare = None,
    sample: float | None = None,
    webhook: str | None = None,
    exit_on_alert: bool = False,
    reset: bool = False,
    cases: Path | None = None,
    markdown: Markdown = None,
    json: Json = False,
) -> Finished:
    """Score production traffic with a suite's checks, and alert. With no source, show what was seen.

    Parameters
    ----------
    suite
        The suite file, or a folder with a suite.yaml.
    log
        Source: these JSON Lines files, with a trace on each line.
    follow
        Go on reading the logs as they grow.
    upstream
        Source: a proxy in front of the model server at this base URL.
    otlp
        Source: OpenTelemetry spans over HTTP on this port, usually 4318.
    sample
        The share of traces to score. By default all, or 0.1 with a judge.
    webhook
        Post each alert to this URL. By default EVALTAP_WEBHOOK.
    exit_on_alert
        Stop at the first alert. This stops the proxy too.
    reset
        Take the present as usual: close the alerts and warm up again.
    cases
        Add the failing inputs to this .jsonl file, as new cases.
    """
    from evaltap.core.errors import InputError
    from evaltap.core.words import counted
    from evaltap.report.monitor_view import monitor_blocks

    if cases and cases.suffix != ".jsonl":
        raise InputError("Cases are written as JSON Lines.", "End the name with .jsonl.", place=str(cases))
    has_source = bool(log or upstream or otlp is not None)
    if has_source or follow or reset or variants or variant or canary:
        status = evaltap.monitor_suite(
            suite,
            logs=log or (),
            follow=follow,
            upstream=upstream,
            otlp=otlp,
            host=host,
            port=port,
            variants=variants,
            variant=variant,
            canary=canary,
            canary_share=canary_share,
            sample=sample,
            webhook=webhook,
            exit_on_alert=exit_on_alert,
            reset=reset,
            on_ready=_announce,
        )
    else:
        status = evaltap.monitor_status(suite)
    print_document(status if json else None, list(monitor_blocks(status)), markdown)
    if cases:
        added = evaltap.cases_from_traffic(suite, cases)
        done = f"Added {counted(len(added), 'case')} to {cases}. Read them, and add `expected` if a check needs it."
        complain(done if added else "No failing input is new.")
    # Without a source, these ask for a job to be done and not for a verdict.
    return Finished(0 if (cases or reset) and not has_source else status.exit_code)


def _announce(urls: dict[str, str]) -> None:
    if "proxy" in urls:
        complain(f"Set the app's base URL to {urls['proxy']}")
    if "otlp" in urls:
        complain(f"Set the app's OTEL_EXPORTER_OTLP_ENDPOINT to {urls['otlp']}, with the protocol http/protobuf.")
