"""The proxy and the monitor, for production."""

import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from time import time

from msgspec import structs

from evaltap.core.case import Case
from evaltap.core.errors import InputError
from evaltap.core.jsondata import content_hash
from evaltap.core.secrets import Secrets
from evaltap.datasets import read_cases
from evaltap.expand.writing import case_lines, write_cases
from evaltap.monitor.applicable import split_checks
from evaltap.monitor.cases import failing_cases
from evaltap.monitor.service import Service, Sources
from evaltap.monitor.state import DAY_SECONDS, erase_expired, load_state
from evaltap.monitor.status import MonitorStatus, status_of
from evaltap.monitor.stopping import pause, run_until
from evaltap.monitor.variants import arms_of
from evaltap.monitor.watcher import Watcher
from evaltap.report.blocks import visible
from evaltap.store import Store, default_home
from evaltap.store.traffic import Traffic, monitored_suites
from evaltap.suite import Suite
from evaltap.suite.file import load_suite
from evaltap.tap.proxy_arms import Arm
from evaltap.tap.proxy_standing import ProxyPlan, StandingProxy

DEFAULT_PORT = 7415
_WEBHOOK_VARIABLE = "EVALTAP_WEBHOOK"


def serve_proxy(
    upstream: str,
    *,
    variants: str | Path | None = None,
    variant: str | None = None,
    canary: str | None = None,
    canary_share: float | None = None,
    host: str = "127.0.0.1",
    port: int = DEFAULT_PORT,
    stop: threading.Event | None = None,
    on_ready: Callable[[str], None] | None = None,
    on_notice: Callable[[str], None] | None = None,
) -> list[Arm]:
    """Stand in front of a model server and apply a variant, until `stop` is set or Ctrl-C. Nothing is stored.

    `on_ready` gets the base URL for the app. Returns how many calls the rest and the canary had.
    """
    plan = ProxyPlan(upstream, host, port, *arms_of({}, variants, variant, canary, canary_share))
    stopping = stop or threading.Event()

    async def serve() -> None:
        proxy = StandingProxy(plan, _masked(on_notice), None)
        url = await proxy.start()
        try:
            if on_ready:
                on_ready(url)
            await pause(stopping)
        finally:
            await proxy.close()

    run_until(stopping, serve())
    return [arm for arm in (plan.rest, plan.canary) if arm]


def monitor_suite(
    suite: str | Path,
    *,
    logs: str | Path | Sequence[str | Path] = (),
    follow: bool = False,
    upstream: str | None = None,
    otlp: int | None = None,
    host: str = "127.0.0.1",
    port: int = DEFAULT_PORT,
    variants: str | Path | None = None,
    variant: str | None = None,
    canary: str | None = None,
    canary_share: float | None = None,
    sample: float | None = None,
    webhook: str | None = None,
    exit_on_alert: bool = False,
    reset: bool = False,
    stop: threading.Event | None = None,
    on_ready: Callable[[dict[str, str]], None] | None = None,
    on_notice: Callable[[str], None] | None = None,
) -> MonitorStatus:
    """Score production traces with a suite's checks: to the end of the logs, or until `stop` is set or Ctrl-C.

    `on_ready` gets the URLs of the `proxy` and of the `otlp` listener. `on_notice` gets each alert and warning.
    """
    paths = [Path(log) for log in ([logs] if isinstance(logs, str | Path) else logs)]
    if follow and not paths:
        raise InputError("There is no log to follow.", "Name it with --log.")
    if upstream is None and (variants or variant or canary or canary_share):
        raise InputError("Only the proxy can apply a variant.", "Give the model server's address with --upstream.")
    loaded, notify = _for_monitoring(suite, sample), _masked(on_notice)
    arms = arms_of(loaded.variants, variants, variant, canary, canary_share)
    sources = Sources(paths, follow, ProxyPlan(upstream, host, port, *arms) if upstream else None, host, otlp)
    stopping = stop or threading.Event()
    with Store() as store:
        try:
            store.claim(f"monitor-{content_hash(loaded.name)}")
        except InputError:
            fix = "Stop it, and give one monitor all the sources."
            raise InputError(f"`{loaded.name}` is being monitored by another process.", fix) from None
        with closing(Watcher(loaded, store.home, store.secrets, notify, reset)) as watcher:
            service = Service(watcher, sources, stopping, webhook or os.environ.get(_WEBHOOK_VARIABLE))
            service.stops_on_alert = exit_on_alert
            if watcher.alerts.has_new_checks:
                notify("The checks have changed, so the warm-up begins again.")
            run_until(stopping, service.run(on_ready or (lambda _: None)))
            with Traffic(store.home, loaded.name, store.secrets) as traffic:
                return status_of(
                    loaded.name, traffic, watcher.state, watcher.faults.values(), bool(watcher.alerts.raised)
                )


def monitor_status(suite: str | Path) -> MonitorStatus:
    """What the suite's monitor has seen, whether or not it is running."""
    loaded = load_suite(suite)
    with _stored_traffic(loaded) as traffic:
        return status_of(loaded.name, traffic, load_state(traffic))


def cases_from_traffic(suite: str | Path, out: str | Path | None = None) -> list[Case]:
    """A new case for each failing input that is not among the suite's, or in `out`. They are added to that file."""
    loaded, path = load_suite(suite), Path(out) if out else None
    has_cases = path is not None and path.is_file() and path.suffix == ".jsonl" and bool(path.read_bytes().strip())
    with _stored_traffic(loaded) as traffic:
        cases = failing_cases(traffic, [*loaded.cases, *(read_cases(path) if path and has_cases else [])])
    if path and cases and has_cases:
        # The earlier ones may have been given expected answers since.
        gap = b"" if path.read_bytes().endswith(b"\n") else b"\n"
        with path.open("ab") as file:
            file.write(gap + case_lines(cases))
    elif path and cases:
        write_cases(cases, path)
    return cases


def _for_monitoring(path: str | Path, sample: float | None) -> Suite:
    suite = load_suite(path)
    if sample is not None:
        if not 0 < sample <= 1:
            raise InputError("The sample is a share above 0 and up to 1.", "Write 0.1 for 10%.")
        suite.monitor = structs.replace(suite.monitor, sample=sample)
    if not split_checks(suite)[0]:
        message = "Every check needs an expected answer, and production traces have none."
        fix = "Add one that does not, such as `json`, `language`, `no_personal_data` or a judge."
        raise suite.located(InputError(message, fix, path=("checks",)))
    return suite


@contextmanager
def _stored_traffic(suite: Suite) -> Iterator[Traffic]:
    if suite.name not in monitored_suites(default_home(), Secrets()):
        fix = "Give a source: --log, --upstream or --otlp."
        raise InputError(f"`{suite.name}` has not been monitored in {default_home()}.", fix)
    with Traffic(default_home(), suite.name, Secrets()) as traffic:
        # The file may have been given a shorter time since the monitor last ran.
        traffic.expire(time() - suite.monitor.keep_days * DAY_SECONDS, suite.name)
        erase_expired(traffic)
        yield traffic


def _masked(on_notice: Callable[[str], None] | None) -> Callable[[str], None]:
    secrets = Secrets()
    secrets.add_environment(os.environ)
    tell = on_notice or (lambda message: print(visible(message), file=sys.stderr))
    return lambda message: tell(secrets.mask_text(message))
