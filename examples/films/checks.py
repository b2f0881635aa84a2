"""The format contract, as an evaluator in LangSmith's style."""

import json


def has_two_films(run, example):
    problem = find_problem(run.outputs["output"])
    return {"key": "format", "score": 0 if problem else 1, "comment": problem or "two ranked films"}


def find_problem(text):
    try:
        films = json.loads(text or "")
    except ValueError:
        return "the answer is not JSON"
    if not isinstance(films, list) or len(films) != 2:
        return "the answer is not a list of two"
    for rank, film in enumerate(films, 1):
        if not isinstance(film, dict) or type(film.get("rank")) is not int or film["rank"] != rank:
            return f"item {rank} does not have rank {rank}"
        for key in ("title", "reason"):
            if not isinstance(film.get(key), str) or not film[key].strip():
                return f"item {rank} has no `{key}`"
    return None
