"""Correcting a family of tests, such as one per check and tag."""

from collections.abc import Sequence

# The gate fails on a check or tag whose one-sided p-value, corrected across all of them, is at most this.
SLICE_ALPHA = 0.005


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's adjusted p-values, in the order given. They hold however the tests depend on each other."""
    adjusted = [0.0] * len(p_values)
    highest = 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, (len(p_values) - rank) * p_values[index])
        adjusted[index] = min(1.0, highest)
    return adjusted
