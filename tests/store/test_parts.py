from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from evaltap.store import Store

# Some are equal in Python, and the JSON of some begins that of others.
histories = st.lists(st.sampled_from([1, 12, 1.0, True, "1", "1,", [1], [1, 1], {"role": "사용자"}]), max_size=4)


def test_requests_packed_in_a_row_are_packed_as_each_alone():
    with Store(Path("store")) as store:
        parts = store.replies.parts

        @settings(max_examples=150, derandomize=True, deadline=None)
        @given(st.lists(st.tuples(st.integers(0, 4), histories), max_size=5))
        def check(edits):
            earlier, history = {}, []
            for kept, added in edits:
                history = history[:kept] + added
                request = {"system": "long " * 100, "messages": history}
                packed = parts.pack(request, earlier)
                assert packed == parts.pack(request)
                assert repr(parts.unpack(packed)) == repr(request)

        check()
