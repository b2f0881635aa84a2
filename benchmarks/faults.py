"""The tests of tests/faults at full size: 50 kills, longer runs side by side, and thousands of damaged files.

    python benchmarks/faults.py [-k kill]

Nothing is timed, so the machine need not be quiet. Options go to pytest.
"""

import os
import subprocess
import sys
from pathlib import Path

if __name__ == "__main__":
    command = [sys.executable, "-m", "pytest", "tests/faults", "-q", "-s", "-o", "faulthandler_timeout=900"]
    variables = os.environ | {"EVALTAP_TEST_FAULTS": "full"}
    sys.exit(subprocess.call([*command, *sys.argv[1:]], cwd=Path(__file__).parents[1], env=variables))
