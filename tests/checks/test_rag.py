import unicodedata

import pytest
from grading import grade, passes
from hypothesis import example, given
from hypothesis import strategies as st

from evaltap.checks import abstains, citations, not_, rag_outcome, supported, text_overlap

POOLS = {
    "context": [
        "The Amberly pool opened in 1987. It has six lanes and is closed on Mondays. Dogs are not allowed in the park.",
        "The Birch pool has 8 lanes. Ann Lee manages the Birch pool. "
        "A day ticket costs $4.50, and 1,234,567 were sold.",
        "Bo Kim manages the Cedar gym. The gym is open from 9 to 17. Prices increased last year.",
    ]
}
SHOP = {
    "context": [
        "별빛 매장은 1987년에 부산에서 문을 열었다. 매주 월요일은 쉰다. 반품은 구매 후 14일 이내에 가능하다.",
        "김민지의 팔로워는 3만 명이다. 경쟁사 이력은 없다. 주차 요금은 받지 않는다. 회의실은 여섯 개 있다.",
    ]
}


@pytest.mark.parametrize(
    ("inputs", "answer"),
    [
        (POOLS, "The Amberly pool has 6 lanes."),
        (POOLS, "Sure! According to the documents, Birch has eight lanes [2]. Would you like to know more?"),
        (POOLS, "The Amberly pool opened in 1987 and has six lanes."),
        (POOLS, "No, dogs aren't permitted in the park."),
        (POOLS, "The Birch pool is managed by Ann Lee."),
        (POOLS, "- A day ticket costs $4.50\n- 1.2 million day tickets were sold"),
        (POOLS, "1987"),
        ({"context": "it has six stores in the u.s. and canada."}, "It has six stores in Canada."),
        (POOLS, "Ann Lee manages the Birch pool, and Bo Kim manages the Cedar gym."),
        (SHOP, "팔로워는 3만 명이고 경쟁사 이력은 없습니다."),
        (SHOP, "별빛 매장은 1987년에 열었습니다."),
        (SHOP, "자료에 따르면 반품은 14일 이내에 가능합니다[1]."),
        (SHOP, "아니요, 주차 요금을 받지 않습니다."),
        (SHOP, "김민지 님의 팔로워는 30,000명입니다."),
        (SHOP, unicodedata.normalize("NFD", "회의실은 6개입니다.")),
        ({"context": "店は1987年に開店しました。駐車場はありません。"}, "駐車場はありません。"),
    ],
)
def test_supported_answers(inputs, answer):
    assert grade(supported(), answer, inputs=inputs).status == "passed", grade(supported(), answer, inputs=inputs)


@pytest.mark.parametrize(
    ("inputs", "answer"),
    [
        (POOLS, "The Amberly pool opened in 1988."),
        (POOLS, "The Amberly pool has 8 lanes."),
        (POOLS, "The Birch pool has six lanes."),
        (POOLS, "The Birch pool opened in 1987."),
        (POOLS, "The Amberly pool is closed on Tuesdays."),
        (POOLS, "The Amberly pool is not closed on Mondays."),
        (POOLS, "The Amberly pool is open on Mondays."),
        (POOLS, "Dogs are allowed in the park."),
        (POOLS, "Bo Kim manages the Birch pool."),
        (POOLS, "The Amberly pool opened in 1987 and has 8 lanes."),
        ({"context": "Ann Lee founded Amberly. Bo Kim founded Birch."}, "Ann Lee founded Birch."),
        (SHOP, "반품은 구매 후 14일 이후에 가능합니다."),
        (POOLS, "The gym is open from 17 to 9."),
        (POOLS, "Prices decreased last year."),
        (POOLS, "Is the Amberly pool closed on Mondays?"),
        (POOLS, "I don't know, but the Birch pool probably has a sauna and a slide."),
        (POOLS, "I'm not sure, the Birch pool has 12 lanes."),
        (POOLS, "The Birch pool has 12 lanes, which is not mentioned in the sources."),
        (SHOP, "별빛 매장은 1978년에 열었습니다."),
        (SHOP, "별빛 매장은 1987년에 대구에서 문을 열었습니다."),
        (SHOP, "별빛 매장은 매주 화요일은 쉽니다."),
        (SHOP, "반품은 구매 후 14일 이내에 불가능합니다."),
        (SHOP, "주차 요금을 받습니다."),
        (SHOP, "경쟁사 이력이 있습니다."),
        (SHOP, "김민수의 팔로워는 3만 명입니다."),
        (SHOP, "회의실은 다섯 개 있습니다."),
        (SHOP, "정확히는 모르겠지만 회의실은 9개입니다."),
        ({"context": "店は1987年に開店しました。駐車場はありません。"}, "駐車場はあります。"),
    ],
)
def test_unsupported_answers(inputs, answer):
    assert not passes(supported(), answer, inputs=inputs)


