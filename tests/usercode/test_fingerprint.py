import itertools
import os
import subprocess
import sys
from pathlib import Path

import pytest
from commandline import write

from evaltap.usercode import fingerprint, load_object

folders = itertools.count()


def load(source):
    """`check` from a new folder. Text after `--- NAME` goes into that file."""
    folder = Path(f"project{next(folders)}")
    first, *others = source.split("\n--- ")
    write({f"{folder}/{name}": text for name, text in [("rules.py", first), *(each.split("\n", 1) for each in others)]})
    return load_object("rules.py:check", folder)


USES_HELPER = "\n--- helper.py\ndef limit(): return LIMIT\nLIMIT = @@"
CLASS = "class Rule:\n def __init__(self, n): self._n = n\n def __call__(self, answer): return self._n\n"
SETTER = " def set(self, n): self._n = n\n"

# In each, `@@` becomes 1 and then 2.
MATTERS = {
    "body": "def check(answer): return answer == @@",
    "lambda": "check = lambda answer: @@",
    "two lambdas on a line": "other, check = (lambda answer: 0), (lambda answer: @@)",
    "default": "def check(answer, n=@@): return n",
    "helper": "def limit(): return @@\ndef check(answer): return [limit() for _ in answer]",
    "cached helper": "import functools\n@functools.cache\ndef limit(): return @@\ndef check(answer): return limit()",
    "constant": "LIMITS = {'a': [{'b': @@}]}\ndef check(answer): return LIMITS",
    "constant from a file": (
        "WORDS = open(__file__ + '.txt').readlines()\ndef check(a): return WORDS\n--- rules.py.txt\n@@"
    ),
    "list filled on import": "W = []\ndef fill(): W.append(@@)\nfill()\ndef check(answer): return W",
    "set by main": "N = 0\ndef main():\n global N\n N = @@\nmain()\ndef check(answer): return N",
    "pattern": "import re\nP = re.compile('a', @@ * 2 - 2)\ndef check(answer): return P.match(answer)",
    "bound method of a pattern": (
        "import re\ndef of(find): return lambda answer: find(answer)\ncheck = of(re.compile('@@').search)"
    ),
    "decimal": "from decimal import Decimal\ndef of(n): return lambda answer: n\ncheck = of(Decimal(@@))",
    "imported helper": "from helper import limit\ndef check(answer): return limit()" + USES_HELPER,
    "imported constant": "from helper import LIMIT as N\ndef check(answer): return N" + USES_HELPER,
    "imported module": "import helper\ndef check(answer): return helper.limit()" + USES_HELPER,
    "import in the body": "def check(answer):\n from helper import limit\n return limit()" + USES_HELPER,
    "module in a folder": "import lib.deep\ndef check(answer): return lib.deep.N\n--- lib/deep.py\nN = @@",
    "imported client": (
        "from helper import Q as R\ndef check(a): return R\n--- helper.py\nimport queue\nQ = queue.Queue(@@)"
    ),
    "long chain": "".join(f"def f{n}(): return f{n + 1}()\n" for n in range(60)) + "def f60(): return @@\ncheck = f0",
    "closure": "def of(n): return lambda answer: n\ncheck = of(@@)",
    "list in a closure": "def of(words): return lambda answer: words\ncheck = of([@@])",
    "partial": "from functools import partial\ndef near(n, answer): return n\ncheck = partial(near, @@)",
    "private field": CLASS + "check = Rule(@@)",
    "field with a setter": CLASS + SETTER + "check = Rule(0)\ncheck.set(@@)",
    "method": CLASS + "check = Rule(@@).__call__",
    "base class": "class A:\n N = @@\nclass B(A):\n def __call__(self, answer): return self.N\ncheck = B()",
    "slots": "import dataclasses as d\n@d.dataclass(slots=True)\nclass R:\n n: int\n def f(self): ...\ncheck = R(@@).f",
    "enum": "import enum\nclass Level(enum.Enum):\n HIGH = @@\ndef check(answer): return Level.HIGH",
    "registry": (
        "R = []\ndef rule(f): R.append(f)\n@rule\ndef short(a): return @@\ndef check(a): return [r(a) for r in R]"
    ),
    "setting beside a counter": "def of(s):\n def f(a):\n  s['n'] += 1\n return f\ncheck = of({'n': 0, 'limit': @@})",
}

