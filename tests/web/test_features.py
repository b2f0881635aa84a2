"""The pages of optimisations, audits and monitoring, and what deleting leaves of every page."""

import html
import re
import threading
from pathlib import Path

import pytest
import requests
import yaml
from commandline import PATIENCE_SECONDS, finish, start, write
from dashboards import MARKUP, listed, serving
from echo_suites import app_suite, logged, wait_until
from learning_models import is_proposal, learns_from_turns, rows
from monitoring import lines, watch, write_suite
from suites import prompt_suite

from evaltap import audit_run, delete_runs, optimize_suite, run_suite

CHECK = """
    open("log", "a").write("imported ")

    def lenient(outputs):
        return True
"""


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    """A dashboard whose store these tests may fill and empty."""
    home = str(tmp_path_factory.mktemp("features"))
    with serving(home=home) as address:
        yield address, home


@pytest.fixture
def dashboard(own, monkeypatch):
    monkeypatch.setenv("EVALTAP_HOME", own[1])
    return own[0]


def text_of(address, status=200):
    reply = requests.get(address)
    assert reply.status_code == status, reply.text
    return " ".join(html.unescape(re.sub("<[^>]*>", "", reply.text)).split())


def crawl(dashboard, first, within):
    """Every address that links lead to, of which none may be dead."""
    seen, waiting = set(), [dashboard + first]
    while waiting:
        if (address := waiting.pop()) not in seen:
            seen.add(address)
            reply = requests.get(address)
            assert reply.status_code == 200, address
            links = map(html.unescape, re.findall(r'href="(/[^"#]*)', reply.text))
            waiting += [dashboard + link for link in links if re.match(within, link)]
    return seen


def assert_shown_as_text(page, times):
    page.set_viewport_size({"width": 400, "height": 800})
    page.evaluate("document.querySelectorAll('details').forEach((each) => (each.open = true))")
    text, images, width = page.evaluate(
        "[document.querySelector('main').textContent, document.images.length, document.body.scrollWidth]"
    )
    assert (text.count(MARKUP) >= times, images, width) == (True, 0, 400), page.url


@pytest.fixture
def improved(dashboard, server):
    server.script = learns_from_turns
    cases = [each | {"q": each["q"] + MARKUP} for each in rows()]
    return optimize_suite(prompt_suite(server, cases, name=MARKUP), budget=120)


def test_an_optimisation_leads_to_its_test_cases_and_files_until_it_is_deleted(dashboard, improved):
    root, comparison = f"/optimizations/{improved.id}", improved.comparison
    text = text_of(dashboard + root)
    assert f"Improved. {improved.reason}" in text
    assert "0% → 100% +100 points On 8 test cases" in text
    assert f"{improved.calls} model calls (app" in text
    assert all(each.description in text for each in improved.tried if not each.rejected)
    assert requests.get(dashboard + root).text.count('class="ring"') == 2
    saved = requests.get(f"{dashboard}{root}/files/variant.yaml").text
    assert yaml.safe_load(saved) == yaml.safe_load(Path(improved.store, "winner/variant.yaml").read_text())
    assert "no file" in text_of(f"{dashboard}{root}/files/journal.json", 404)

    compare = f"{root}/compare?base={comparison.base}&new={comparison.new}"
    assert sorted(listed(dashboard + compare)) == sorted(comparison.fixed)
    # A link that left out the optimisation would be looked for in the wrong store.
    reached = crawl(dashboard, compare, rf"/runs|/compare.|{root}/runs/{comparison.new}(?!/cases/[1-9])")
    assert f"{dashboard}{root}/runs/{comparison.new}/cases/0" in reached

    delete_runs(improved.id, force=True)
    assert improved.id not in text_of(f"{dashboard}/optimizations")
    for path in (root, compare, f"/optimizations/deleted-{improved.id}"):
        assert "no optimisation" in text_of(dashboard + path, 404)
    home = Path(improved.store).parents[1]
    assert not any(b"test-case" in path.read_bytes() for path in home.rglob("*") if path.is_file())


def test_an_unproven_candidate_is_not_handed_over(dashboard, server):
    server.script = lambda r: "?" if "test-case" in r.user else learns_from_turns(r)
    outcome = optimize_suite(prompt_suite(server, rows()), budget=120)
    text = text_of(address := f"{dashboard}/optimizations/{outcome.id}")
    assert ("No proven gain." in text, "which is not proven" in text, "winner" in text) == (True, True, False)
    text_of(f"{address}/files/variant.yaml", 404)


def test_an_optimisation_is_seen_running_and_then_stopped(dashboard, server):
    asked, killed = threading.Event(), threading.Event()

    def script(request):
        if is_proposal(request):
            asked.set()
            killed.wait()
        return "?"

    server.script = script
    process = start("optimize", prompt_suite(server, rows(), name="killed"), "--budget", 120)
    try:
        wait_until(asked.is_set)
        address = (
            dashboard + re.search(r'class="row" href="([^"]*)', requests.get(f"{dashboard}/optimizations").text)[1]
        )
        assert re.search(r"Running. It has made [1-9]\d* model calls", text_of(address))
    finally:
        process.kill()
        finish(process)
        killed.set()
    assert "Stopped. It has no outcome" in text_of(address)


