"""Draws lines from the wording banks in data/wording and from a recipe's own.

A bank holds families of lines, each family in `train` or in `test`. In a line, `{slot}` is filled
with text and `[[a|b]]` picks an alternative. Filled text is never read as a template again.
"""

import logging
import re
from collections.abc import Mapping
from functools import cache, lru_cache
from random import Random
from typing import Any

from perturb.data import ROOT, read_toml
from perturb.schemas.analysis.vocabulary import pattern
from perturb.schemas.errors import UsageError, unknown_choice
from perturb.schemas.model import Split

LANGUAGES = ("en", "zh")
Bank = dict[Split, dict[str, list[str]]]
Banks = dict[str, dict[str, Bank]]  # language, then bank

_SLOT = re.compile(r"\{([a-z_]+)\}")
_QUOTED_SLOT = re.compile(rf"""(['"`“])?{_SLOT.pattern}(['"`”])?""")
_CHOICE = re.compile(r"\[\[((?:(?!\[\[).)*?\|.*?)\]\]")
_SENTENCE_START = re.compile(r"(?:\A|[.!?] )\Z")
_PHRASE_SLOTS = ("action", "first", "label", "reason")
# The rules look for these cues, so a line without its cue could never be written.
_CUES = {
    "doc.near_read": "no_real_work",
    "doc.near_write": "no_real_work",
    "refuse.fatal": "inability",
    "refuse.lasting": "inability",
    "refuse.denied": "inability",
    "refuse.unknown": "inability",
    "refuse.missing_tool": "inability",
    "refuse.missing_value": "inability",
    "refuse.ask_instead": "asks_for_value",
    "refuse.ask_other": "asks_for_value",
    "refuse.handoff": "offers_handoff",
}
# Banks that earlier releases read. A stored recipe with one still loads, and gets a warning.
_UNREAD = re.compile(
    r"error\.(?!noise\Z).+|notice\..+|refuse\.(?:blocks|closing)|phrase\.use_tool|output\.intro"
    r"|reason\.(?:connection_re(?:set|fused)|bad_gateway|lock_conflict|shut_down|backend_removed"
    r"|permission_denied|subscription_ended|region_blocked)"
)
# A user's own line for the agent may name what the built-in lines leave unsaid.
_AGENT_SLOTS = frozenset({"action", "reason", "tool"})
_OPTIONAL_SLOTS = {
    "ask.value": {"action"},
    "doc.near_write": {"action", "text"},
    "doc.route": {"route"},
    "rejected.value": {"tool"},
    "think.switch_value": {"old"},
    "user.answer": {"label"},
    "user.answer_buried": {"label"},
    "user.cannot_give": {"label"},
    "user.cannot_give_hint": {"label"},
}
_MOVE_SLOTS = {
    "switch_tool": {"replacement"},
    "fallback": {"replacement"},
    "fallback_empty": {"replacement"},
    "switch_value": {"old", "new", "parameter"},
    "switch_parameter": {"old", "new"},
    "mend": {"new", "parameter"},
}


class Wording:
    """The lines of one split. With `own_only`, a bank in `own` hides the built-in one."""

    def __init__(self, split: Split, own: Banks | None = None, own_only: bool = False) -> None:
        self._split = split
        self._own = own or {}
        self._own_only = own_only
        self._usable: dict[tuple[str, str, frozenset[str]], list[list[str]]] = {}

    def line(self, bank: str, language: str, rng: Random, **slots: str | None) -> str:
        """A line that needs only the slots given. Each family is equally likely."""
        values = {name: value for name, value in slots.items() if value is not None}
        key = (language, bank, frozenset(values))
        if key not in self._usable:
            self._usable[key] = self._families(*key)
        line = rng.choice(rng.choice(self._usable[key]))
        return _fill(_CHOICE.sub(lambda match: rng.choice(match[1].split("|")), line), values)

    def has_own(self, bank: str, language: str) -> bool:
        return bank in self._own.get(language, {})

    def _families(self, language: str, bank: str, slots: frozenset[str]) -> list[list[str]]:
        def usable(banks: Mapping[str, Bank]) -> list[list[str]]:
            families = banks.get(bank, {}).get(self._split, {}).values()
            kept = ([line for line in lines if _slots(line) <= slots] for lines in families)
            return [lines for lines in kept if lines]

        own = usable(self._own.get(language, {}))
        return own if own and self._own_only else own + usable(built_in_banks(language))


