import os
import shutil
from dataclasses import dataclass

import pytest
from dashboards import MARKUP, serving
from echo_suites import chat, prompt_suite
from scripted_server import Answer, ScriptedServer

from evaltap import Results, ablate_suites, checks, evaluate
from evaltap.ablate.table import Ablation


@dataclass
class Stored:
    home: str
    before: Results
    after: Results
    held: Results
    ablation: Ablation


def script(request):
    if "refund" in request.user:
        return Answer(tool_calls=[("refund", {"why": MARKUP})])
    return f"wrong {MARKUP}" if "Err" in (request.system or "") else request.user


@pytest.fixture(scope="session")
def stored(tmp_path_factory):
    """Twelve cases that pass, the same with c1 and c2 broken and c3 crashed, a held action, and an ablation."""
    folder = tmp_path_factory.mktemp("dashboard")
    texts = ["서울 날씨는 맑음", f"one {MARKUP}", "two 100% [sure]", *(f"text {n}" for n in range(3, 12))]
    cases = [{"id": f"c{n}", "q": q, "expected": q, "tags": ["odd" if n % 2 else MARKUP]} for n, q in enumerate(texts)]
    with pytest.MonkeyPatch.context() as patch, ScriptedServer(script) as server:
        patch.chdir(folder)
        patch.setenv("EVALTAP_HOME", str(folder / "home"))

        def broken(q):
            if q == "text 3":
                raise ValueError(MARKUP)
            return chat(server.url, f"{q} and more" if q.startswith(("one", "two")) else q)

        def length(outputs):
            return len(outputs["output"])

        graded = [checks.equals(), length]
        before = evaluate(lambda q: chat(server.url, q), cases, graded, experiment_prefix="echo")
        after = evaluate(broken, cases, graded, experiment_prefix="echo")
        asks = [{"q": "hello", "expected": "hello"}, {"q": "refund", "expected": ""}]
        held = evaluate(lambda q: chat(server.url, q), asks, graded, high_stakes=["refund"], experiment_prefix=MARKUP)
        ablation = ablate_suites(prompt_suite(server, 12, variants={MARKUP: {"system": "Err."}}))
    return Stored(str(folder / "home"), before, after, held, ablation)


@pytest.fixture(scope="session")
def shared_dashboard(stored):
    with serving(home=stored.home) as address:
        yield address


@pytest.fixture
def dashboard(shared_dashboard, stored, monkeypatch):
    """The address of a real `evaltap view` of the stored runs, whose store the test's own calls use too."""
    monkeypatch.setenv("EVALTAP_HOME", stored.home)
    return shared_dashboard


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on the PATH")
    from playwright.sync_api import sync_playwright

    quiet = ["gpu", "quic", "background-networking", "component-update", "sync"]
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    with sync_playwright() as playwright:
        arguments = [f"--disable-{name}" for name in quiet]
        launched = playwright.chromium.launch(executable_path=chromium, args=arguments, chromium_sandbox=not is_root)
        yield launched
        launched.close()


@pytest.fixture
def page(browser, dashboard):
    """It fails the test on a console error, or on a request for anything but the dashboard or a file."""
    faults, opened = [], browser.new_page()
    opened.on("console", lambda message: message.type == "error" and faults.append(message.text))
    opened.on("pageerror", lambda error: faults.append(str(error)))
    opened.on("request", lambda sent: sent.url.startswith((f"{dashboard}/", "file:")) or faults.append(sent.url))
    yield opened
    opened.close()
    assert faults == []