DOES_NOT_MATTER = {
    "comment": "def check(answer):\n return 1  # @@",
    "another function": "def app(question): return @@\ndef check(answer): return 1",
    "a global named like an attribute": "data = [@@]\ndef check(answer): return answer.data",
    "another function of a module": (
        "import helper\ndef check(a): return helper.N\n--- helper.py\nN = 1\ndef f(): return @@"
    ),
    "the time": "import time\nSTARTED = time.time()\ndef check(answer): return STARTED",
    "the folder": (
        "import os, pathlib\nA = os.path.dirname(__file__)\nB = pathlib.Path(A, 'a.db')\ndef check(a): return A, B"
    ),
    "a key": "def of(api_key): return lambda answer: api_key\ncheck = of('sk-@@')",
}

KEEPS_STATE = {
    "counter": "N = 0\ndef check(answer):\n global N\n N += 1",
    "log": "LOG = []\ndef note(a): LOG.append(a)\ndef check(answer): note(answer)",
    "log in another file": "import helper\ndef check(answer): helper.LOG.append(answer)\n--- helper.py\nLOG = []",
    "the app's log": "LOG = []\ndef app(q): LOG.append(q)\ndef check(answer): return globals()['app'](1) or LOG",
    "cache": "SEEN = {}\ndef check(answer): SEEN[answer] = 1",
    "lazy client": "C = None\ndef check(answer):\n global C\n C = C or {'a': 1}",
    "functools.cache": "import functools\n@functools.cache\ndef slow(a): return a\ndef check(answer): slow(answer)",
    "closure": (
        "def of():\n n, log = 0, []\n def f(a):\n  nonlocal n\n  n += 1\n  log.append(a)\n return f\ncheck = of()"
    ),
    "default": "def check(answer, seen=set()): seen.add(answer)",
    "partial": "from functools import partial\ndef f(log, answer): log.append(answer)\ncheck = partial(f, [])",
    "fields": (
        "class R:\n n = 0\n def __call__(self, a): self.note(a)\n"
        " def note(self, a): self.n += 1; self.last = a\ncheck = R()"
    ),
    "cached property": (
        "import functools as f\nclass R:\n @f.cached_property\n def n(s): return 1\n def g(s, a): s.n\ncheck = R().g"
    ),
    "library objects": (
        "import itertools, logging\nN = itertools.count()\nL = logging.getLogger('a')\ndef check(a): L.debug(next(N))"
    ),
}


@pytest.mark.parametrize("source", MATTERS.values(), ids=MATTERS)
def test_it_changes_with(source):
    one, again, two = (fingerprint(load(source.replace("@@", digit))) for digit in "112")
    assert one == again != two


@pytest.mark.parametrize("source", DOES_NOT_MATTER.values(), ids=DOES_NOT_MATTER)
def test_it_does_not_change_with(source):
    assert fingerprint(load(source.replace("@@", "1"))) == fingerprint(load("\n\n" + source.replace("@@", "2")))


@pytest.mark.parametrize("source", KEEPS_STATE.values(), ids=KEEPS_STATE)
def test_running_does_not_change_it(source):
    check = load(source)
    before = fingerprint(check)
    check("부산")
    assert fingerprint(check) == before


def test_code_with_no_file_as_at_a_prompt():
    def typed(source):
        exec(source, namespace := {})
        return fingerprint(namespace["check"])

    source = "WORDS = ['a']\ndef check(answer): return [w for w in WORDS if len(w) > 1]"
    assert typed(source) == typed(source)
    assert len({typed(source), typed(source.replace("'a'", "'b'")), typed(source.replace("1", "2"))}) == 3


def test_it_is_the_same_in_every_process():
    script = """
        from evaltap.usercode import fingerprint
        WORDS = {"a", "b", "c", "d", object()}
        BY_WORD = {word: 1 for word in WORDS if isinstance(word, str)}
        print(fingerprint(lambda answer: answer in {"x", "y", "z"} or WORDS or BY_WORD))
    """
    write({"script.py": script})
    run = [sys.executable, "script.py"]
    assert len({subprocess.check_output(run, env=os.environ | {"PYTHONHASHSEED": seed}) for seed in "12"}) == 1


def test_a_langchain_agent_counts_by_its_prompt_and_model(server):
    from langchain.agents import create_agent
    from langchain_ollama import ChatOllama

    def agent(prompt="Be brief.", model="small"):
        return create_agent(ChatOllama(model=model, base_url=server.url), [], system_prompt=prompt)

    used = agent()
    used.invoke({"messages": "Hello"})
    assert fingerprint(used) == fingerprint(agent())
    assert len({fingerprint(each) for each in (used, agent(prompt="Be kind."), agent(model="large"))}) == 3
