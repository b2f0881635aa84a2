import html
import re

import pytest
import requests
from commandline import evaltap
from dashboards import MARKUP, listed, serving
from echo_suites import app_suite, wait_until

from evaltap import calibrate_check, checks, compare_runs, evaluate, html_report, save_baseline
from evaltap.store import Store


@pytest.mark.parametrize(
    ("query", "cases"),
    [
        ({"q": "날씨"}, ["c0"]),
        ({"q": "\u1102\u1161\u11af씨"}, ["c0"]),
        ({"q": "MORE two"}, ["c2"]),
        ({"q": "[sure]"}, ["c2"]),
        ({"q": "t*t"}, []),
        ({"q": "%"}, ["c2"]),
        ({"status": "error"}, ["c3"]),
        ({"check": "equals"}, ["c1", "c2"]),
        ({"check": "equals", "tag": MARKUP}, ["c2"]),
        ({"check": "equals", "status": "passed", "tag": "odd", "sort": "-case"}, ["c9", "c7", "c5", "c11"]),
        ({"status": "failed", "sort": "check:length"}, ["c2", "c1"]),
        ({"status": "failed", "sort": "-check:length"}, ["c1", "c2"]),
        ({"status": "failed", "sort": 'no "such" column'}, ["c1", "c2"]),
        ({"page": 2}, []),
    ],
)
def test_search_filter_and_sort(dashboard, stored, query, cases):
    assert listed(f"{dashboard}/runs/{stored.after.id}", **query) == cases


def test_each_reason_leads_to_as_many_cases_as_it_counts(dashboard, stored):
    address = f"{dashboard}/runs/{stored.after.id}"
    reasons = re.findall(r'href="\?reason=(\w+)', requests.get(address).text)
    counts = [each.count for each in stored.after.summary.failures]
    assert counts
    assert [len(listed(address, reason=reason)) for reason in reasons] == counts


@pytest.mark.parametrize(
    ("path", "status", "text"),
    [
        ("/runs/zzz", 404, "The newest runs"),
        ("/runs/RUN/cases/12", 404, "no such case"),
        ("/runs/RUN/cases/0?repeat=16384", 404, "no such case"),
        ("/runs/RUN?page=x", 400, "whole number"),
        ("/runs/RUN/label?check=nope&by=x", 400, "It has equals"),
        ("/runs/RUN/label?check=equals", 400, "name"),
        ("/runs/RUN/calibration?check=length", 200, "have no labels"),
        ("/runs/RUN/cases/0/whole", 200, "서울 날씨는 맑음"),
        ("/runs/RUN/report", 200, "sha256-"),
        ("/compare/report?base=RUN&new=RUN", 200, "sha256-"),
        ("/ablations", 200, "/ablations/"),
        ("/ablations/zzz", 404, "no ablation"),
        ("/static/nothing.js", 404, "no page"),
    ],
)
def test_addresses(dashboard, stored, path, status, text):
    reply = requests.get(dashboard + path.replace("RUN", stored.after.id))
    assert (reply.status_code, text in reply.text) == (status, True)


def test_the_heat_map_marks_the_significant_cell(dashboard, stored):
    text = requests.get(f"{dashboard}/ablations/{stored.ablation.id}").text
    base, changed = (cell.run for cell in stored.ablation.cells)
    assert re.findall(r' significant"[^>]*>\s*<a href="([^"]*)', text) == [f"/compare?base={base}&amp;new={changed}"]


def label_all(dashboard, address, verdict):
    """Every page that the labeller saw."""
    pages, reply = [], requests.get(address)
    while found := re.search(r'name="output" value="(\w+)"', reply.text):
        pages.append(reply.text)
        reply = requests.post(reply.url, {"output": found[1], "verdict": verdict}, headers={"Origin": dashboard})
    assert reply.status_code == 200
    return pages


