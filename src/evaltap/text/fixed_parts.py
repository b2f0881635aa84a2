"""The templates behind prompts, from the prompts alone."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from difflib import SequenceMatcher
from itertools import groupby, pairwise

from evaltap.core.jsondata import shared_prefix

_TOKEN = re.compile(r"[\u3040-\u30ff\u4e00-\u9fff] *|[^\W\u3040-\u30ff\u4e00-\u9fff]+ *|\W *")
_SAME_TEMPLATE = 0.6
# Two prompts of one execution are two agents', unless they differ only in what varies anyway.
_SAME_IN_ONE_EXECUTION = 0.98
# Less than this between two slots is likely a coincidence, such as a common word.
_FEWEST_FIXED_TOKENS = 2
# Matching is quadratic. Between the common start and end of longer texts, we look for nothing.
_MOST_MATCHED_TOKENS = 6_000


def group_by_template(prompts: Sequence[tuple[Hashable, str]]) -> list[list[int]]:
    """The indexes of the (case, text) pairs that one template made, for each template.

    Two agents that quote one case look more alike than one agent does on two cases. So a phrase counts
    only as far as it recurs in other cases.
    """
    phrases = [set(pairwise(["", *_TOKEN.findall(text), ""])) for _, text in prompts]
    by_case: dict[Hashable, set[tuple[str, str]]] = {}
    for (case, _), found in zip(prompts, phrases, strict=True):
        by_case.setdefault(case, set()).update(found)
    cases_with = Counter(phrase for found in by_case.values() for phrase in found)
    recurring = [{phrase for phrase in found if cases_with[phrase] > 1} for found in phrases]

    def likeness(one: int, other: int) -> float:
        if prompts[one][1] == prompts[other][1]:
            return 1.0
        either = sum((cases_with[phrase] - 1) ** 2 for phrase in recurring[one] | recurring[other])
        return sum((cases_with[phrase] - 1) ** 2 for phrase in recurring[one] & recurring[other]) / (either or 1)

    groups: list[list[int]] = []
    for index, (case, _) in enumerate(prompts):
        scored = [(likeness(index, group[0]), -number) for number, group in enumerate(groups)]
        for score, number in sorted(scored, reverse=True):
            has_case = any(prompts[member][0] == case for member in groups[-number])
            if score >= (_SAME_IN_ONE_EXECUTION if has_case else _SAME_TEMPLATE):
                groups[-number].append(index)
                break
        else:
            groups.append([index])
    return groups


def fixed_parts(texts: Iterable[str]) -> list[str | None]:
    """The text that all have in common, in order, with None wherever they differ."""
    first, *others = map(_TOKEN.findall, dict.fromkeys(texts))
    fixed = [True] * len(first)
    # The tokens before which some other text has more.
    gaps: set[int] = set()
    for other in others:
        matched, end, other_end = set[int](), 0, 0
        for start, other_start, size in _matching_blocks(first, other):
            if (start, other_start) != (end, other_end):
                gaps.add(start)
            matched.update(range(start, start + size))
            end, other_end = start + size, other_start + size
        fixed = [was and index in matched for index, was in enumerate(fixed)]
    marked: list[str | None] = []
    for index, token in enumerate(first):
        marked += [None] * (index in gaps) + [token if fixed[index] else None]
    marked += [None] * (len(first) in gaps)
    runs = [list(run) for _, run in groupby(marked, key=lambda token: token is None)]
    parts: list[str | None] = []
    for number, run in enumerate(runs):
        is_inner = 0 < number < len(runs) - 1
        if run[0] is not None and not (is_inner and len(run) < _FEWEST_FIXED_TOKENS):
            parts.append("".join(filter(None, run)))
        elif not parts or parts[-1] is not None:
            parts.append(None)
    return parts


def _matching_blocks(one: list[str], other: list[str]) -> list[tuple[int, int, int]]:
    head = shared_prefix(one, other)
    tail = shared_prefix(one[head:][::-1], other[head:][::-1])
    middle, other_middle = one[head : len(one) - tail], other[head : len(other) - tail]
    blocks = [(0, 0, head)]
    if max(len(middle), len(other_middle)) <= _MOST_MATCHED_TOKENS:
        found = SequenceMatcher(None, middle, other_middle, autojunk=False).get_matching_blocks()
        blocks += [(head + a, head + b, size) for a, b, size in found[:-1]]
    return [*blocks, (len(one) - tail, len(other) - tail, tail)]
