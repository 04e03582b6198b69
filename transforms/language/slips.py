"""What a user gets wrong: a letter in a word, or a value that is plausible but not the one."""

import re
import string
from random import Random

from perturb.data import read_toml
from perturb.schemas.analysis.evidence import Evidence
from perturb.transforms.language.dates import another_day, date_pattern
from perturb.transforms.language.mentions import Mention
from perturb.transforms.language.phrases import phrase_table

_TRIES = 6
_KINDS = (string.digits, "aeiou", "bcdfghjklmnpqrstvwxyz")


def slip(word: str, rng: Random) -> str:
    """Swap, drop, double or mistype one inner letter of a lower-case word of five or more."""
    at = rng.randrange(1, len(word) - 2)
    letter, following = word[at], word[at + 1]
    head, tail = word[:at], word[at + 2 :]
    options = [letter + letter + following, following, following + letter]
    for row in read_toml("requests.toml")["typos"]["keyboard"]:
        if (column := row.find(letter)) >= 0:
            options.append(row[column + 1 if column + 1 < len(row) else column - 1] + following)
    return head + rng.choice([typed for typed in options if typed != letter + following]) + tail


def mistaken(text: str, rng: Random, changes: int = 1) -> str:
    """`text` with some of its digits changed, or else some letters after the first."""
    digits = [at for at, character in enumerate(text) if character in string.digits]
    letters = [at for at, character in enumerate(text) if at and character in string.ascii_letters]
    places, changed = digits[-4:] or letters, list(text)
    for at in rng.sample(places, min(changes, len(places))):
        alike = next(kind for kind in _KINDS if text[at].lower() in kind)
        other = rng.choice(alike.replace(text[at].lower(), "").lstrip("0"))
        changed[at] = other.upper() if text[at].isupper() else other
    return "".join(changed)


def wrong_value_for(mention: Mention, language: str, seen: Evidence, rng: Random) -> str | None:
    """What the user might say by mistake in place of the mention. It is nowhere else in the row."""
    for _ in range(_TRIES):
        decoy = _draw(mention, language, rng)
        if decoy and decoy != mention.surface and seen.first_seen(decoy.strip("$€£¥%\"'")) is None:
            return decoy
    return None


def _draw(mention: Mention, language: str, rng: Random) -> str | None:
    surface, value = mention.surface, mention.value
    if isinstance(value, list):
        return None
    if date_pattern(value):
        return another_day(surface, value, rng)
    if mention.form in ("money", "percent", "number") and mention.kind != "id":
        return _nearby_number(surface, rng)
    if mention.kind in ("id", "email") or (surface.isascii() and " " not in surface):
        is_measure = ":" in surface or mention.kind in ("date", "time")  # 10:00 could become 70:00
        if not is_measure and re.search("[0-9]", surface):
            return mistaken(surface, rng)
    options = phrase_table("decoys", language).get(mention.kind, [])
    if mention.kind in ("place", "currency") and (mention.kind == "currency") != _is_code(value):
        options = []  # an airport code is no city, and "euros" no code
    if mention.kind == "place" and re.search("country|address|region", mention.parameter):
        options = []
    members = [m for m in mention.schema.get("enum") or () if isinstance(m, str) and m.isalpha()]
    options = [m for m in members if m not in ("yes", "no")] if members else options
    # "The conference room" is no city, and an English enum member no Chinese word.
    is_alike = (members or surface[0].isupper()) if surface.isascii() else not members
    if not options or not is_alike or any(map(str.isdigit, surface)):
        return None
    return re.sub(re.escape(str(value)), rng.choice(options), surface, flags=re.IGNORECASE)


def _is_code(value: object) -> bool:
    return isinstance(value, str) and len(value) <= 3 and value.isascii() and value.isupper()


def _nearby_number(surface: str, rng: Random) -> str | None:
    """Moves the last significant digit a little, so that 70 becomes 72 and $200,000 $220,000."""
    match = re.search(r"\d[\d,]*(?:\.(\d+))?", surface)
    if not match:
        return None
    decimals = len(match[1] or "")
    units = int(re.sub(r"\D", "", match[0]))
    is_year = surface.isdigit() and 1900 < units < 2100 and units != 2000
    step = 10 ** max(0, len(str(units)) - 2) if units % 10 == 0 and not is_year else 1
    moved = units + step * rng.choice((-2, -1, 1, 2) if units < 10 else (-5, -2, -1, 1, 2, 5))
    if min(moved, units) < 2:  # "1 nights" would not read as a slip
        return None
    text = f"{moved / 10**decimals:{',' if ',' in match[0] else ''}.{decimals}f}"
    return surface[: match.start()] + text + surface[match.end() :]
