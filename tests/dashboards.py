"""Runs the real `evaltap view` on a free loopback port."""

import re
from contextlib import contextmanager

import requests
from commandline import finish, start

MARKUP = '</script><img src=x onerror="document.title=1"> 3<5'


@contextmanager
def serving(*options, home=None):
    """The link that it printed. It must end cleanly, having logged no fault."""
    process = start("view", "--port", 0, *options, env=home and {"EVALTAP_HOME": home})
    try:
        yield process.stdout.readline().strip().rstrip("/")
    finally:
        process.terminate()
        ended = finish(process)
    assert (ended.code, ended.stderr) == (0, "")


def listed(address, **query):
    """The names of a page's rows."""
    reply = requests.get(address, query)
    assert reply.status_code == 200, reply.text
    return re.findall(r'<a class="row[^>]*>([^<]*)</a>', reply.text)
