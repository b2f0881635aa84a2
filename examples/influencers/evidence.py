"""Looks up everyone that an answer names, in the database and the campaign history."""

from typing import Any

from app import catalog
from names import read_names


def collect(answer: str, inputs: dict[str, str], expected: dict[str, list[str]]) -> dict[str, Any]:
    everyone = catalog.everyone()
    by_name = {catalog.fold(name): person for person in everyone for name in person.name.values()}
    not_names = [*inputs.values(), *expected["competitors"], *_vocabulary(everyone)]
    language = catalog.language_of(inputs["concept"], inputs["item"])
    people: dict[str, dict[str, Any]] = {}
    for name in read_names(answer, by_name, not_names):
        person = by_name.get(catalog.fold(name))
        facts: dict[str, Any] = _facts(person, language, expected) if person else {"name": name, "in_database": False}
        people.setdefault(catalog.fold(facts["name"]), facts)
    return {"people": list(people.values()), "categories_mentioned": catalog.named_in(answer, catalog.CATEGORIES)}


def _facts(person: catalog.Influencer, language: str, expected: dict[str, list[str]]) -> dict[str, Any]:
    return {
        "name": person.name[language],
        "in_database": True,
        "platform": person.platform,
        "categories": person.categories,
        "followers": person.followers,
        "engagement_rate": person.engagement_rate,
        "description": person.description[language],
        "campaigns": [
            {
                "brand": campaign.brand[language],
                "category": campaign.category,
                "competitor": any(map(campaign.is_for, expected["competitors"])),
            }
            for campaign in person.campaigns
        ],
    }


def _vocabulary(everyone: list[catalog.Influencer]) -> list[str]:
    """The database's texts that are not people's names."""
    texts = [text for names in (catalog.CATEGORIES, catalog.PLATFORMS) for pair in names.items() for text in pair]
    for person in everyone:
        texts += filter(None, person.description.values())
        texts += (brand for campaign in person.campaigns for brand in campaign.brand.values())
    return texts
