"""How well an influencer suits an advertiser, and how one is shown to the model."""

from dataclasses import dataclass

from catalog import CATEGORIES, Influencer

LEVELS = ("low", "medium", "high")


@dataclass(frozen=True)
class Match:
    # Each dimension as an index into LEVELS.
    dimensions: dict[str, int]

    @property
    def points(self) -> int:
        return sum(self.dimensions.values())

    @property
    def grade(self) -> str:
        return "DDDCCBBAS"[self.points]

    def __str__(self) -> str:
        levels = ", ".join(f"{name} {LEVELS[level]}" for name, level in self.dimensions.items())
        return f"grade {self.grade} ({levels})"


def match(person: Influencer, categories: list[str], brand: str) -> Match:
    shared = set(categories) & set(person.categories)
    other_brands = [campaign for campaign in person.campaigns if not campaign.is_for(brand)]
    has_rival = any(campaign.category in categories for campaign in other_brands)
    return Match(
        {
            "category": _level(len(shared), medium=1, high=max(len(set(categories)), 1)),
            "reach": _level(person.followers, medium=20_000, high=100_000),
            "engagement": _level(person.engagement_rate, medium=2.5, high=5),
            "exclusivity": 0 if has_rival else 1 if other_brands else 2,
        }
    )


def profile(person: Influencer, language: str) -> str:
    """One short line, since a local model pays for every token. Missing fields are left out."""
    facts = [
        "/".join(CATEGORIES[each] if language == "ko" else each for each in person.categories),
        person.platform,
        person.followers is not None and f"{person.followers:,} followers",
        person.engagement_rate is not None and f"{person.engagement_rate}% engagement",
        person.description[language],
    ]
    return f"{person.name[language]}: {', '.join(fact for fact in facts if fact) or 'no data'}"


def _level(value: float | None, medium: float, high: float) -> int:
    return 0 if value is None else (value >= medium) + (value >= high)
