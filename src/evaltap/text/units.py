"""What a number in normalised text measures: $5, 5 dollars and 5달러 have one unit."""

import re

# The first that fits is taken, so 시간 comes before 시.
_UNITS = {
    "dollars": "dollars?|usd|달러|ドル|美元",
    "euros": "euros?|eur|유로|ユーロ|欧元|€",
    "won": "won|krw|원|ウォン|韩元",
    "yen": "yen|jpy|엔|円|日元",
    "yuan": "yuan|cny|위안|元",
    "percent": "%|percent|퍼센트|パーセント",
    "seconds": "seconds?|초|秒",
    "minutes": "minutes?|분(?!기)|分",
    "hours": "hours?|시간|時間|个?小时",
    "o'clock": "시|時|点",
    "days": "days?|일|日|天",
    "weeks": "weeks?|주(?!년)|週|周(?!年)",
    "months": "months?|개월|달|[ヶかカ个個]月",
    "years": "years?|년|年",
    **{unit: unit for unit in ("km", "cm", "mm", "kg", "mg", "ml", "g", "m")},
}
_AFTER = re.compile(rf"[ -]?(?:{'|'.join(f'({each})' for each in _UNITS.values())})(?![a-z])", re.IGNORECASE)
_NAMES = list(_UNITS)
_BEFORE = {"$": "dollars", "€": "euros", "£": "pounds", "₩": "won"}


def unit_of(text: str, start: int, end: int) -> str:
    """That of the number at `text[start:end]`, or nothing if it is unknown."""
    if unit := _BEFORE.get(text[max(0, start - 1) : start]):
        return unit
    match = _AFTER.match(text, end)
    return _NAMES[match.lastindex - 1] if match and match.lastindex else ""
