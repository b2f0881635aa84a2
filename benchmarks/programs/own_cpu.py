"""Runs a suite, and reports the CPU time of evaltap's process without that of the commands it starts."""

import sys
import time

import task

import evaltap

summary = evaltap.run_suite(sys.argv[1]).summary
task.report(summary.passed, calls={"live": summary.calls.live}, own_cpu=time.process_time())
