"""Short runs of the simulations whose full results are in docs/statistics.md."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

simulations = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "simulations.py")))
designs = pytest.mark.parametrize("design", simulations.DESIGNS.values(), ids=simulations.DESIGNS)


@designs
@pytest.mark.parametrize("rate", [0.03, 0.5, 0.8, 0.97])
def test_rate_intervals_cover(design, rate):
    result = simulations.rate_coverage(design, rate, runs=2000)
    assert result.ours >= 0.93
    # Near 0 and 1, and on a dozen unequal groups, the textbook interval is narrow because it misses.
    assert result.width <= 1.2 or rate in (0.03, 0.97) or result.textbook < 0.9


@designs
@pytest.mark.parametrize(("rate", "broken"), [(0.8, 0), (0.5, 0.2), (0.97, 0.05)])
def test_difference_intervals_cover(design, rate, broken):
    result = simulations.difference_coverage(design, rate, broken, runs=500)
    assert result.ours >= 0.93
    # The rarer a change, the more the textbook interval misses and the wider ours is beside it.
    assert result.width <= 1.2 or broken < 0.2 or result.textbook < 0.9


@designs
def test_latency_intervals_cover(design):
    assert simulations.latency_coverage(design, runs=2000).ours >= 0.93


@pytest.mark.parametrize(("cases", "repeats"), [(30, (1, 1)), (200, (1, 1)), (1000, (1, 1)), (30, (1, 5))])
def test_the_gate_is_quiet_cheap_and_sharp(cases, repeats):
    alarms, extra_calls = simulations.gate_rates(cases, broken=0, runs=400, repeats=repeats)
    caught, _ = simulations.gate_rates(cases, broken=3, runs=40, repeats=repeats)
    assert sum(alarms.values()) <= 0.05
    assert extra_calls < 0.15
    assert sum(caught.values()) >= 0.95


def test_early_stopping_saves_calls_and_agrees_with_the_full_run():
    cells = [simulations.stopping(n, change, runs=300) for n in simulations.SIZES for change in simulations.CHANGES]
    calls, agreement = zip(*cells, strict=True)
    assert np.mean(calls) <= 1 / 3
    assert min(agreement) >= 0.95
