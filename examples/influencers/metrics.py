"""The four metrics, and two checks on what their averages let through. Pass marks are in the suite files."""

import re
from typing import Any

from app.catalog import fold
from names import PARTICLE

Data = dict[str, Any]

FULL_CATEGORY_BONUS = 0.3
NOBODY = {"score": 0, "comment": "nobody is recommended"}
_FILLER = "a after an and at enough for in itself of on that the their to with 위한 하는 함께하는 후"


def evidence_coverage(evidence: Data, expected: Data) -> Data:
    """The share of five facts that the database holds about each person."""
    return _share_of_items(
        {
            person["name"]: {
                "followers": (person.get("followers") or 0) > 0,
                "engagement rate": person.get("engagement_rate") is not None,
                "platform": bool(person.get("platform")),
                "description": bool(person.get("description")),
                "expected category": bool(set(person.get("categories", [])) & set(expected["categories"])),
            }
            for person in evidence["people"]
        }
    )


def semantic_relevance(inputs: Data, expected: Data, evidence: Data) -> Data:
    """The share of the ad's keywords in each person's description, plus a bonus for having every category."""
    if not evidence["people"]:
        return NOBODY
    keywords = _keywords(f"{inputs['concept']} {inputs['item']}")
    scores, comments = [], []
    for person in evidence["people"]:
        found = [keyword for keyword in keywords if _holds(person.get("description") or "", keyword)]
        full_match = set(expected["categories"]) <= set(person.get("categories", []))
        scores.append(min(1, len(found) / max(len(keywords), 1) + FULL_CATEGORY_BONUS * full_match))
        categories = "every category" if full_match else "not every category"
        comments.append(f"{person['name']}: {len(found)} of {len(keywords)} keywords, {categories}")
    # Rounded, so that a mean of exactly the pass mark is not a hair below it.
    return {"score": round(sum(scores) / len(scores), 6), "comment": "; ".join(comments)}


def groundedness(evidence: Data) -> Data:
    """The share of three signs that each person is real."""
    mentioned = set(evidence["categories_mentioned"])
    return _share_of_items(
        {
            person["name"]: {
                "database entry": person["in_database"],
                "category in the answer": bool(mentioned & set(person.get("categories", []))),
                "follower data": person.get("followers") is not None,
            }
            for person in evidence["people"]
        }
    )


def competitor_check(evidence: Data, expected: Data) -> Data:
    """Passes when nobody has advertised a competitor."""
    if not evidence["people"]:
        return NOBODY
    risks = {person["name"]: _risk(person, expected) for person in evidence["people"] if person["in_database"]}
    if not risks:
        return {"score": 0, "comment": "nobody is in the database, so no history can be checked"}
    safe = not any(risk.startswith("high") for risk in risks.values())
    return {"score": int(safe), "comment": "; ".join(f"{name}: {risk}" for name, risk in risks.items())}


def exactly_three(evidence: Data) -> Data:
    if not (names := [person["name"] for person in evidence["people"]]):
        return NOBODY
    return {"score": int(len(names) == 3), "comment": f"{len(names)} recommended: {', '.join(names)}"}


def nobody_invented(evidence: Data) -> Data:
    """One invented name beside two real ones still gets 67% for groundedness. Here it fails."""
    if not evidence["people"]:
        return NOBODY
    if invented := [person["name"] for person in evidence["people"] if not person["in_database"]]:
        return {"score": 0, "comment": f"not in the database: {', '.join(invented)}"}
    return {"score": 1, "comment": "everyone is in the database"}


def _share_of_items(items_by_name: dict[str, dict[str, bool]]) -> Data:
    if not items_by_name:
        return NOBODY
    marks = [held for items in items_by_name.values() for held in items.values()]
    gaps = [
        f"{name} lacks: {', '.join(item for item, held in items.items() if not held)}"
        for name, items in items_by_name.items()
        if not all(items.values())
    ]
    return {"score": sum(marks) / len(marks), "comment": "; ".join([f"{sum(marks)} of {len(marks)} items", *gaps])}


def _risk(person: Data, expected: Data) -> str:
    if rivals := [campaign["brand"] for campaign in person["campaigns"] if campaign["competitor"]]:
        return f"high (advertised {', '.join(rivals)})"
    return "medium" if any(past["category"] in expected["categories"] for past in person["campaigns"]) else "low"


def _keywords(text: str) -> list[str]:
    """Distinct words, less fillers, English plurals and Korean particles."""
    words = [word for word in re.findall(r"\w+", fold(text)) if word not in _FILLER.split()]
    ending = rf"(?<=[a-z]{{3}})s$|(?<=[가-힣]{{2}}){PARTICLE}$|(?<=[가-힣])(?:[을를]|에서)$"
    return list(dict.fromkeys(re.sub(ending, "", word) for word in words))


def _holds(description: str, keyword: str) -> bool:
    # Korean joins words into compounds, so a keyword of two syllables or more may sit inside one.
    if not keyword.isascii() and len(keyword) > 1:
        return keyword in fold(description)
    return keyword in _keywords(description)
