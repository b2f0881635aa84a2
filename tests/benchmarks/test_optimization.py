import subprocess
import sys
from pathlib import Path

SCRIPT = Path(__file__).parents[2] / "benchmarks" / "optimization.py"


def test_on_a_noisy_model_real_gains_are_found_and_no_others():
    done = subprocess.run([sys.executable, SCRIPT, "2"], capture_output=True, text=True, check=False)
    assert "No prompt matters: 0 of 2 say improved" in done.stdout, done
    assert "25 points: 2 of 2 say improved" in done.stdout, done
