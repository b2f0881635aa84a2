"""How hard these tests try. benchmarks/faults.py asks for the full size."""

import os

FULL = os.environ.get("EVALTAP_TEST_FAULTS") == "full"

KILLS = 50 if FULL else 5
CASES_A_WRITER = 300 if FULL else 20
# For each parser.
MUTANTS = 4_000 if FULL else 60
