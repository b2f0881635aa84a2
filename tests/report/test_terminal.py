import io

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from evaltap.report.blocks import Line, Table
from evaltap.report.terminal import print_blocks


class Terminal(io.StringIO):
    def isatty(self):
        return True


def shown(*blocks):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COLUMNS", "80")
        patch.setenv("TERM", "dumb")
        print_blocks(blocks, out := Terminal())
    return out.getvalue().splitlines()


WORDS = st.sampled_from(["환불", "도착했는데", "inconclusive", "customer-support-refund-policy-2026-case-003", "7"])
TEXTS = st.lists(WORDS, min_size=1, max_size=12).map(" ".join)


@given(st.lists(st.lists(TEXTS, min_size=4, max_size=4), min_size=1, max_size=3), TEXTS)
def test_everything_fits_80_columns_with_no_word_split_or_lost(rows, text):
    lines = shown(Table(["A", "B", "C", "D"], rows, (1,)), Line(text))
    assert max(map(cell_len, lines)) <= 80
    words = [word for line in lines for word in line.split() if word.rstrip(":") not in "ABCD" and word[0] != "─"]
    assert sorted(words) == sorted(" ".join([*(cell for row in rows for cell in row), text]).split())


def test_a_column_that_does_not_fit_goes_below_its_row():
    lines = shown(Table(["Case", "N", "Why"], [["가나", "12", "x" * 71]], (1,)))
    assert lines == ["Case    N", "─" * 9, "가나   12", f"    Why: {'x' * 71}"]
