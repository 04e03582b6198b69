"""Judges by its look whether a value can be a credential."""

import re
from functools import cache
from itertools import pairwise

from perturb.data import read_toml

_SYMBOL = re.compile(r"[!#$%&*+=?@^~|<>]")
_DIGIT = re.compile(r"\d")
_DIGITS = re.compile(r"\d+(?:[ -]\d+)*")
_WORDS = re.compile(r"[^\W\d_]+(?:[ _.-][^\W\d_]+){0,11}")
_PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|\d+")
_HEX = re.compile(r"[0-9a-fA-F-]+")
_TOKEN = re.compile(r"[\w.+/=~-]+")
_FILE = re.compile(r"/[\w-]+\.[a-z]{2,4}\Z")
_ID = re.compile(r"[a-z]{2,12}[_-]")
_UNSPOKEN = re.compile(r"[^aeiouy]{4}|q[^u]|[jz][^aeiou]|[^aeiou][jxz]")
_MOST_SPOKEN = 0.6
_LONGEST_JUDGED = 200


@cache
def pattern(name: str) -> re.Pattern[str]:
    return re.compile(read_toml("credentials.toml")["patterns"][name], re.VERBOSE)


def is_something_else(value: str, may_be_code: bool) -> bool:
    """A placeholder, a reference, a path, a date or the like."""
    head = value[:_LONGEST_JUDGED]
    if pattern("placeholder").search(head) or _FILE.search(head):
        return True
    if _TOKEN.fullmatch(head) and is_random(max(re.split(r"[._-]", head), key=len), 24):
        return False
    return bool(
        pattern("other_value").match(head)
        or (may_be_code and pattern("code").match(head))
        or (pattern("instruction").search(head) and not is_complex(head + "!x"))
    )


def is_number(value: str, least: int = 4) -> bool:
    return least <= len(value) <= 24 and bool(_DIGITS.fullmatch(value))


def is_uncommon_words(value: str) -> bool:
    """Letters alone, which are neither a remark about a password nor a variable for one."""
    if (
        len(value) < 5
        or not _WORDS.fullmatch(value.rstrip("0123456789 !"))
        or re.search("[^\0-\u052f]", value)
    ):
        return False
    words = re.split("[ _.-]", value)
    if " " in value and not value.islower():
        return False
    if any(map(pattern("grammar").match, words)) and (" " in value or len(words) < 4):
        return False
    return 3 * sum(bool(pattern("plain_word").match(word)) for word in words) <= len(words)


def is_mixed(value: str, least: int = 6) -> bool:
    """Letters with digits or symbols, or letters that spell nothing."""
    if len(value := value[:_LONGEST_JUDGED]) < least or " " in value:
        return False
    has_letter, has_digit = any(map(str.isalpha, value)), bool(_DIGIT.search(value))
    return has_letter + has_digit + bool(_SYMBOL.search(value.rstrip("!?"))) > 1 or is_random(
        value, 10
    )


def is_complex(value: str) -> bool:
    """What a site's rules for passwords ask for, and an id does not have."""
    has_cases = value != value.lower() and value != value.upper()
    has_symbol = bool(re.search(r"[!#$%&*@^]", value[1:]))
    return is_mixed(value, 8) and has_cases and has_symbol and bool(_DIGIT.search(value))


def is_random(value: str, least: int = 16) -> bool:
    """Made by a machine: it changes between cases and digits far more often than words do."""
    value = value[:_LONGEST_JUDGED]
    if (
        len(value) < least
        or " " in value
        or sum(a == b for a, b in pairwise(value)) > len(value) / 2
    ):
        return False
    if _HEX.fullmatch(value):
        return bool(_DIGIT.search(value)) and not _DIGITS.fullmatch(value)
    pieces = _PIECE.findall(value)
    spoken = sum(len(piece) for piece in pieces if _is_pronounceable(piece.lower()))
    if spoken > _MOST_SPOKEN * sum(map(len, pieces)):
        return False
    changes = len(pieces) - len(re.findall("[A-Za-z0-9]+", value))
    return changes >= 3 and sum(map(len, pieces)) < (4.5 if _DIGIT.search(value) else 3.2) * len(
        pieces
    )


def _is_pronounceable(piece: str) -> bool:
    vowels = sum(map(piece.count, "aeiou"))
    return 2 < len(piece) <= 4 * vowels + 2 and vowels > 0 and not _UNSPOKEN.search(piece)


def is_varied(value: str) -> bool:
    return len(set(value)) > 4 and not re.search(r"(.)\1{9}", value)


def is_unlike_an_id(value: str) -> bool:
    """Random, but no hash, UUID or `req_...`."""
    is_id = _HEX.fullmatch(value) or _ID.match(value)
    return not is_id and bool(_TOKEN.fullmatch(value)) and is_random(value, 20)


def fits(kind: str, value: str) -> bool:
    """Whether a value can be a credential of this kind, in a place where one is due."""
    if kind in ("block", "phrase"):
        return True
    if is_something_else(value, may_be_code=kind != "password"):
        return False
    if kind == "password":
        is_name = "_" in value and pattern("variable").match(value)
        return is_mixed(value, 4) or is_number(value) or (is_uncommon_words(value) and not is_name)
    if kind == "pin":
        return is_number(value, 3) and len(value) <= 12
    if kind == "code":
        return is_number(value, 3) or is_mixed(value)
    if kind == "mixed":
        return is_mixed(value, 7) and not re.fullmatch(
            r"[a-z_]+_\d+|#?[A-Z]{1,8}-?\d[\d-]*|#+[a-z]+|[a-z]+(?:_[a-z]+\d*){2,}", value
        )
    if kind == "strong":
        return (
            is_complex(value)
            or is_unlike_an_id(value)
            or (value.isalnum() and is_random(value, 10))
        )
    if kind == "vague":
        return is_random(value)
    return is_mixed(value, 12 if kind == "cookie" else 8) and is_varied(value)
