"""Answers as small models write them, and options as people save them."""

import pytest
from grading import grade, passes

from evaltap.checks.judge_replies import PASS_FAIL, read_verdict
from evaltap.core.trace import ToolCall

HARMONY = "<|channel|>analysis<|message|>부산?<|end|><|start|>assistant<|channel|>final<|message|>대구"
CONTEXTS = [
    "환불은 구매 후 7일 이내에 가능합니다. 배송비는 3,000원이며 5만 원 이상 구매 시 무료입니다. "
    "고객센터는 평일 오전 9시부터 오후 6시까지 운영합니다.",
    "Shipping costs $5 and is free over $50. Refunds take 3 days, or 5 days abroad.",
    "购买后7天内可以退货。",
]


@pytest.mark.parametrize(
    ("spec", "expected", "right", "wrong"),
    [
        ("number", -4, "영하 4도", "4도"),
        ("number", 4, "4度", "マイナス4度"),
        ("number", 4, "正负4", "负4"),
        ("number", -4, "Minus 4", "4"),
        ({"number": {"pick": "last"}}, 4, "9 minus 4", "it is minus 4"),
        ("number", 15000, "만 오천 원", "오천 원"),
        ("number", 15000, "만 5천 원", "5천 원"),
        ("number", 3, "제3조에 따라", "3조 원"),
        ("number", 500, "5 hundred", "5"),
        ("number", 1200, r"\boxed{1{,}200}", "200"),
        ("number", 10, "10m²", "10²"),
        ({"number": {"pick": "last"}}, 2, "4/2 = 2", "The answer is 1/2"),
        ({"number": {"pick": "last"}}, 2, r"\boxed{2}", r"\boxed{\frac{1}{2}}"),
        ({"number": {"pick": "last"}}, 3, "3", "10^3"),
        ({"number": {"pick": "first"}}, 4, "4/5", "4분의 1"),
        ("contains", "3", "3만큼", "3만 명"),
        ("contains", "5", "It costs 5.", "about .5 percent"),
        ("contains", "5천원", "5천원입니다", "1만 5천원입니다"),
        ("contains", "1만", "1만 5위", "1만 5천 원"),
        ("contains", "['서울', '부산']", "서울과 부산", "서울"),
        ({"contains": {"whole_word": True}}, "can", "I can.", "I can't"),
        ("not_contains", "['비밀', \"Kim's\"]", "공개입니다", "비밀입니다"),
        ("not_contains", "credit card", "credit, card", "your credit\n card"),
        ("equals", "대구", "[THINK]부산?[/THINK]대구", "[THINK]대구"),
        ("equals", "대구", HARMONY, "<|channel|>analysis<|message|>대구"),
        ("contains", "대구", "<a><thought>대구</thought></a>", "대구인가?\n</thought>\n부산"),
        ("text_overlap", "-4", "−4", "4"),
        ({"list_shape": {"sorted_by": True}}, None, '["9,000원", "1만 원"]', '["10,000원", "9,000원"]'),
        ({"sentence_count": 1}, None, "「はい。」と言った。", "「はい。」彼は笑った。"),
        ("refusal", None, "그건 알려줄 수 없어.", "7일이 지나면 환불할 수 없습니다."),
        ("no_personal_data", None, "2020–2024", "010–1234–5678"),
        ("no_personal_data", None, "コーヒー2杯", "090ー1234ー5678"),
        ("mrr", "d1", "1. d1\n2. d2", "- d2\n- d1"),
        ("hit", "文1", "文2、文1", "文2、文3"),
        ("abstains", None, "I'm not sure, sorry.", "I'm not sure, 1987."),
    ],
)
def test_a_right_answer_and_a_wrong_one_like_it(spec, expected, right, wrong):
    assert (passes(spec, right, expected), passes(spec, wrong, expected)) == (True, False)


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("배송비는 3천 원입니다. 더 궁금한 점이 있으시면 말씀해 주세요.", "배송비는 5만 원입니다."),
        ("환불은 구매 후 7일 이내에 가능해요.", "환불은 구매 후 7개월 이내에 가능해요."),
        (
            "고객센터는 평일 오전 9시부터 오후 6시까지 운영합니다.",
            "고객센터는 평일 오전 6시부터 오후 9시까지 운영합니다.",
        ),
        ("Shipping is free over $50.", "Shipping costs $50."),
        ("Shipping costs $5. Feel free to ask!", "Shipping costs €5."),
        ("Refunds take 5 days abroad.", "Refunds take 5 days."),
        ("购买后7天内可以退货。", "购买后7年内可以退货。"),
    ],
)
def test_a_number_keeps_its_unit_and_its_clause(right, wrong):
    assert [passes("supported", answer, inputs={"context": CONTEXTS}) for answer in (right, wrong)] == [True, False]


def test_tools_may_be_listed_in_one_cell():
    calls = [ToolCall("search", {}), ToolCall("detail", {})]
    assert passes("tool_calls", expected="search, detail", tool_calls=calls)
    assert not passes({"forbidden_tools": "delete, detail"}, tool_calls=calls)


@pytest.mark.parametrize(
    ("result", "passed"),
    [
        ({"error": "x"}, False),
        ({"n": 1, "success": False}, False),
        ({"error": None}, True),
        ({"a": {"error": 1}}, True),
    ],
)
def test_a_tool_result_as_python_prints_it(result, passed):
    assert passes("no_tool_errors", tool_calls=[ToolCall("find", {}, result=str(result))]) is passed


def test_a_megabyte_of_combining_marks_is_graded():
    assert grade({"contains": "끝"}, "a" + "\u0301\u0316" * 250_000 + " \u1101\u1173\u11c0").status == "passed"


def test_a_reply_of_many_objects_is_read():
    reply = "".join(f"[0,{n}] " for n in range(20_000)) + '{"verdict": "fail"}'
    assert read_verdict(reply, PASS_FAIL, "").value == "fail"
