import random
import re

from hypothesis import given
from hypothesis import strategies as st

from evaltap.text.fixed_parts import fixed_parts, group_by_template


def test_slots_within_a_line():
    texts = [f"Recommend {count} people for {brand}. Be brief." for count, brand in [(3, "Acme"), (5, "Blue Sky Tea")]]
    assert fixed_parts(texts) == ["Recommend ", None, "people for ", None, ". Be brief."]


def test_korean_and_text_without_spaces():
    assert fixed_parts(["브랜드: 별빛\n세 명을 추천하세요", "브랜드: 달님\n세 명을 추천하세요"]) == [
        "브랜드: ",
        None,
        "\n세 명을 추천하세요",
    ]
    assert fixed_parts(["请推荐红茶的品牌", "请推荐咖啡的品牌"]) == ["请推荐", None, "的品牌"]


def test_text_that_only_some_have_is_a_slot():
    assert fixed_parts(["Be brief.\n", "Be brief.\nCite sources."]) == ["Be brief.\n", None]
    assert fixed_parts(["Same.", "Same."]) == ["Same."]


@given(st.lists(st.text("ab c\n.가", min_size=1, max_size=30), min_size=1, max_size=4))
def test_the_template_fits_every_text(texts):
    pattern = "".join(".*" if part is None else re.escape(part) for part in fixed_parts(texts))
    assert all(re.fullmatch(pattern, text, re.DOTALL) for text in texts)


def test_two_agents_that_quote_one_case_stay_apart():
    dice = random.Random(0)
    prompts = []
    for case in range(12):
        quoted = " ".join(f"w{dice.randrange(3000)}" for _ in range(150))
        prompts.append((case, f"You are the planner. List the steps.\nContext: {quoted}"))
        prompts.append((case, f"You are the critic. Find the flaws.\nContext: {quoted}"))
    assert group_by_template(prompts) == [list(range(0, 24, 2)), list(range(1, 24, 2))]


def test_a_slot_does_not_swallow_the_line_break_after_it():
    assert fixed_parts(["Item: tea\nBrand: A", "Item: ink\nBrand: B"]) == ["Item: ", None, "\nBrand: ", None]
