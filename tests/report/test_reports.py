import csv
import io
import json
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from suites import answers, recorded_run

from evaltap import evaluate
from evaltap.report.blocks import Line, Table, Verbatim, percent
from evaltap.report.markdown import to_markdown

HOSTILE = '</script><img src=x onerror="document.title=1"> 3<5 \x1b]0;title\x07 [red]x[/red] a|b {{ 7*7 }} @octocat'


@pytest.fixture
def hostile():
    return recorded_run({HOSTILE: {"said": HOSTILE, "tags": [HOSTILE]}, "fine": "yes"})


def test_output_cannot_drive_the_terminal(hostile):
    text = hostile.report()
    assert "\x1b" not in text and "\x07" not in text
    assert "[red]x[/red]" in text and "\\x1b]0;title" in text


def test_output_is_not_markup_in_markdown(hostile):
    html = MarkdownIt("commonmark").enable("table").render(hostile.report("markdown"))
    assert "<img" not in html and "@octocat" not in html
    assert "&lt;/script&gt;&lt;img" in html and "a|b" in html


@given(st.text("ab *_`[]()<>|\\&#!~-+=1.\n", min_size=1).filter(str.strip))
def test_any_text_comes_through_markdown_as_it_is(text):
    parser, flat = MarkdownIt("commonmark").enable(["table", "strikethrough"]), " ".join(text.split())
    tokens = parser.parse(to_markdown([Line(text), Table(["h"], [[text]]), Verbatim(text)]))
    inline = [token.children for token in tokens if token.type == "inline"]
    assert [("".join(child.content for child in children)).replace("\u2060", "") for children in inline] == [
        flat,
        "h",
        flat,
    ]
    assert {child.type for children in inline for child in children} == {"text"}
    assert tokens[-1].content == f"{text}\n"


def test_junit_has_a_test_for_each_execution_and_the_gate(hostile):
    root = ElementTree.fromstring(hostile.report("junit"))
    assert (root.get("tests"), root.get("failures"), root.get("errors")) == ("3", "2", "0")
    assert "<img src=x" in root.find(".//failure").text


def test_junit_does_not_fail_a_build_that_the_gate_passed():
    root = ElementTree.fromstring(recorded_run(answers(10, {1}), gate={"min_pass_rate": 0.9}).report("junit"))
    assert (root.get("failures"), root.get("skipped")) == ("0", "1")


def test_csv_cells_are_never_formulas():
    said = ["=1+1", "+cmd|x", "-2+3", "@SUM(A1)", " =1", "\t=1", "-4", '한글, "quoted"\nline']
    recorded_run({f"c{n}": text for n, text in enumerate(said)}).export("out.csv", "csv")
    assert Path("out.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    with Path("out.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["output"] for row in rows] == [f"'{text}" for text in said[:6]] + said[6:]
    assert {row["equals.status"] for row in rows} == {"failed"}


def test_export_is_in_case_order_with_the_fixed_keys():
    def app(q):
        return 1 / q

    def small(answer):
        return {"score": answer < 1, "comment": "why"}

    results = evaluate(app, [{"id": str(q), "q": q} for q in (2, 0, 1)], [small], num_repetitions=2, max_concurrency=4)
    results.export(text := io.StringIO())
    rows = [json.loads(line) for line in text.getvalue().splitlines()]
    assert [(row["id"], row["repeat"]) for row in rows] == [(id, repeat) for id in "201" for repeat in (0, 1)]
    assert rows[0].keys() >= {"inputs", "output", "error", "evidence", "tool_calls"}
    assert rows[0]["scores"] == {"small": {"status": "passed", "value": 1, "reason": "why"}}
    assert (rows[2]["error"], rows[2]["scores"]) == ("ZeroDivisionError: division by zero", {})


def test_rounding_never_shows_a_perfect_or_an_empty_score():
    assert [percent(rate) for rate in (0, 1e-6, 0.5, 0.99999, 1)] == ["0%", "0.1%", "50%", "99.9%", "100%"]
