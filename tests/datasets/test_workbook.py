from datetime import date, datetime
from pathlib import Path
from zipfile import ZipFile

import pytest
from openpyxl import Workbook

from evaltap.core.errors import InputError
from evaltap.datasets import read_cases


def workbook(**sheets):
    book = Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return book


def cases_of(book, **options):
    book.save("a.xlsx")
    return read_cases(Path("a.xlsx"), **options)


def test_a_sheet_gives_the_same_cases_as_csv(read):
    book = workbook(Notes=[["Read me"]], Data=[["Title"], [], [None, "q", "group", "Expected "], [None, 3, 7.0, "네"]])
    assert cases_of(book) == read("a.csv", "q,group,expected\n3,7,네\n")


@pytest.mark.parametrize(
    ("value", "number_format", "text"),
    [
        (0.1 + 0.2, "General", "0.3"),
        (0.00001, "General", "0.00001"),
        (1234567890123456, "General", "1234567890123456"),
        (501, "00000", "00501"),
        (1012345678, "000\\-0000\\-0000", "010-1234-5678"),
        (-1.1, "0.00", "-1.10"),
        (3.14159, "0.00", "3.14159"),
        (0.5, "0%", "50%"),
        (0.07, "0.0%", "7.0%"),
        (1200, "#,##0", "1200"),
        (True, "General", "TRUE"),
        (date(2024, 3, 5), "d/m/yy", "2024-03-05"),
        (datetime(2024, 3, 5, 9, 30), "d/m/yy h:mm", "2024-03-05 09:30:00"),
    ],
)
def test_cells_become_text(value, number_format, text):
    book = workbook(Data=[["q", "expected"], ["a", value]])
    book["Data"]["B2"].number_format = number_format
    assert cases_of(book)[0].expected == text


def test_a_merged_cell_belongs_to_each_row():
    book = workbook(Data=[["q", "expected"], ["a", "yes"], ["b"], ["c"]])
    book["Data"].merge_cells("B2:B3")
    assert [case.expected for case in cases_of(book)] == ["yes", "yes", None]


def test_several_tables_need_a_choice():
    book = workbook(Old=[["q", "expected"], ["a", 1]], New=[["q", "expected"], ["b", 2]])
    assert cases_of(book, sheet="new")[0].inputs == {"q": "b"}
    for options in ({}, {"sheet": "Newer"}):
        with pytest.raises(InputError, match="Old, New"):
            cases_of(book, **options)


@pytest.mark.parametrize("value", ["#N/A", "=1+1"])
def test_a_cell_with_no_value_is_not_taken_for_empty(value):
    with pytest.raises(InputError, match=r"a\.xlsx, sheet Data, row 3: Cell 2 holds an error"):
        cases_of(workbook(Data=[["q", "expected"], ["a", 1], ["b", value]]))


def test_a_stray_cell_far_away_is_refused():
    book = workbook(Data=[["q"], ["a"]])
    book["Data"]["ZZ500000"] = "x"
    with pytest.raises(InputError, match="spans over"):
        cases_of(book)


def test_opendocument():
    row = '<table:table-row><table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    rows = "".join(row.format(text) + "</table:table-row>" for text in ("q", "007"))
    with ZipFile("a.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="Data">{rows}</table:table>')
    assert read_cases(Path("a.ods")) == read_cases([{"q": "007"}])


def test_a_file_that_is_no_workbook(refusal):
    assert "a.xlsx: This cannot be read as a workbook" in refusal("a.xlsx", "q\na\n")
