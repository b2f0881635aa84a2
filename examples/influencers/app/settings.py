"""What the agent and the pipeline share: the model and the command line."""

import argparse
import os

LANGUAGE_NAMES = {"en": "English", "ko": "Korean"}


def chosen_model() -> tuple[str, str]:
    """The provider and the model's name."""
    provider, _, name = os.environ.get("INFLUENCER_MODEL", "ollama/smollm2:1.7b").partition("/")
    if provider not in ("ollama", "openai") or not name:
        raise ValueError("Set INFLUENCER_MODEL to ollama/NAME or openai/NAME.")
    return provider, name


def read_arguments() -> dict[str, str]:
    parser = argparse.ArgumentParser(description="Recommend three influencers for an advertisement.")
    for name in ("concept", "item", "brand"):
        parser.add_argument(name)
    return vars(parser.parse_args())
