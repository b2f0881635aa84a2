import re
import sqlite3
from collections import Counter
from contextlib import closing

import requests
from commandline import finish, start
from dashboards import serving
from echo_suites import counts, write_suite
from faults.apps import write_app
from faults.sizes import CASES_A_WRITER

from evaltap import delete_runs, list_runs, run_suite

# Long enough to be stored as a part, which all four writers share with the runs that are being deleted.
SYSTEM = "Say it back. " * 40


def test_four_writers_beside_the_dashboard_and_deletions(server):
    write_app(server.url, SYSTEM)
    write_suite({"python": "app.py:app"}, 2)
    doomed = [run_suite("suite.yaml") for _ in range(4)]
    server.requests.clear()
    write_suite({"python": "app.py:app"}, CASES_A_WRITER)
    statuses = Counter()
    with serving() as dashboard:
        writers = [start("run") for _ in range(4)]
        while any(writer.poll() is None for writer in writers):
            page = requests.get(dashboard)
            for link in {"/", *re.findall(r'href="(/runs/\w+)"', page.text)}:
                statuses[requests.get(dashboard + link).status_code] += 1
            if doomed and server.requests:
                delete_runs(doomed.pop())
        ended = [finish(writer) for writer in writers]
    assert [each.code for each in ended] == [0] * 4, ended
    assert statuses.keys() <= {200, 202}
    runs = list_runs()[:4]
    assert [counts(each) for each in runs] == [(CASES_A_WRITER, 0, 0)] * 4
    assert len(server.requests) == 4 * CASES_A_WRITER
    for each in runs:
        sent = [[message["content"] for message in e.trace.calls[0].request["messages"]] for e in each.executions()]
        assert sent == [[SYSTEM, f"q{n}"] for n in range(CASES_A_WRITER)]
    with closing(sqlite3.connect(".evaltap/store.db")) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    print(f"4 writers of {CASES_A_WRITER:,} cases, {statuses.total()} pages served, {4 - len(doomed)} runs deleted")
