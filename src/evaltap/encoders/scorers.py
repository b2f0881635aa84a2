"""How far passages support each of some claims, from 0 to 1. A claim in pieces is as weak as its weakest."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from evaltap.core.errors import InputError
from evaltap.encoders.encoder import Encoder, Floats
from evaltap.encoders.files import POOLING

# From claims and passages to a score for each claim.
Scorer = Callable[[list[str], list[str]], list[float]]

_ENTAILED_LABELS = ("entailment", "entailed", "supported", "consistent")


@lru_cache(maxsize=2)
def entailment(model: str) -> Scorer:
    """The highest probability that one of the passages entails the claim."""
    encoder = Encoder(model)
    labels = {str(label).lower(): int(at) for at, label in encoder.config.get("id2label", {}).items()}
    column = next((labels[name] for name in _ENTAILED_LABELS if name in labels), None)
    if column is None or len(labels) < 2 or encoder.output_rank != 2:
        fix = "Name a natural language inference (NLI) model, whose config.json has the label `entailment`."
        raise InputError(f"`{model}` is not an entailment model.", fix)

    def score(claims: list[str], passages: list[str]) -> list[float]:
        parts = [encoder.pieces(claim, encoder.room // 3) for claim in claims]
        hypotheses = [part for each in parts for part in each]
        room = encoder.room - max(map(encoder.length, hypotheses))
        premises = [piece for passage in passages for piece in encoder.pieces(passage, room)]
        best = np.zeros(len(hypotheses), np.float32)
        for at, logits in encoder.run([(premise, part) for part in hypotheses for premise in premises]):
            odds = np.exp(logits - logits.max())
            best[at // len(premises)] = np.maximum(best[at // len(premises)], odds[column] / odds.sum())
        return _weakest(best, parts)

    return score


@lru_cache(maxsize=2)
def similarity(model: str) -> Scorer:
    """The highest cosine between the claim and one of the passages."""
    encoder = Encoder(model)
    if encoder.output_rank != 3:
        raise InputError(f"`{model}` is not an embedding model.", "Name a sentence-transformers model.")
    first_token_only = encoder.settings(POOLING).get("pooling_mode_cls_token")

    def embed(texts: list[str]) -> Floats:
        pooled = {
            at: tokens[0].copy() if first_token_only else tokens.mean(axis=0) for at, tokens in encoder.run(texts)
        }
        vectors = np.stack([pooled[at] for at in range(len(texts))])
        unit: Floats = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
        return unit

    def score(claims: list[str], passages: list[str]) -> list[float]:
        parts = [encoder.pieces(claim, encoder.room) for claim in claims]
        ours = [part for each in parts for part in each]
        vectors = embed([*ours, *(piece for passage in passages for piece in encoder.pieces(passage, encoder.room))])
        return _weakest((vectors[: len(ours)] @ vectors[len(ours) :].T).max(axis=1).clip(0, 1), parts)

    return score


def _weakest(scores: Floats, parts: list[list[str]]) -> list[float]:
    ends = np.cumsum([len(each) for each in parts])
    return [round(float(each.min()), 5) for each in np.split(scores, ends[:-1])]
