"""What the agent could see at each point of a trajectory."""

import re
from bisect import bisect_right
from functools import cached_property
from itertools import accumulate
from typing import Any

from perturb.schemas import jsontext
from perturb.schemas.analysis.references import SCANS_WORTH_AN_INDEX
from perturb.schemas.caching import cached_on_object
from perturb.schemas.model import Step, Trajectory

_THOUSANDS = re.compile(r",(?<=\d,)(?=\d{3}(?!\d))")
_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})")
_RUN = re.compile(r"[0-9]+|[a-z]+")
_VALUE_LIKE = re.compile(r"[A-Za-z0-9]+(?:[_@.:/-][A-Za-z0-9]+)*")


def _fold(text: str) -> str:
    if "\\" in text:  # JSON escapes
        text = text.replace("\\n", "\n").replace("\\t", "\t")
        text = _ESCAPE.sub(lambda match: chr(int(match[1], 16)), text)
    return _THOUSANDS.sub("", text).lower()


def _joins(char: str) -> bool:
    return char.isascii() and char.isalnum()


def _find(text: str, value: str, start: int = 0) -> int:
    """The first place where `value` is not part of a longer word or number; -1 if none."""
    at = text.find(value, start) if value else -1
    while at >= 0:
        before, after = text[at - 1 : at], text[at + len(value) : at + len(value) + 1]
        # A number may touch its unit, as in "70kg".
        open_end = _joins(after) and not (value[-1].isdigit() and after.isalpha())
        if not (_joins(before) and _joins(value[0])) and not (open_end and _joins(value[-1])):
            return at
        at = text.find(value, at + 1)
    return -1


def mentions(text: str, value: Any) -> bool:
    return _find(_fold(text), _fold(jsontext.scalar_text(value))) >= 0


def value_tokens(text: str) -> list[str]:
    """The words of `text` that can only be data: ids, numbers, addresses and identifiers."""
    return [
        token
        for token in _VALUE_LIKE.findall(_THOUSANDS.sub("", text))
        if "_" in token or "@" in token or any(map(str.isdigit, token))
    ]


class Evidence:
    """The text of a trajectory's messages, searchable by position. Arguments are not evidence."""

    def __init__(self, contents: list[str]) -> None:
        texts = [_fold(content) + "\n" for content in contents]
        self._text = "".join(texts)
        self._offsets = [0, *accumulate(map(len, texts))]
        self._first: dict[str, int | None] = {}

    def first_seen(self, value: Any) -> int | None:
        """The index of the first message that holds `value`."""
        text = jsontext.scalar_text(value)
        if text not in self._first:
            folded = _fold(text)
            at = _find(self._text, folded, self._earliest(folded))
            self._first[text] = None if at < 0 else bisect_right(self._offsets, at) - 1
        return self._first[text]

    def _earliest(self, folded: str) -> int:
        """Where a search can start. A scan of a long row for each value is quadratic."""
        if len(self._first) < SCANS_WORTH_AN_INDEX:
            return 0
        places = (self._index.get(run, len(self._text) * 2) for run in _RUN.findall(folded))
        return max(0, max(places, default=0) - len(folded))

    @cached_property
    def _index(self) -> dict[str, int]:
        return {match[0]: match.start() for match in reversed([*_RUN.finditer(self._text)])}

    def seen_before(self, value: Any, index: int) -> bool:
        first = self.first_seen(value)
        return first is not None and first < index


@cached_on_object
def evidence(trajectory: Trajectory) -> Evidence:
    return Evidence([message.content for message in trajectory.messages])


@cached_on_object
def argument_text(trajectory: Trajectory) -> str:
    return jsontext.dumps([step.call.arguments for step in trajectory.steps])


def argument_values(step: Step) -> list[Any]:
    """The strings and numbers among a call's arguments."""
    return [
        value
        for value in jsontext.scalars(step.call.arguments)
        if value not in (None, "") and not isinstance(value, bool)
    ]


def sources_of(trajectory: Trajectory, step: Step) -> set[int]:
    """The messages in which the values of a call's arguments first appeared."""
    # A user who says W123 has given the id #W123.
    values = (jsontext.scalar_text(value).removeprefix("#") for value in argument_values(step))
    firsts = map(evidence(trajectory).first_seen, values)
    return {first for first in firsts if first is not None and first < step.turn}
