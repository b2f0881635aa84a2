import csv
import io
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evaltap.datasets import read_cases

CLEAN = "question,expected\n\"It's 5, no?\",007\n'수도'는?,서울\n"
SEMICOLONS = "question;expected\nIt's 5, no?;007\n'수도'는?;서울\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        SEMICOLONS,
        SEMICOLONS.replace(";", "\t"),
        "sep=;\n" + SEMICOLONS,
        "Cases\n" + CLEAN,
        "Cases, March 2024\n\n" + CLEAN,
        "Cases, March;\n;\n" + SEMICOLONS,
        "Exported:,2024-05-01\nBy:,QA\n" + CLEAN,
        "# Exported today\n" + CLEAN,
        "```csv\n" + CLEAN + "```\n",
        CLEAN.replace("\n", "\n,\n\n"),
        CLEAN.replace("\n", ",,\r\n"),
        CLEAN.replace("\n'", "\nquestion,expected\n'"),
        ";question;expected\n0;It's 5, no?;007\n1;'수도'는?;서울\n",
        SEMICOLONS.replace(";", "; "),
        *[CLEAN.replace("expected", name) for name in ("Expected ", "EXPECTED", "ex\u200bpected", "ｅｘｐｅｃｔｅｄ")],
    ],
)
def test_files_as_people_save_them(read, text):
    rows = [{"question": "It's 5, no?", "expected": "007"}, {"question": "'수도'는?", "expected": "서울"}]
    assert read("a.csv", text) == read_cases(rows)


@pytest.mark.parametrize(
    "text",
    [
        "question\nHi, there\nYes, no\n",
        'question\n"Hi, there"\nYes, no\n',
        "# Exported: today\nquestion\nHi, there\nYes, no\n",
        'Our test cases\n\nquestion\n"Hi, there"\n"Yes, no"\n',
    ],
)
def test_one_column_with_commas(read, text):
    assert [case.inputs for case in read("a.csv", text)] == [{"question": "Hi, there"}, {"question": "Yes, no"}]


def test_a_value_that_is_a_reserved_word_is_not_the_header(read):
    assert [case.inputs for case in read("a.csv", "word\nfirst\ngroup\n")] == [{"word": "first"}, {"word": "group"}]
    assert len(read("a.csv", "word,kind\nfirst,a\ngroup,b\n")) == 2


def test_cells_of_reserved_columns(read):
    first, second, third = read(
        "a.tsv",
        "q\texpected\ttags\tmetadata\tchecks\n"
        '[1]\t["a", 1]\ta, b\t{"k": 1}\t[{"contains": "a"}]\n'
        "x\t \t['a', 'b']\t\tcontains: 1.10\n"
        '"Hi" she said\t[sic]\n',
    )
    assert (first.inputs, first.expected, first.metadata) == ({"q": "[1]"}, ["a", 1], {"k": 1})
    assert first.tags == second.tags == ("a", "b")
    assert (first.checks, second.checks) == (({"contains": "a"},), ({"contains": "1.10"},))
    assert (second.expected, second.metadata) == (None, None)
    assert (third.inputs, third.expected) == ({"q": '"Hi" she said'}, "[sic]")


def test_a_long_field_leaves_the_global_limit_alone(read):
    limit = csv.field_size_limit()
    [case] = read("a.csv", "q,expected\n" + "가" * 200_000 + ",a\n")
    assert (len(case.inputs["q"]), csv.field_size_limit()) == (200_000, limit)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('q,expected\n"a\nb",1\nHi, there,2\n', "a.csv:4: Cell 3, `2`, is under no column name."),
        ("q,a\nHi,there,you\nb,c\n", "a.csv:2: Cell 3"),
        ('q,expected\na,1\n"open,2\nb,3\n', "a.csv:3: A cell that starts with a double quote"),
        ("q,q\na,b\n", "a.csv:1: Two columns are named `q`."),
        ("q,expected,Expected\na,b,c\n", "Both `expected` and `Expected`"),
        ("q,expcted\na,b\n", "`expcted` looks like `expected`"),
        ("id,q\n1,a\n2,b\n1,c\n", "a.csv:4: The id `1` is also at a.csv:2."),
        ("q,metadata\na,hello\n", "a.csv:2: `metadata`: This must be a mapping."),
        ("colours\nred,blue\ngreen,black\n", "a.csv:1: `colours` could be a title"),
        ("q,expected\n", "a.csv: There are no cases."),
        ("", "a.csv: There are no cases."),
    ],
)
def test_refusals(refusal, text, message):
    assert message in refusal("a.csv", text)


def test_utf16_without_a_mark_is_refused(refusal):
    assert "UTF-16" in refusal("a.csv", "q,expected\na,b\n", "utf-16-le")


CELL = st.text("a가1,;\t|'\" \n#").filter(str.strip)


@given(st.lists(st.tuples(CELL, CELL), min_size=1), st.sampled_from(",;\t"))
def test_reads_what_the_csv_module_writes(rows, delimiter):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([("q", "expected"), *rows])
    Path("a.csv").write_bytes(text.getvalue().encode())
    assert [(case.inputs["q"], case.expected) for case in read_cases(Path("a.csv"))] == rows
