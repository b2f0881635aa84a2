import pytest
from hypothesis import given
from hypothesis import strategies as st

from evaltap import checks, evaluate
from evaltap.report.html.texts import differences, marked

texts = st.text("ab 한글.\n<", max_size=40)


def joined(pieces, *, marks=(True, False)):
    return "".join(text for text, is_marked in pieces if is_marked in marks)


@given(texts, texts)
def test_differences_lose_nothing_and_leave_only_shared_text_unmarked(before, after):
    old, new = differences(before, after)
    assert (joined(old), joined(new)) == (before, after)
    assert joined(old, marks=[False]) == joined(new, marks=[False])


@given(texts, st.lists(texts, max_size=3))
def test_marking_loses_nothing(text, phrases):
    assert joined(marked(text, phrases)) == text


@pytest.mark.parametrize(
    ("source", "answer", "claim"),
    [
        ("The ferry leaves at noon.", "The ferry leaves at noon. Dogs must wear hats.", "Dogs must wear hats"),
        ("배는 정오에 출발합니다.", "배는 정오에 출발합니다. 강아지는 모자를 씁니다.", "강아지는 모자를 씁니다"),
    ],
)
def test_the_claim_that_a_check_found_unsupported_is_marked(source, answer, claim):
    run = evaluate(lambda context: answer, [{"context": source}], [checks.supported()])
    report = run.report("html")
    assert f"<mark>{claim}</mark>" in report
    assert report.count("<mark>") == 2  # The other is the legend.
