"""Puts one stand-in for each value of a row, wherever the value recurs in it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from random import Random

from perturb.pipeline.redaction.decoding import Edit, decoded, edited
from perturb.pipeline.redaction.personal_data import Finding, is_labelled, pattern_for
from perturb.pipeline.redaction.stand_ins import LONG, NUMBERS, spellings, spelt_like, stand_in

_TRIES = 20
_JOINED_BEFORE = re.compile(r"(?:[A-Za-z][_#-]|\d[.,:/-])\Z")
_JOINED_AFTER = re.compile(r"[.,:/-]\d")


class Replacer:
    """`patterns` are the user's own. `opening`, the start of the row, seeds the stand-ins.

    Each key of `slips` gets the stand-in of its value.
    """

    def __init__(
        self,
        found: Sequence[Finding],
        patterns: Sequence[str],
        opening: str,
        slips: Mapping[Finding, Finding],
    ) -> None:
        self._patterns = patterns
        self._spellings = {
            one: re.compile(spellings(one))
            for one in sorted(found, key=lambda one: -len(one.value))
            if one.kind != "own"
        }
        # Chance that came from the values themselves would let a guess at one be confirmed.
        plain = decoded(opening)
        rest = edited(opening, [(*span, "") for _, span in self._places(plain)])
        self._rng = Random(rest.encode(errors="replace"))
        self._taken = {_ending(one) for one in found}
        self._made: dict[Finding, str] = {}
        by_spelling: dict[re.Pattern[str] | Finding, str] = {}
        for one in found:
            spelling = self._spellings.get(one, one)
            self._made[one] = by_spelling[spelling] = by_spelling.get(spelling) or self._new(one)
        self._made |= {slip: self._made[meant] for slip, meant in slips.items()}
        numbers = (one for one in reversed(found) if one.kind in NUMBERS)
        self._endings = {one.value[-4:]: self._made[one][-4:] for one in numbers}

    def text(self, text: str, key: str | None = None) -> str:
        """`key` is that of the text in its object, and is read with it as in JSON."""
        lead, tail = ("", "") if key is None else (f'"{key}":"', '"')
        plain = decoded(text)
        edits = [
            (start - len(lead), end - len(lead), new)
            for start, end, new in self._edits(lead + plain + tail)
            if len(lead) <= start and end <= len(lead) + len(plain)
        ]
        return edited(text, edits) if edits else text

    def name(self, name: str) -> str:
        """A key, an id or a tool's name. A short value is there by chance, and it stays."""
        plain = decoded(name)
        edits = [
            (start, end, self._stand_in(one, plain[start:end]))
            for one, (start, end) in self._places(plain)
            if one.kind != "credential" or (len(one.value) >= LONG and not one.value.isalpha())
        ]
        return edited(name, edits) if edits else name

    def _edits(self, text: str) -> Iterator[Edit]:
        for one, (start, end) in self._places(text):
            yield start, end, self._stand_in(one, text[start:end])
        if any(ending in text for ending in self._endings):  # "ending 1111" follows its card
            for match in pattern_for("before", "last_digits").finditer(text):
                yield *match.span(1), self._endings.get(match[1], match[1])

    def _places(self, text: str) -> Iterator[tuple[Finding, tuple[int, int]]]:
        for one, spelling in self._spellings.items():
            if one.kind != "credential" or one.value in text:
                for match in spelling.finditer(text):
                    if not _is_coincidence(one, match):
                        yield one, match.span()
        for value, span in own_matches(self._patterns, text):
            yield Finding("own", value), span

    def _stand_in(self, one: Finding, written: str) -> str:
        if one not in self._made:
            self._taken.add(one.value)
            self._made[one] = self._new(one)
        return spelt_like(written, self._made[one], one.kind)

    def _new(self, one: Finding) -> str:
        for _ in range(_TRIES):
            new = stand_in(one, self._rng)
            if (ending := _ending(Finding(one.kind, new))) not in self._taken:
                break
        self._taken.add(ending)
        return new


def own_matches(patterns: Sequence[str], text: str) -> Iterator[tuple[str, tuple[int, int]]]:
    """The first group of each match, or else all of it."""
    for pattern in patterns:
        for match in re.finditer(pattern, text):
            group = next((n for n, value in enumerate(match.groups(), 1) if value is not None), 0)
            if match[group]:
                yield match[group], match.span(group)


def _is_coincidence(one: Finding, match: re.Match[str]) -> bool:
    """A total or an order's number may have the digits of a PIN or of an account."""
    text, start = match.string, match.start()
    if one.kind == "ip":
        return is_labelled("version", text, start)
    if one.kind != "bank_account" and not (one.kind == "credential" and one.value.isdigit()):
        return False
    return len(one.value) < LONG and bool(
        _JOINED_BEFORE.search(text, max(0, start - 2), start)
        or _JOINED_AFTER.match(text, match.end())
        or is_labelled("quantity", text, start)
        or is_labelled("thing", text, start)
    )


def _ending(finding: Finding) -> str:
    return finding.value[-4:] if finding.kind in NUMBERS else finding.value
