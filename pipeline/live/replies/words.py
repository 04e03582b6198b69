"""The word lists of data/claims.toml, and what a text is about."""

import re
from functools import cache

from perturb.data import patterns_in, read_toml

pattern = patterns_in("claims.toml", re.ASCII)
MONEY = frozenset({"refund", "charge"})
_WORD = re.compile(r"[^\W\d_\u2e80-\ud7af]{3,}|(?=([\u2e80-\ud7af]{2}))")
_CAMEL = re.compile(r"(?<=[a-z])(?=[A-Z])")
_ENDING = re.compile(r"(?<=\w{3})(?:ing|ed|es|s|e|ies|ied|y)\Z")


def topics(text: str) -> set[str]:
    """The stems of its telling words, or pairs of characters in scripts that have no spaces."""
    return _stems(_CAMEL.sub(" ", text).casefold()) - _common()


def kinds_in(text: str, table: str = "kinds") -> set[str]:
    """The kinds of write, or of cause, that a text names. Names of tools count as their words."""
    spaced = _CAMEL.sub(" ", text).replace("_", " ").lower()
    return {kind for kind, words in kinds(table).items() if words.search(spaced)}


def _stems(text: str) -> set[str]:
    return {_ENDING.sub("", word[1] or word[0])[:6] for word in _WORD.finditer(text)}


@cache
def _common() -> set[str]:
    return _stems(read_toml("claims.toml")["words"]["common"])


@cache
def kinds(table: str) -> dict[str, re.Pattern[str]]:
    return {
        kind: re.compile("(?<![a-z])(?:" + words.replace("\n", "") + ")", re.ASCII)
        for kind, words in read_toml("claims.toml")[table].items()
    }