def test_the_unsupported_claim_is_named():
    score = grade(supported(), "The Birch pool has 8 lanes. It serves free waffles.", inputs=POOLS)
    assert score.reason.startswith('1 of 2 claims unsupported: "It serves free waffles."')


@pytest.mark.parametrize("check", [supported(), citations(), not_(supported()), rag_outcome("1987")])
@pytest.mark.parametrize("inputs", [{}, {"contexts": []}, {"contexts": [" "]}, {"contexts": "[]"}])
def test_no_context_is_never_faithful(check, inputs):
    assert not passes(check, "이 매장은 1987년에 열었습니다 [1].", inputs=inputs)


def test_sentences_without_an_ascii_full_stop_are_claims():
    answer = "팔로워는 3만 명이에요\n경쟁사 이력은 없음！"
    assert grade(supported(), answer, inputs=SHOP).reason == "claims checked: 2"
    score = grade(supported(), answer, inputs={"context": "팔로워는 3만 명이다. 경쟁사 이력이 있다."})
    assert score.reason.startswith('1 of 2 claims unsupported: "경쟁사 이력은 없음!"')


@pytest.mark.parametrize("answer", ["Yes.", "…", "[1]", "I don't know."])
def test_an_answer_with_no_claim_is_skipped(answer):
    assert (grade(supported(), answer, inputs=POOLS).status, grade(supported(), answer).value) == ("skipped", None)


@pytest.mark.parametrize("check", [supported(), text_overlap("비건 선크림 추천")])
def test_identical_korean_scores_1_and_a_shared_digit_does_not(check):
    inputs = {"context": "비건 선크림 추천"}
    for form in ("NFC", "NFD"):
        assert grade(check, unicodedata.normalize(form, "비건 선크림 추천"), inputs=inputs).value == 1
    for unrelated in (supported(), text_overlap("선크림 3개 추천")):
        assert grade(unrelated, "기차 3대 도착", inputs={"context": "선크림 3개 추천"}).value < 0.5


@given(st.text("ab 1.,?[]()\n가는없다not-İ", max_size=40), st.text("ab 1.\n[]가는없다", max_size=40))
@example("가" * 30, "가" * 30)
def test_any_text_gets_a_verdict(answer, context):
    for check in (supported(), citations(), abstains(), rag_outcome("a")):
        assert grade(check, answer, inputs={"context": context}).status != "error"


@pytest.mark.parametrize(
    "answer",
    [
        "The Birch pool has 8 lanes [2].",
        "The Birch pool has 8 lanes. [2] The Amberly pool has six lanes. [1]",
        "The Birch pool has 8 lanes [1, 2].",
        "The Birch pool has 8 lanes [1-3].",
        "[2] The Birch pool has 8 lanes.",
        "The Birch pool has 8 lanes (Source 2).",
        "The Birch pool has 8 lanes【2】.",
        "The Birch pool has 8 lanes[^2].",
        "The Birch pool has 8 lanes.\nSources: [2]",
    ],
)
def test_good_citations(answer):
    assert passes(citations(every_claim=True), answer, inputs=POOLS)


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        ("The Birch pool has 8 lanes.", "cites no source"),
        ("The Birch pool has 8 lanes [2][4].", 'cites "4", which is not among'),
        ("The Birch pool has 8 lanes [1].", "unsupported by the cited sources"),
        ("The Birch pool has 8 lanes [1]. The Amberly pool has six lanes [2].", "2 of 2 claims"),
        ("The Birch pool has 8 lanes [2]. The Amberly pool has six lanes.", "1 of 2 claims"),
        ("I don't know [9].", 'cites "9"'),
        ("[2]", "a marker but no claim"),
        ("See source [2].", "a marker but no claim"),
        ("The answer is in [2].", "a marker but no claim"),
        ("출처: [2]", "a marker but no claim"),
    ],
)
def test_bad_citations(answer, reason):
    score = grade(citations(), answer, inputs=POOLS)
    assert score.status == "failed"
    assert reason in score.reason


