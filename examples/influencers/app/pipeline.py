"""The same job as a fixed DSPy pipeline: the model infers categories and chooses, Python does the rest."""

import os
from functools import cache
from pathlib import Path

import catalog
import dspy
from catalog import CATEGORIES, Influencer, language_of, named_in
from matching import match, profile
from settings import LANGUAGE_NAMES, chosen_model, read_arguments

# Written by `Recommender.save`. An optimiser's result goes here.
STATE = Path(__file__).with_name("pipeline.json")
SHORTLIST = 10
PICKS = 3
MAX_OUTPUT_TOKENS = 400


class InferCategories(dspy.Signature):
    """Name the one or two categories that fit the advertised item."""

    concept: str = dspy.InputField()
    item: str = dspy.InputField()
    categories: str = dspy.OutputField(desc=f"from: {', '.join(CATEGORIES)}")


class PickInfluencers(dspy.Signature):
    """Pick the three candidates who best fit the advertisement. Be brief."""

    advertisement: str = dspy.InputField()
    candidates: str = dspy.InputField()
    language: str = dspy.InputField(desc="to write in")
    names: list[str] = dspy.OutputField(desc="three candidates' names")
    reasons: list[str] = dspy.OutputField(desc="one short sentence for each name")


class Recommender(dspy.Module):
    def __init__(self) -> None:
        super().__init__()
        self.infer = dspy.Predict(InferCategories)
        self.pick = dspy.ChainOfThought(PickInfluencers)

    def forward(self, concept: str, item: str, brand: str) -> dspy.Prediction:
        language = language_of(concept, item)
        categories = named_in(self.infer(concept=concept, item=item).categories, CATEGORIES)
        people = catalog.in_categories(categories) or catalog.everyone()
        shortlist = sorted(people, key=lambda person: -match(person, categories, brand).points)[:SHORTLIST]
        picked = self.pick(
            advertisement=f"{concept}: {item} ({brand})",
            candidates="\n".join(profile(person, language) for person in shortlist),
            language=LANGUAGE_NAMES[language],
        )
        lines = [
            f"{rank}. {profile(person, language)}. {' '.join(reason.split())}".rstrip()
            for rank, (person, reason) in enumerate(settle(picked.names, picked.reasons, shortlist), 1)
        ]
        return dspy.Prediction(output="\n".join(lines))


def settle(names: list[str], reasons: list[str], shortlist: list[Influencer]) -> list[tuple[Influencer, str]]:
    """Three people with their reasons. An invented or repeated name gives way to the next best by score."""
    chosen: dict[int, str] = {}
    for position, name in enumerate(names):
        if (person := catalog.find(name)) in shortlist:
            chosen.setdefault(shortlist.index(person), reasons[position] if position < len(reasons) else "")
    for rank in range(len(shortlist)):
        # A substitute gets no reason: the model wrote it about someone else.
        chosen.setdefault(rank, "")
    return [(shortlist[rank], reason) for rank, reason in chosen.items()][:PICKS]


def recommend(concept: str, item: str, brand: str) -> str:
    with dspy.context(lm=model()):
        return str(_program()(concept=concept, item=item, brand=brand).output)


@cache
def _program() -> Recommender:
    program = Recommender()
    program.load(STATE)
    return program


@cache
def model() -> dspy.LM:
    provider, name = chosen_model()
    options = {"model_type": "chat", "temperature": 0, "max_tokens": MAX_OUTPUT_TOKENS, "cache": False}
    if provider == "openai":
        return dspy.LM(f"openai/{name}", api_base=os.environ.get("OPENAI_BASE_URL"), **options)
    host = os.environ.get("OLLAMA_HOST", "127.0.0.1:11434")
    url = host if "://" in host else f"http://{host}"
    return dspy.LM(f"ollama_chat/{name}", api_base=f"{url.rstrip('/')}/v1", **options)


if __name__ == "__main__":
    print(recommend(**read_arguments()))