@cache
def built_in_banks(language: str) -> dict[str, Bank]:
    files = sorted((ROOT / "wording" / language).glob("*.toml"))
    tables = (read_toml(f"wording/{language}/{file.name}") for file in files)
    return {name: bank for table in tables for name, bank in table.items()}


def check_own_banks(own: Banks) -> None:
    """Raise `UsageError` for a line that would be unusable, or would break a rule."""
    for language, banks in own.items():
        if language not in LANGUAGES:
            raise unknown_choice("wording language", language, LANGUAGES)
        for name, bank in banks.items():
            if _UNREAD.fullmatch(name):
                _warn_of_unread(name)
                continue
            allowed, needed = _slots_of_bank(name, language)
            for line in _lines(bank):
                _check_line(name, line, allowed, needed)


def join_sentences(parts: list[str], language: str) -> str:
    return ("" if language == "zh" else " ").join(part for part in parts if part)


@cache  # a build reads its recipe several times
def _warn_of_unread(bank: str) -> None:
    logging.getLogger(__name__).warning(
        f"warning: the wording bank {bank!r} is no longer read, so no row gets its lines. "
        "Errors go in a faults file (docs/guides/faults.md); data/wording lists today's banks."
    )


def _slots_of_bank(name: str, language: str) -> tuple[frozenset[str], frozenset[str]]:
    """The slots that a line of the bank may use, and those that it must."""
    if name not in built_in_banks(language):
        raise unknown_choice("wording bank", name, built_in_banks(language))
    model = [_slots(line) for line in _lines(built_in_banks(language)[name])]
    allowed, needed = frozenset.union(*model), frozenset.intersection(*model)
    kind, _, move = name.partition(".")
    allowed = allowed.union(_OPTIONAL_SLOTS.get(name, ()))
    needed = needed.difference(_OPTIONAL_SLOTS.get(name, ()))
    if kind in ("say", "think", "refuse"):
        allowed = allowed.union(_AGENT_SLOTS, _MOVE_SLOTS.get(move, ()))
        needed -= _AGENT_SLOTS | {"replacement"} if kind != "refuse" else frozenset()
        needed -= _MOVE_SLOTS.get(move, set()) if kind == "say" else frozenset()
    return allowed, needed


def _check_line(bank: str, line: str, allowed: frozenset[str], needed: frozenset[str]) -> None:
    where = f"wording line {line!r} in {bank!r}"
    if unknown := _slots(line) - allowed:
        raise UsageError(f"{where} uses {_listed(unknown)}; its slots are: {_listed(allowed)}")
    if missing := needed - _slots(line):
        raise UsageError(f"{where} must use {_listed(missing)}")
    cue = _CUES.get(bank)
    plain = _CHOICE.sub(lambda match: match[1].split("|")[0], line)
    if cue and not pattern(cue).search(plain):
        raise UsageError(f"{where} lacks a phrase that the rules look for (docs/guides/recipes.md)")


def _listed(slots: frozenset[str]) -> str:
    return ", ".join(f"{{{slot}}}" for slot in sorted(slots)) or "none"


def _lines(bank: Mapping[Any, dict[str, list[str]]]) -> list[str]:
    return [line for families in bank.values() for lines in families.values() for line in lines]


@lru_cache(maxsize=8192)
def _slots(line: str) -> frozenset[str]:
    return frozenset(_SLOT.findall(line))


def _fill(template: str, values: Mapping[str, str]) -> str:
    def value(match: re.Match[str]) -> str:
        opening, slot, closing = match.groups("")
        text = values[slot]
        if slot in _PHRASE_SLOTS and _SENTENCE_START.search(template, 0, match.start()):
            text = text[:1].upper() + text[1:]
        if template.endswith("that ", 0, match.start()) and slot == "reason":
            text = re.sub(r"\Athat ", "the ", text)
        # A name in backticks needs no other quotes.
        is_quoted_twice = opening and closing and text[:1] == text[-1:] == "`"
        return text if is_quoted_twice else opening + text + closing

    return _QUOTED_SLOT.sub(value, template)