def test_a_sample_is_labelled_blind_and_gives_a_corrected_rate(dashboard, server):
    server.script = lambda request: '{"reason": "the judge speaks", "verdict": "fail"}'
    judge = checks.judge("It is kind.", model={"name": "openai/scripted", "url": server.url})
    run = evaluate(lambda q: q, [{"q": f"q{n}"} for n in range(14)], [judge])
    [check] = run.summary.checks
    assert "the judge speaks" in requests.get(f"{dashboard}/runs/{run.id}/cases/0").text

    pages = label_all(dashboard, f"{dashboard}/runs/{run.id}/label?check={check}&by=kim&size=10", "pass")
    whole = requests.get(dashboard + html.unescape(re.search(r'href="([^"]*whole[^"]*)', pages[0])[1])).text
    assert len(pages) == 10
    assert not re.search("the judge speaks|failed", "".join([*pages, whole]))

    kept = requests.post(f"{dashboard}/runs/{run.id}/calibration?check={check}", headers={"Origin": dashboard})
    assert "Pass rate, corrected" in kept.text
    with Store() as store:
        assert [each.state for each in store.labels.standings(run.run)] == ["calibrated"]
    found = calibrate_check(run)
    assert (found.selection, found.labels.people, found.agreement.value) == ("sample", 10, 0)


def test_a_held_action_is_reviewed(dashboard, stored):
    address = f"{dashboard}/runs/{stored.held.id}"
    [page] = label_all(dashboard, f"{address}/label?check=(high stakes)&by=reviewer", "fail")
    assert "Held: refund" in page
    assert "reviewer (person)" in requests.get(f"{address}/cases/1").text


def test_a_large_run_is_read_by_another_process_and_shown_in_previews(dashboard):
    cases = [{"id": f"c{n}", "n": n} for n in range(3)]
    before = evaluate(lambda n: "word " * 200_000 + "end", cases, [checks.contains("end")])
    after = evaluate(lambda n: "word " * 200_000 + f"needle{n}", cases, [checks.contains("end")])
    address, compare = f"{dashboard}/runs/{after.id}", f"{dashboard}/compare?base={before.id}&new={after.id}"
    assert requests.get(compare).status_code == 202
    wait_until(lambda: listed(address, q="needle1") == ["c1"] and requests.get(compare).status_code == 200)
    assert "<mark> needle2</mark>" in requests.get(compare).text
    assert all(len(requests.get(each).text) < 60_000 for each in (address, f"{address}/cases/1", compare))
    assert "needle1" in requests.get(f"{address}/cases/1/whole").text


def test_a_killed_run_shows_what_it_finished(dashboard):
    suite = app_suite("import os\ndef app(q): return q if q != 'q2' else os.kill(os.getpid(), 9)")
    evaltap("run", suite)
    text = requests.get(f"{dashboard}/runs/latest").text
    assert "its process was killed" in text
    assert listed(f"{dashboard}/runs/latest") == ["c0", "c1"]
    assert "2 of 3 done" in requests.get(dashboard).text


def test_pages_and_repeats_leave_no_execution_out(dashboard):
    run = evaluate(lambda n: n, [{"id": f"c{n}", "n": n} for n in range(30)], [lambda outputs: True], num_repetitions=2)
    address = f"{dashboard}/runs/{run.id}"
    assert listed(address) + listed(address, page=2) == [f"c{n}" for n in range(30) for _ in range(2)]
    assert 'aria-current="page">Repeat 1' in requests.get(f"{address}/cases/29?repeat=1").text


def test_a_comparison_with_a_baseline_file_has_a_report_without_the_store(dashboard, stored, monkeypatch):
    save_baseline(stored.before, out="before.json")
    save_baseline(stored.after, out="after.json")
    monkeypatch.delenv("EVALTAP_HOME")
    report = html_report(compare_runs("before.json", "after.json"))
    assert "c3" in report
    assert "this output is not in the store" in report


def test_a_run_prints_the_way_to_its_page(dashboard, monkeypatch):
    suite = app_suite("def app(q): return q")
    [link] = re.findall(r"Dashboard: (http\S+)", evaltap("run", suite).stderr)
    assert listed(link) == ["c0", "c1", "c2"]
    monkeypatch.delenv("EVALTAP_HOME")
    with serving() as empty:
        for path in ("/", "/compare", "/ablations", "/optimizations", "/calibration", "/monitoring"):
            assert "<code>evaltap " in requests.get(empty + path).text
    assert "Dashboard: evaltap view " in evaltap("run", suite).stderr
