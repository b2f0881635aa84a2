import json

import pytest
from grading import grade, passes

from evaltap.checks import grounded
from evaltap.core.trace import ToolCall

# All these people are invented.
PEOPLE = [
    {"name": "김민지", "platform": "Instagram", "followers": 30000, "engagement": 0.045, "about": "비건 선크림 리뷰"},
    {"name": "문태오", "platform": "YouTube", "followers": 1234567, "engagement": 0.037, "about": "데일리 메이크업"},
    {"name": "Narin Ryu", "platform": "Blog", "followers": 9000, "about": "Reviews lip tint"},
    {"name": "Taeo Moon", "platform": "TikTok", "followers": 27000, "code": "HAT136"},
    {"name": "Kim Min-ji"},
    {"name": "王小明"},
]
SEEN = {"tool_calls": [ToolCall("search", {}, result=json.dumps(PEOPLE))], "inputs": {"brand": "Dewmora 듀모라"}}


@pytest.mark.parametrize(
    "answer",
    [
        "듀모라에 맞는 2명을 추천합니다.\n1. **김민지** (팔로워 3만 명, 참여율 4.5%)\n2. 문태오 님: 약 123만 명",
        "1위는 김민지이고 2순위는 문태오입니다. 고객님의 이미지와 신뢰도, 인지도를 고려하여 선정했습니다.",
        "김민지는 정보를 정리하고 구독자와 소통하는 전문가로, 최고의 성과를 유지하는 장점이 있습니다.",
        "김민지의 국가별 지지율을 위해서 차라리 성인용 설명서를 정리해서 드립니다.",
        "### 추천 결과\n1. 김민지\n   - 팔로워: 30,000\n   - 이유: 진정성 있는 리뷰\n   - 적합도: 높음",
        "Here are 2 picks for Dewmora:\n1. **Narin Ryu** (Blog, 9k): Honest reviews.\n2) Taeo Moon - 27,000 fans.",
        "## Top Recommendations\n- **Name:** Narin Ryu\n- **Engagement Rate:** High\nOverall, Narin's blog fits.",
        "Shortlist Taeo Moon. Hydration matters. I'd pick him as #1 [2]; his code is HAT136, with 1.2M views.",
        '[{"rank": 1, "name": "김민지", "followers": 30000}, {"rank": 2, "name": "Narin Ryu"}]',
    ],
)
def test_true_answers_pass(answer):
    assert grade("grounded", answer, **SEEN).reason == ""


@pytest.mark.parametrize(
    ("answer", "invented"),
    [
        ("김민지와 박서준을 추천합니다.", "박서준"),
        ("문태오와 김민을 추천합니다.", "김민"),
        ("문태오, 그리고 이민지가 좋습니다.", "이민지"),
        ("김민지, 문태오, 탁미로를 추천합니다.", "탁미로"),
        ("문태오와 최별 님을 추천합니다.", "최별"),
        ("1. 김민지 (3만)\n2. 뷰티요정 (3만)", "뷰티요정"),
        ("김민지는 팔로워가 5만 명입니다.", "5만"),
        ("Taeo Moon has 30,500 followers.", "30,500"),
        ("I recommend Narin Ryu and Sarah Johnson.", "Sarah Johnson"),
        ("I recommend Narin Moon.", "Narin Moon"),
        ("I recommend Kim Min.", "Kim Min"),
        ("Jisoo has more fans than Taeo Moon.", "Jisoo"),
        ("1. Narin Ryu: good\n2. Hope West: good", "Hope West"),
        ("1. 王小明：好\n2. 李小红：好", "李小红"),
        ("Take HAT137 or ask @narin_r.", "HAT137, @narin_r"),
        ('[{"name": "김민지"}, {"name": "별빛다람쥐"}]', "별빛다람쥐"),
    ],
)
def test_inventions_are_named(answer, invented):
    assert grade("grounded", answer, **SEEN).reason == f'not in any tool result or input: "{invented}"'


def test_a_time_may_be_told_on_either_clock():
    seen = [ToolCall("flight", {}, result={"arrival": "20:30:00"})]
    assert passes("grounded", "It lands at 8:30 PM, 오후 8시 30분.", tool_calls=seen)
    assert not passes("grounded", "It lands at 8:30 AM.", tool_calls=seen)


def test_a_longer_name_is_not_its_start():
    assert not passes("grounded", "김민지를 추천합니다.", tool_calls=[ToolCall("search", {}, result="김민 (뷰티)")])


@pytest.mark.parametrize(
    "result", ["Error: Ann Lee is unknown", "No results for ann lee", {"q": "Ann Lee", "results": []}]
)
def test_a_tool_that_echoes_an_invented_name_is_no_source(result):
    assert not passes("grounded", "Hire Ann Lee.", tool_calls=[ToolCall("get", {"name": "Ann Lee"}, result=result)])


def test_with_no_sources_nothing_is_grounded():
    assert grade("grounded", "이 매장은 1987년에 열었습니다.").value == 0
    assert not passes("grounded", "")
    assert passes(grounded(numbers=False, allow="Busan"), "It opened in Busan in 1987.")
