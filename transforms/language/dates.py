"""The ways in which a user says a date that a call gives in ISO form."""

import re
from datetime import date
from functools import lru_cache
from random import Random
from typing import Any

from perturb.schemas.analysis.causes import ISO_DAY

# Not from `calendar`, whose names follow the machine's locale.
MONTHS = (
    *("January", "February", "March", "April", "May", "June", "July"),
    *("August", "September", "October", "November", "December"),
)
ANY_MONTH = re.compile("|".join([*(name[:3] for name in MONTHS), "月"]))


def date_pattern(value: Any) -> re.Pattern[str] | None:
    """Matches "May 20th", "20 May 2024" and "5月20日" for "2024-05-20"; None for other values."""
    return _pattern(value) if isinstance(value, str) and ISO_DAY.fullmatch(value) else None


def another_day(surface: str, value: str, rng: Random) -> str:
    """`surface` with a nearby day of the same month."""
    day = int(value[-2:])
    other = rng.choice([d for d in range(day - 4, day + 5) if 1 <= d <= 28 and d != day])
    if value in surface:
        return surface.replace(value, f"{value[:-2]}{other:02d}")
    ending = {1: "st", 2: "nd", 3: "rd"}.get(0 if 10 < other < 14 else other % 10, "th")
    return re.sub(
        rf"(?<!\d)0?{day}(st|nd|rd|th)?(?![\d月])",
        lambda match: f"{other}{ending if match[1] else ''}",
        surface,
        count=1,
    )


@lru_cache(maxsize=1024)
def _pattern(value: str) -> re.Pattern[str] | None:
    try:
        when = date.fromisoformat(value)
    except ValueError:
        return None
    name = MONTHS[when.month - 1]
    month, day = rf"(?:{name}|{name[:3]}\.?)", rf"0?{when.day}(?:st|nd|rd|th)?"
    english = rf"\b(?:{month} {day}|{day}(?: of)? {month})\b(?:,? {when.year}\b)?"
    return re.compile(rf"{english}|(?<!\d)(?:{when.year}年)?{when.month}月{when.day}[日号]")
