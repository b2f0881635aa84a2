"""Finding where a monotone condition turns true."""

from collections.abc import Callable


def boundary(holds: Callable[[float], bool], false_at: float, true_at: float) -> float:
    """The point nearest `false_at` at which `holds` is true. The two ends may be in either order."""
    for _ in range(50):
        middle = (false_at + true_at) / 2
        if holds(middle):
            true_at = middle
        else:
            false_at = middle
    return true_at
