import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "benchmarks" / "monitoring.py"


def output_of(*arguments):
    done = subprocess.run([sys.executable, SCRIPT, *arguments], capture_output=True, text=True, check=False)
    return done.stdout + done.stderr


def test_a_short_simulation_has_no_false_alert():
    assert "Healthy at 90%: 0.00 false alerts per 100,000 of 60,000" in output_of("alerts", "3")


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_under_a_light_load_nothing_is_lost():
    assert output_of("load", "1", "50").count("50 answered, 50 counted, 0 lost") == 2
