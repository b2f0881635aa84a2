from pathlib import Path

import pytest
from scripted_server import Answer

from evaltap.core.errors import InputError, Unavailable
from evaltap.expand import expand_cases

SEED = {
    "id": "trip",
    "question": "Which city in Peru is best for 3 days, if not Cusco?",
    "expected": "Lima",
    "checks": [{"contains": "Peru"}],
    "tags": ["travel"],
    "split": "test",
}
FAITHFUL = "I have 3 days in Peru. Where should I go, if not Cusco?"


def rewritten(server, seed=SEED, **options):
    return expand_cases([seed], per_seed=1, model={"name": "ollama/writer", "url": server.url}, **options)[1:]


def test_a_rewrite_is_marked_as_the_models_and_kept_once(server):
    server.script = lambda request: f"<think>Keep Peru.</think>\n{FAITHFUL}"
    [case] = rewritten(server, rewrites=3)
    assert case.inputs == {"question": FAITHFUL}
    assert (case.expected, case.group, case.split, case.tags) == ("Lima", "trip", "test", ("travel", "model-written"))
    assert case.metadata == {"origin": {"seed": "trip", "kinds": ["model"], "model": "ollama/writer"}}
    prompts = {request.user for request in server.requests}
    assert len(prompts) == 3
    assert all(SEED["question"] in prompt and "lima" not in prompt.lower() for prompt in prompts)


@pytest.mark.parametrize(
    "reply",
    [
        FAITHFUL.replace("Peru", "the Andes"),
        FAITHFUL.replace("3", "30"),
        FAITHFUL.replace("if not", "near"),
        f"{FAITHFUL} Perhaps Lima?",
        f"Sure, here it is:\n{FAITHFUL}",
        f"<think>{FAITHFUL}",
        Answer(FAITHFUL, cut_short=True),
        SEED["question"],
    ],
)
def test_an_unfaithful_or_unchanged_rewrite_is_dropped(server, reply):
    server.script = lambda request: reply
    assert rewritten(server) == []
    assert len(server.requests) == 2


def test_a_korean_term_may_change_its_particle_but_not_go(server):
    replies = iter(["서울의 맛집 알려 줘", "수도권 맛집 알려 줘", "Where should I eat?"])
    server.script = lambda request: next(replies)
    seed = {"question": "서울에서 맛집을 추천해 주세요", "expected": "서울입니다"}
    assert [case.inputs["question"] for case in rewritten(server, seed, rewrites=3)] == ["서울의 맛집 알려 줘"]


def test_a_failed_call_is_an_error(server):
    server.script = lambda request: Answer("too long", status=400)
    with pytest.raises(Unavailable, match=r"could not rewrite the case `trip`.*too long"):
        rewritten(server)


def test_a_recipe_names_the_model(server):
    recipe = f"""\
model: {{name: ollama/writer, url: "{server.url}", temperature: 0.70}}
kinds: []
cases:
  - {{question: "Tell me about ${{bird}}.", slots: {{bird: [herons]}}}}
"""
    replies = iter(["What are herons like?", "What are birds like?"])
    server.script = lambda request: next(replies)
    Path("seeds.yaml").write_text(recipe)
    assert [case.inputs["question"] for case in expand_cases("seeds.yaml")] == [
        "Tell me about herons.",
        "What are herons like?",
    ]
    Path("seeds.yaml").write_text(recipe.replace("temperature", "temprature"))
    with pytest.raises(InputError, match=r"seeds\.yaml:1: Unknown key `temprature`"):
        expand_cases("seeds.yaml")
