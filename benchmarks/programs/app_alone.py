"""`app_alone.py MODULE CASES CALLS`: an app's `ask_repeatedly` on every case, without evaltap."""

import sys
from importlib import import_module

import task

module, questions = task.arguments()
app = import_module(module)
task.report(sum(task.passes(app.ask_repeatedly(question, int(sys.argv[3]))) for question in questions))
