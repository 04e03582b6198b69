"""Finds the names, such as `password`, that may announce a credential."""

import re
from collections.abc import Iterable, Iterator
from functools import cache, cached_property

from msgspec import Struct

from perturb.data import read_toml
from perturb.pipeline.redaction.secrecy import (
    fits,
    is_random,
    pattern,
)
from perturb.schemas.dialects.literals import end_of

_LEAD, SENTENCE = 40, 140
_RUN = re.compile(r"\A[A-Za-z0-9+]*")
_IDENTIFIER = re.compile(r"(?<![\w.-])[\w.-]*+\Z", re.ASCII)
_ENDING = re.compile(r"[a-zà-\u052f]{0,6}")
CODE = re.compile(r"[()\[\]{}<>]|\w\.[a-z]{2}")


class Name(Struct, frozen=True, dict=True):
    """A word that may announce a credential, at its place in a text."""

    text: str
    word: str
    start: int
    end: int

    @cached_property
    def kind(self) -> str:
        """Empty for a page token, a password's length and the like."""
        if pattern("about").match(self.text, self.end):
            return ""
        if (harmless := _harmless().get(self.word)) and harmless.search(self.lead[-20:]):
            return ""
        kind = kinds_by_name()[self.word]
        return "key" if kind == "vague" and pattern("certain").search(self.lead[-16:]) else kind

    @property
    def lead(self) -> str:
        """What stands just before it."""
        return self.text[max(0, self.start - _LEAD) : self.start]

    @property
    def written(self) -> str:
        """With the rest of its identifier: `DB_PASS`, `--api-key`."""
        return f"{_IDENTIFIER.findall(self.lead)[0]}{self.text[self.start : self.end]}"

    @property
    def is_setting(self) -> bool:
        return self.written.rpartition(".")[2].isupper() or self.written.startswith("-")

    @property
    def is_bare(self) -> bool:
        return self.written.lower() in (self.word, f"{self.word}s") and not self.is_setting

    @property
    def is_everyday(self) -> bool:
        is_french = self.lead.endswith("de ")
        return self.is_bare and self.word in _words("everyday") and not is_french


@cache
def kinds_by_name() -> dict[str, str]:
    table = read_toml("credentials.toml")["names"]
    return {word: kind for kind, words in table.items() for word in words.split()}


@cache
def _words(name: str) -> frozenset[str]:
    return frozenset(read_toml("credentials.toml")["words"][name].split())


@cache
def _harmless() -> dict[str, re.Pattern[str]]:
    start = "(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))"
    table = read_toml("credentials.toml")["harmless"]
    return {name: re.compile(rf"{start}(?ix:{words})[ _.-]?\Z") for name, words in table.items()}


def names_in(text: str, words: Iterable[str]) -> Iterator[Name]:
    """Where these stand as words, or as parts of `dbPass` or `DB_PASS`."""
    lower = text.replace("İ", "I").lower()  # the one letter whose lower case is longer
    for word in words:
        start = -1
        while (start := lower.find(word, start + 1)) >= 0:
            end = start + len(word)
            if word.isascii():
                is_short = word in _words("short")
                end += lower[end : end + 1] == "s" and not is_short
                if _is_inside_word(text, end) or (is_short and _is_inside_word(text, start)):
                    continue
                if len(word) < 6 and is_random(_run_around(text, start), 12):
                    continue  # letters that an id holds by chance
            else:
                end = end_of(_ENDING, lower, end) if word[-1] < "\u0530" else end  # of its case
            yield Name(text, word, start, end)


def _run_around(text: str, at: int) -> str:
    before = text[max(0, at - _LEAD) : at][::-1]
    return str(_RUN.findall(before)[0][::-1] + _RUN.findall(text[at : at + _LEAD])[0])


def _is_inside_word(text: str, at: int) -> bool:
    pair = text[max(at - 1, 0) : at + 1]
    is_letters = len(pair) == 2 and at > 0 and pair.isascii() and pair.isalpha()
    return is_letters and not (pair[0].islower() and pair[1].isupper())


def value_of(match: re.Match[str]) -> str:
    if match["quoted"]:
        return match["quoted"].strip()
    value = match["bare"].rstrip(".,:;*")
    return value if re.search(r"[(\[{]", value) else value.rstrip(")]}").rstrip(".")


def is_pin(name: Name, value: str) -> bool:
    near = max(0, name.start - SENTENCE), name.end + SENTENCE
    is_postal = (
        len(value) == 6 and "pin" in name.word and pattern("postal").search(name.text, *near)
    )
    is_long_enough = len(value) > 3 or name.word.startswith("cv")
    return fits("pin", value) and is_long_enough and not is_postal