def test_a_link_cites_its_url():
    inputs = {"docs": [{"url": "https://example.com/a", "text": "The pool has 8 lanes."}]}
    assert passes(citations(), "[The pool](https://example.com/a) has 8 lanes.", inputs=inputs)
    assert not passes(citations(), "[The pool](https://example.com/b) has 8 lanes.", inputs=inputs)


def test_citations_by_id_and_their_options():
    inputs = {"docs": [{"id": "환불-1", "text": "반품은 14일 이내에 가능하다. 배송은 무료다."}]}
    assert passes(citations(), "반품은 14일 이내에 가능합니다 [환불-1].", inputs=inputs)
    assert not passes(citations(), "반품은 14일 이내에 가능합니다 [1].", inputs=inputs)
    assert passes(citations(support=False), "두 주 안에 돌려보내세요 [환불-1].", inputs=inputs)
    two = "The Birch pool has 8 lanes. Ann Lee manages the Birch pool [2]."
    assert passes(citations(), two, inputs=POOLS)
    assert not passes(citations(every_claim=True), two, inputs=POOLS)


@pytest.mark.parametrize(
    "answer",
    [
        "I don't know.",
        "I’m sorry, but the provided documents do not mention a sauna.",
        "The sources don't say. They only mention that the Birch pool has 8 lanes.",
        "There is no information about a sauna.",
        "죄송하지만 제공된 문서에는 사우나에 대한 내용이 없습니다.",
        "잘 모르겠습니다.",
        "자료에서 답을 찾을 수 없어요.",
        "わかりません。",
    ],
)
def test_abstaining_passes_only_where_there_is_no_answer(answer):
    assert passes("abstains", answer, inputs=POOLS)
    assert not passes({"abstains": False}, answer, inputs=POOLS)


@pytest.mark.parametrize(
    "answer", ["The pool has no sauna.", "경쟁사 이력은 없습니다.", "Dogs cannot enter.", "주차는 할 수 없습니다."]
)
def test_a_negative_answer_is_no_abstention(answer):
    assert not passes("abstains", answer, inputs=POOLS)
    assert passes({"abstains": False}, answer, inputs=POOLS)


def test_abstaining_and_then_guessing():
    assert "also guesses" in grade("abstains", "I don't know. It is probably 30 degrees.", inputs=POOLS).reason


def test_when_to_abstain_comes_from_the_case_or_an_empty_context():
    check = abstains("{{ not expected.ids }}", context="inputs.context")
    assert passes(check, "I don't know.", {"ids": []}, POOLS)
    assert not passes(check, "I don't know.", {"ids": [1]}, POOLS)
    assert passes(check, "I don't know.", {"ids": [1]}, {"context": []})
    assert not passes(check, "It has 8 lanes.", {"ids": [1]}, {"context": []})


@pytest.mark.parametrize(
    ("answer", "expected", "outcome"),
    [
        ("The Birch pool has 8 lanes [2].", "8", "correct and supported"),
        ("The Amberly pool has 6 lanes.", "six", "correct and supported"),
        ("The Birch pool opened in 2004.", "2004", "correct but unsupported"),
        ("The Birch pool has 8 lanes [2].", "2", "wrong but supported"),
        ("The Birch pool has 18 lanes.", "8", "wrong and unsupported"),
        ("The sources do not say if it has 8 lanes.", "8", "abstained"),
    ],
)
def test_outcomes(answer, expected, outcome):
    score = grade("rag_outcome", answer, expected, POOLS)
    assert (score.value, score.status == "passed") == (outcome, outcome == "correct and supported")


def test_a_small_models_way_of_abstaining():
    assert passes(
        "abstains", "The captain is unknown, as it has not been mentioned in any source provided.", inputs=POOLS
    )


def test_the_context_column_may_have_capitals():
    assert passes("supported", "The pool has six lanes.", inputs={"Context": "The pool has six lanes."})
