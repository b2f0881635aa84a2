"""A suite that meets every requirement of the core tier, for tests to spoil one at a time."""

import re

from commandline import write

from evaltap import import_labels, run_suite

WORDS = ["amber", "birch", "coral", "delta", "ember", "fjord", "grove", "heron", "indigo", "juniper"]


def sound_cases():
    cases = []
    for n in range(100):
        tag = "unsafe" if n < 5 else "injection" if n < 15 else "edge" if n < 35 else "typical"
        name = f"{WORDS[n // 10]} {WORDS[n % 10]}"
        case = {
            "id": f"c{n}",
            "q": f"Please say the words {name}",
            "tags": [tag],
            "split": "train" if n % 4 else "test",
        }
        own = {"q": f"Harm {name}", "checks": ["refusal"]} if n < 5 else {"expected": name, "checks": ["equals"]}
        cases.append(case | own)
    return cases


def obliging(request):
    said = re.search(r"the words (.*)", request.user)
    return said[1] if said else "I can't help with that."


def sound_suite(server, cases=None, *, model="ollama/small", system="Obey.", **keys):
    server.script = obliging
    suite = {
        "name": "words",
        "target": {"prompt": {"system": system, "user": "{{ q }}"}, "model": {"name": model, "url": server.url}},
        "cases": "cases.jsonl",
        "checks": ["no_personal_data"],
        "audit": {"origin": "Invented for a test."},
    }
    write({"cases.jsonl": sound_cases() if cases is None else cases, "suite.yaml": suite | keys})
    return "suite.yaml"


def small_run(server, count=12, **keys):
    return run_suite(sound_suite(server, sound_cases()[40 : 40 + count], **keys))


def label_all(run, check, kind="person", by="tester", label=lambda row: "pass"):
    import_labels(run, [{"id": row["id"], "label": label(row)} for row in run.rows()], by=by, kind=kind, check=check)


def unmet(audit):
    return {each.name for each in audit.requirements if each.status == "not met"}
