from pathlib import Path

import requests
from commandline import evaltap
from dashboards import MARKUP

from evaltap import calibrate_check, evaluate, html_report
from evaltap.store import Store


def test_from_the_list_to_a_broken_case_whose_label_reaches_calibrate(page, dashboard, stored):
    page.goto(dashboard)
    page.click(f'a.row[href="/runs/{stored.after.id}"]')
    page.get_by_role("button", name="Compare").click()
    page.get_by_role("link", name="3 broke").click()
    assert page.locator(".pair .after mark").first.inner_text().strip() == "and more"
    page.get_by_role("link", name="c1", exact=True).click()
    page.wait_for_load_state()
    page.keyboard.press("l")
    page.get_by_label("Your name").fill("지민")
    page.keyboard.press("Enter")
    page.wait_for_url("**/label?*")
    page.keyboard.press("n")
    page.keyboard.type("pass, fine")
    page.keyboard.press("Escape")
    page.keyboard.press("p")
    page.get_by_role("link", name="See how the check agrees").click()
    assert page.locator("a.row").all_inner_texts() == ["c1"]

    found = calibrate_check(stored.after, "equals")
    assert (found.labels.people, found.disagreements) == (1, ["c1"])
    with Store() as store:
        assert [(each.by, each.note) for each in store.labels.of("equals")] == [("지민", "pass, fine")]


def test_markup_is_text_on_every_page_and_in_every_report(page, dashboard, stored):
    before, after, held = stored.before.id, stored.after.id, stored.held.id
    assert evaltap("report", after, "--out", "run.html").code == 0
    assert evaltap("compare", before, after, "--html", "compare.html").code == 0
    Path("ablation.html").write_text(html_report(stored.ablation), encoding="utf-8")
    paths = [
        "/",
        f"/runs/{after}",
        f"/runs/{after}/cases/1",
        f"/runs/{after}/cases/3",
        f"/runs/{after}/label?check=equals&by=x&case=1",
        f"/runs/{held}/label?check=(high stakes)&by=x",
        "/compare",
        f"/compare?base={before}&new={after}",
        f"/ablations/{stored.ablation.id}",
        "/calibration",
    ]
    reports = [Path(f"{name}.html").absolute().as_uri() for name in ("run", "compare", "ablation")]
    page.set_viewport_size({"width": 400, "height": 800})
    for address in [*(dashboard + path for path in paths), *reports]:
        page.goto(address)
        text, images, width = page.evaluate(
            "[document.querySelector('main').textContent, document.images.length, document.body.scrollWidth]"
        )
        assert (MARKUP in text, images, page.title().endswith("evaltap"), width) == (True, 0, True, 400), address
        if address in reports:
            assert page.locator("script, form, [href^='/']").count() == 0


def test_filters_live_in_the_address(page, dashboard, stored):
    page.goto(f"{dashboard}/runs/{stored.after.id}")
    page.get_by_label("Status").select_option("failed")
    page.wait_for_url("**status=failed*")
    page.get_by_role("columnheader").get_by_role("link", name="length").click()
    page.wait_for_url("**sort=*")
    page.reload()
    assert page.locator("a.row").all_inner_texts() == ["c2", "c1"]
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    page.wait_for_url("**/cases/2")


def test_a_run_is_seen_while_it_goes_on(page, dashboard):
    page.goto(f"{dashboard}/?suite=slow")
    assert "No runs here yet" in page.inner_text("main")
    seen = []

    def app(q):
        if q == 1:
            page.get_by_text("of 2 done").wait_for()
            seen.append(requests.get(dashboard + page.get_attribute("a.row", "href")).text)
        return q

    run = evaluate(app, [{"q": 0}, {"q": 1}], [lambda outputs: True], experiment_prefix="slow")
    assert "running" in seen[0]
    page.goto(f"{dashboard}/runs/{run.id}")
    assert page.locator("a.row").count() == 2
