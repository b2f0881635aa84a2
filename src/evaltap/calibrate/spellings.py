"""Labels and their columns, as people type them."""

import re
from collections.abc import Mapping
from typing import TypeVar

from evaltap.core.calibration import LabellerKind
from evaltap.core.errors import InputError
from evaltap.datasets.names import folded_name

Meaning = TypeVar("Meaning")

# Each column's own name comes first.
COLUMNS = {
    "label": ("label", "labels", "human_label", "verdict", "grade", "rating", "라벨", "레이블", "판정", "평가", "점수"),
    "output_id": ("output_id",),
    "id": ("id", "case_id", "아이디"),
    "repeat": ("repeat",),
    "output": ("output", "response", "출력", "응답"),
    "by": ("by", "labeller", "labeler", "annotator", "rater", "reviewer", "평가자", "검수자"),
    "kind": ("kind",),
    "note": ("note", "notes", "comment", "메모", "비고"),
}


def _spelt(words: Mapping[Meaning, str]) -> dict[str, Meaning]:
    return {folded_name(word): meaning for meaning, spellings in words.items() for word in spellings.split()}


VERDICTS = _spelt(
    {
        True: "pass passed p yes y true t ok okay good correct right accept accepted o ○ ◯ 〇 ⭕ ✓ ✔ ✅ 👍 "
        "ㅇ ㅇㅇ 통과 합격 예 네 맞음 맞다 정답 참 적합 성공 좋음 合格 はい 是 通过",
        False: "fail failed f no n false ng bad incorrect wrong reject rejected x × ✕ ✖ ✗ ✘ ❌ 👎 "
        "ㄴ ㄴㄴ 실패 불합격 불통과 미통과 탈락 아니오 아니요 틀림 틀리다 오답 거짓 부적합 나쁨 "
        "不合格 いいえ 否 不通过",
    }
)
WINNERS = _spelt({"base": "base 1 a 기존", "new": "new 2 b 신규", "tie": "tie draw equal same 무승부 동점 비김"})
KINDS: dict[str, LabellerKind] = _spelt({"person": "person human 사람", "model": "model llm ai 모델"})


def folded(cell: str) -> str:
    """Without case, width, a closing full stop, or the selector that makes a tick an emoji."""
    return folded_name(cell).rstrip(".!。\ufe0f")


def number_in(cell: str) -> float | None:
    """`4`, `4.5`, `4,5` or `4점`. `1,000` could be either of two numbers, and so is none."""
    found = re.fullmatch(r"([-+]?\d{1,15}(?:\.\d+|,\d\d?)?|\.\d+)(e[-+]?\d\d?)? ?점?", folded(cell))
    return float(found[1].replace(",", ".") + (found[2] or "")) if found else None


def meaning_of(cell: str, words: Mapping[str, Meaning], fix: str) -> Meaning:
    number = number_in(cell)
    word = folded(cell) if number is None else f"{number:g}"
    if word not in words:
        raise InputError(f"`{cell[:40]}` is not understood.", fix)
    return words[word]
