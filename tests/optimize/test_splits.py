from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evaltap import Case, InputError
from evaltap.optimize.splits import split_cases


def parts(splits):
    return splits.train, splits.validation, splits.test


def test_each_split_gets_its_share_of_each_label_whatever_the_order():
    cases = [Case(str(n), {"q": f"질문 {n}"}, f"label {n % 5}") for n in range(100)]
    splits = split_cases(cases)
    assert [set(Counter(case.expected for case in part).values()) for part in parts(splits)] == [{6}, {6}, {8}]
    assert len({case.expected for case in splits.validation[:5]}) == 5
    assert split_cases(cases[::-1]) == splits


@given(
    st.lists(st.tuples(st.integers(0, 30), st.sampled_from([None, *"abcd"]), st.sampled_from([None, "train", "test"])))
)
def test_no_group_or_input_is_in_two_splits(drawn):
    drawn = [(-1, None, None), (-2, None, None), (-3, None, None), *drawn]
    cases = [Case(str(at), {"q": q}, group=group, split=split) for at, (q, group, split) in enumerate(drawn)]
    splits = split_cases(cases)
    homes = {int(case.id): number for number, part in enumerate(parts(splits)) for case in part}
    assert len(homes) + splits.left_out == len(cases)
    assert all(homes[at] == 2 for at, case in enumerate(cases) if case.split == "test")
    assert all(homes.get(at) != 2 for at, case in enumerate(cases) if case.split == "train")
    for column in (0, 1):
        found = {(drawn[at][column], home) for at, home in homes.items() if drawn[at][column] is not None}
        assert len(found) == len(dict(found))


def test_validation_cases_come_from_train_if_the_suite_names_none():
    cases = [Case(str(n), {"q": n}, split="test" if n < 4 else "train") for n in range(14)]
    assert list(map(len, parts(split_cases(cases)))) == [5, 5, 4]


@pytest.mark.parametrize(
    ("fields", "message"), [({"group": "one"}, "No case is left"), ({"split": "tset"}, "no split")]
)
def test_cases_that_cannot_be_split(fields, message):
    with pytest.raises(InputError, match=message):
        split_cases([Case(str(n), {"q": n}, **fields) for n in range(9)])
