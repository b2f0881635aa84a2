"""The task that every contestant is given. It imports next to nothing, since its import is timed with theirs."""

import json
import os
import re
import sys

CONCURRENCY = 64
MODEL = "gpt-4o-mini"
ANSWER = json.dumps(
    [
        {"place": 1, "film": "Harbour Lights", "why": "A quiet story that suits the request."},
        {"place": 2, "film": "The Long Field", "why": "Slower, with the same mood."},
    ]
)
FIELDS = ["place", "film", "why"]
WORD = "suits"
PATTERN = r'"place":\s*\d+'


def arguments():
    """What to do (instant, calls, fill, replay or score), and the questions."""
    return sys.argv[1], [question(number) for number in range(int(sys.argv[2]))]


def question(number):
    return f"Request {number}: name two invented films."


def base_url():
    return os.environ["OPENAI_BASE_URL"]


def chat(text):
    return {"model": MODEL, "messages": [{"role": "user", "content": text}]}


def instant(question):
    return ANSWER


def has_fields(answer):
    return all(field in item for item in json.loads(answer) for field in FIELDS)


def has_word(answer):
    return WORD in answer


def has_pattern(answer):
    return bool(re.search(PATTERN, answer))


CHECKS = [has_fields, has_word, has_pattern]


def passes(answer):
    return all(check(answer) for check in CHECKS)


def report(passed, **more):
    print("\n" + json.dumps({"passed": passed, **more}), flush=True)
