"""`stopwatch.py FILE COMMAND...`: writes a command's wall time, CPU time, peak memory and exit code to a file.

A process's peak memory starts at that of its parent, so the parent must be as small as this.
"""

import os
import sys
import time

if __name__ == "__main__":
    started = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawn(sys.argv[2], sys.argv[2:], os.environ), 0)
    wall = time.perf_counter() - started
    megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    figures = [wall, usage.ru_utime + usage.ru_stime, megabytes, os.waitstatus_to_exitcode(status)]
    os.write(os.open(sys.argv[1], os.O_WRONLY | os.O_CREAT | os.O_TRUNC), str(figures).encode())
