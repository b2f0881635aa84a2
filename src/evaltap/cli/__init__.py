"""The command line: parse, call one function, print."""

import gc
from typing import NoReturn

# Python's default of 700 has the collector scan our imports some sixty times, for a fifth of a small run's time.
_OBJECTS_BETWEEN_COLLECTIONS = 100_000


def main() -> NoReturn:
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    from evaltap.cli.entry import run_command

    try:
        run_command()
    finally:
        gc.freeze()  # Nor need it scan everything once more at exit.
