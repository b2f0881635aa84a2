"""Small suites for tests of comparisons, gates and reports."""

from commandline import write

from evaltap import run_suite


def recorded_run(outputs, checks=("equals",), *, name="suite", settings=None, **keys):
    """`outputs` has each case's output, or its whole row, by id. "yes" passes."""
    rows = [
        {"id": id, "q": id, "expected": "yes", **(output if isinstance(output, dict) else {"said": output})}
        for id, output in outputs.items()
    ]
    suite = {"name": name, "target": {"recorded": "said"}, "cases": f"{name}.jsonl", "checks": list(checks), **keys}
    write({f"{name}.jsonl": rows, f"{name}.yaml": suite})
    return run_suite(f"{name}.yaml", **settings or {})


def answers(total, failing=()):
    return {f"c{number}": "no" if number in failing else "yes" for number in range(total)}


def prompt_suite(server, cases, *, name="suite", system="Be brief.", user="{{ q }}", **keys):
    """Writes a suite whose model is the scripted server. `cases` is rows, or how many to make."""
    rows = [{"id": f"c{n}", "q": f"c{n}", "expected": "yes"} for n in range(cases)] if isinstance(cases, int) else cases
    target = {"prompt": {"system": system, "user": user}, "model": {"name": "ollama/small", "url": server.url}}
    write({f"{name}.yaml": {"name": name, "target": target, "cases": rows, "checks": ["equals"], **keys}})
    return f"{name}.yaml"
