"""The agent's five tools. A docstring here is what the model reads."""

from typing import Annotated

import catalog
from catalog import CATEGORIES, PLATFORMS, Influencer, named_in
from langchain_core.tools import ToolException
from matching import match, profile

MAX_RESULTS = 5
Category = Annotated[str, f"One of: {', '.join(CATEGORIES)}"]


class Tools:
    """The tools, giving names and descriptions in one language."""

    def __init__(self, language: str) -> None:
        self.language = language

    def search_influencers_by_category(self, category: Category) -> str:
        """Find influencers in a category."""
        return self._listing(catalog.in_categories(_choose(category, CATEGORIES)))

    def search_influencers_by_platform(self, platform: str) -> str:
        """Find influencers on a platform."""
        return self._listing(catalog.on_platform(_choose(platform, PLATFORMS)[0]))

    def search_influencers_by_followers(self, minimum: int, maximum: int) -> str:
        """Find influencers by follower count."""
        return self._listing(catalog.with_followers(minimum, maximum))

    def get_influencer_details(self, name: str) -> str:
        """Get one influencer's past campaigns."""
        person = _person(name)
        history = ", ".join(f"{past.brand[self.language]} ({past.category})" for past in person.campaigns)
        return f"{profile(person, self.language)}. Past campaigns: {history or 'none'}"

    def calculate_match_score(self, name: str, category: str, brand: str) -> str:
        """Grade one influencer for a brand."""
        person = _person(name)
        return f"{person.name[self.language]}: {match(person, _choose(category, CATEGORIES), brand)}"

    def _listing(self, people: list[Influencer]) -> str:
        return "\n".join(profile(person, self.language) for person in people[:MAX_RESULTS]) or "Nobody found."


def _choose(text: str, korean_names: dict[str, str]) -> list[str]:
    if chosen := named_in(text, korean_names):
        return chosen
    raise ToolException(f"Error: call the tool again with one of: {', '.join(korean_names)}.")


def _person(name: str) -> Influencer:
    if person := catalog.find(name):
        return person
    # Repeating the name would put an invented one into a tool result, where it would look like a fact.
    raise ToolException("Error: nobody has that name. Use a name from a search result.")