def order_audit(dashboard, run):
    address = requests.post(f"{dashboard}/runs/{run.id}/audit", headers={"Origin": dashboard}).url
    wait_until(lambda: requests.get(address).status_code != 202)
    return address


def test_only_a_post_runs_the_checks_and_an_old_audit_is_not_offered(dashboard):
    log = Path("log").absolute()
    write({"checks.py": CHECK.replace("log", str(log))})
    run = run_suite(app_suite("def app(q): return q", checks=[{"python": "checks.py:lenient"}]))
    log.unlink()
    start_page = f"{dashboard}/runs/{run.id}/audit"
    for address in (start_page, f"{start_page}?made=x", f"{start_page}/report"):
        assert "runs your checks" in text_of(address)
    assert (requests.post(start_page).status_code, logged(log)) == (403, [])

    first = order_audit(dashboard, run)
    text = text_of(first)
    assert logged(log) == ["imported"]
    assert all(f"{each.status}{each.name} " in text for each in audit_run(run).requirements)
    assert "Audit failed" in text_of(first.replace("/audit", "/audit/report"))
    assert "Audit failed" not in text_of(start_page)

    Path("suite.yaml").write_text("chekcs: []")
    assert "suite.yaml:1" in text_of(order_audit(dashboard, run), 400)
    assert "Audit failed" not in text_of(first)


def test_monitoring_shows_the_stored_traffic_without_its_suite(dashboard):
    write_suite(monitor={"min_pass_rate": 0.9})
    watch([*lines("+" * 70 + "-" * 30, seconds=1.5, tokens=340), {"question": "Why?", "error": "it broke"}])
    Path("suite.yaml").unlink()
    text = text_of(address := f"{dashboard}/monitoring?suite=shop")
    for shown in (
        "The pass rate is below 90.0%",
        "69.3% 95% interval",
        "App errors1 of 101",
        "1.5 s",
        "340",
        "it broke",
    ):
        assert shown in text
    assert "No alert is open" not in text
    pages = [requests.get(f"{address}&page={number}").text for number in (1, 2)]
    assert ([each.count("card trace") for each in pages], pages[0].count("<circle class")) == ([20, 11], 3)
    assert "has not been monitored" in text_of(f"{dashboard}/monitoring?suite=other", 404)


def test_a_deleted_run_is_on_no_page(dashboard):
    suite = app_suite("def app(q): return q", 1, name="pruned")
    kept, gone = run_suite(suite), run_suite(suite)
    newest = run_suite(suite, against=gone.id)
    assert listed(f"{dashboard}/runs/{gone.id}") == ["c0"]
    delete_runs(gone)
    for address in crawl(dashboard, "/?suite=pruned", f"/runs/({kept.id}|{gone.id}|{newest.id})|/compare|/calibration"):
        assert not re.search(f'(href|value)="[^"]*{gone.id}', requests.get(address).text), address
    assert f'value="{kept.id}" selected' in requests.get(f"{dashboard}/runs/{newest.id}").text
    for path in (f"/runs/{gone.id}", f"/runs/{gone.id}/audit", f"/compare?base={gone.id}&new={newest.id}"):
        assert f"Run {gone.id} was deleted" in text_of(dashboard + path, 404)


def test_markup_is_text_on_these_pages_too(page, dashboard, improved):
    page.goto(f"{dashboard}/optimizations")
    assert_shown_as_text(page, 1)
    page.click(f'a.row[href$="{improved.id}"]')
    page.wait_for_url(f"**/{improved.id}")
    assert_shown_as_text(page, 2)
    page.get_by_role("link", name="Test cases, before and after").click()
    page.wait_for_url("**/compare?*")
    assert_shown_as_text(page, 8)

    run = run_suite(app_suite("def app(q): return q", audit={"known_limits": [MARKUP], "waive": {"size": MARKUP}}))
    page.goto(f"{dashboard}/runs/{run.id}")
    page.get_by_role("link", name="Audit").click()
    page.get_by_role("button", name="Audit this run").click()
    page.get_by_text("Known limits").wait_for(timeout=PATIENCE_SECONDS * 1000)
    assert_shown_as_text(page, 2)

    write_suite(name=f"watched {MARKUP}")
    watch([{"id": MARKUP, "question": MARKUP, "output": f"sorry {MARKUP}", "model": MARKUP, "canary": MARKUP}])
    page.goto(requests.Request("GET", f"{dashboard}/monitoring", params={"suite": f"watched {MARKUP}"}).prepare().url)
    assert_shown_as_text(page, 5)

    # New traffic updates the figures, and leaves the trace that is open where it is.
    watch(lines("--"))
    page.get_by_text("3 traces, 3 scored").wait_for(timeout=PATIENCE_SECONDS * 1000)
    assert page.locator(".trace").count() == page.locator(".trace[open]").count() == 1
