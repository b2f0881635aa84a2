"""The command line, which kills itself with SIGKILL at the nth step of one phase.

python victim.py PHASE NTH run ...

A step is the start or end of a call, to Python or to C, that evaltap makes. With 0, it lives and counts them.
"""

import json
import os
import signal
import sys
import threading
from collections import Counter
from functools import cache
from importlib import import_module
from pathlib import Path

# By how a function's file and name begin.
PHASES = {
    "start-up": ("engine/starting.py", "store/migrations.py", "store/locks.py", "store/store.py:create"),
    "mid-commit": ("store/database.py:commit",),
    "model call": ("tap/tap.py", "store/replies.py", "store/parts.py"),
    "scoring": ("checks/judge", "engine/scoring.py", "models/judging.py", "store/executions.py:put_result"),
    "summary": ("engine/session.py:summarise", "engine/tally.py:summary", "api/running.py:finish", "report/run_view"),
}


@cache
def phase_of(file, function):
    place = f"{file.rpartition('/evaltap/')[2]}:{function}"
    return next((phase for phase, starts in PHASES.items() if place.startswith(starts)), None)


def main():
    fatal, steps = (sys.argv.pop(1), int(sys.argv.pop(1))), Counter()

    def watch(frame, event, argument):
        if phase := phase_of(frame.f_code.co_filename, frame.f_code.co_name):
            steps[phase] += 1
            if (phase, steps[phase]) == fatal:
                os.kill(os.getpid(), signal.SIGKILL)
        elif frame.f_code.co_name == "_conclude" and event == "return":
            Path("steps.json").write_text(json.dumps(steps))

    # Being watched is slow, so the heavy imports come first.
    for module in ("aiohttp", "evaltap.api.running", "evaltap.suite.file", "evaltap.cli.running"):
        import_module(module)
    from evaltap.cli.entry import run_command

    threading.setprofile(watch)
    sys.setprofile(watch)
    run_command()


if __name__ == "__main__":
    main()
