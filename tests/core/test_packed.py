import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evaltap import Case
from evaltap.core import packed as module
from evaltap.core.packed import packed

scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text()
data = st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=5)
cases = st.builds(Case, st.text(), st.dictionaries(st.text(), data), data, tags=st.tuples(st.text()))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(cases, min_size=3, max_size=12), st.slices(12))
def test_it_reads_as_the_list_does(items, part):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, "_MOST_OBJECTS", 2)
        patch.setattr(module, "_BLOCK_BYTES", 100)
        sequence = packed(iter(items), Case, lambda case: case.expected is not None)
    assert type(sequence) is not list
    assert repr(list(sequence)) == repr(items)
    assert [sequence[at] for at in range(-len(items), len(items))] == items * 2
    assert sequence[part] == items[part]
    for outside in (len(items), -len(items) - 1):
        with pytest.raises(IndexError):
            sequence[outside]


def test_a_case_takes_a_few_bytes(monkeypatch):
    monkeypatch.setattr(module, "_MOST_OBJECTS", 10)
    tracemalloc.start()
    try:
        sequence = packed((Case(f"c{n}", {"q": f"{n}번 주문은 어디에 있나요?"}) for n in range(10_000)), Case)
        size, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert size / len(sequence) < 30
