"""Replaces the private values of one record, in the same way wherever they recur in it."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from random import Random
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from perturb.pipeline.redaction.credentials import find_credentials
from perturb.pipeline.redaction.finding import (
    Finding,
    Kind,
    find_private,
    pattern_for,
    without_escapes,
)
from perturb.pipeline.redaction.stand_ins import NUMBERS, StandIn, spellings, stand_in
from perturb.schemas import jsontext
from perturb.schemas.errors import UsageError
from perturb.schemas.identity import source_id
from perturb.schemas.model import Message, Perturbation, Source, Tool, ToolCall, Trajectory
from perturb.transforms.language.documents import load_model

_Value = TypeVar("_Value")
# The fields that hold what people and tools wrote. The others are names and ids.
_WRITTEN: dict[type, tuple[str, ...]] = {
    Message: ("content", "reasoning", "tool_calls"),
    ToolCall: ("arguments",),
    Tool: ("description", "parameters"),
    Perturbation: ("detail",),
    Trajectory: ("messages", "tools", "perturbations"),
    Source: ("trajectory", "original", "metadata"),
}
_ENTITIES: dict[str, Kind] = {"PERSON": "name", "PER": "name", "GPE": "place", "LOC": "place"}
_TRIES = 20
_LONGEST_PARSED = 20_000


class Redactor(Struct, frozen=True):
    """`patterns` are the user's own, and `model` is spaCy's, for names and places."""

    patterns: tuple[str, ...] = ()
    model: str | None = None
    personal: bool = True
    credentials: bool = True

    def __post_init__(self) -> None:
        for pattern in self.patterns:
            try:
                re.compile(pattern)
            except re.error as error:
                raise UsageError(f"--redact-pattern {pattern!r}: {error}") from None
        if self.model:
            load_model(self.model)

    def source(self, source: Source) -> Source:
        clean = self.redacted(source)
        if clean is source:
            return source
        identity = source_id((clean.original or clean.trajectory).messages)
        kinds = {one.kind for text in texts_of(source) for one in self._findings(text)}
        done = (
            "credentials_replaced" if k == "credential" else "personal_data_replaced" for k in kinds
        )
        return replace(clean, source_id=identity, repairs=(*clean.repairs, *sorted(set(done))))

    def redacted(self, value: _Value) -> _Value:
        texts = texts_of(value)
        found = list(dict.fromkeys(one for text in texts for one in self._findings(text)))
        if not found:
            return value
        # Equal dialogues must stay equal, whatever their metadata.
        opening = value.trajectory.messages if isinstance(value, Source) else value
        replacer = _Replacer(found, list(islice(texts_of(opening), 3)))
        edited: _Value = _edited(value, replacer)
        return edited

    def _findings(self, text: str) -> Iterator[Finding]:
        if self.personal:
            yield from (one for one in find_private(text) if one.kind != "credential")
        if self.credentials:
            yield from (Finding("credential", v) for v in find_credentials(without_escapes(text)))
        for pattern in self.patterns:
            for match in re.finditer(pattern, without_escapes(text)):
                if value := match[(match.lastindex and 1) or 0]:
                    yield Finding("own", value)
        if self.model:
            yield from _entities(text, self.model)


def without_credentials(value: _Value) -> _Value:
    """A text or a JSON-like value, with stand-ins for its credentials."""
    return Redactor(personal=False).redacted(value)


def texts_of(value: Any) -> Iterator[str]:
    """An object goes whole, as a key such as `phone` tells what its value is."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        yield jsontext.dumps(value)
    elif isinstance(value, tuple):
        for item in value:
            yield from texts_of(item)
    else:
        for name in _WRITTEN.get(type(value), ()):
            yield from texts_of(getattr(value, name))


@lru_cache(maxsize=512)
def _entities(text: str, model: str) -> tuple[Finding, ...]:
    """Each word of a name by itself, as a call may take the first and the last apart."""
    found = []
    text = without_escapes(text)
    chunks = (text[at : at + _LONGEST_PARSED] for at in range(0, len(text), _LONGEST_PARSED))
    for entity in (
        entity for document in load_model(model).pipe(chunks) for entity in document.ents
    ):
        if kind := _ENTITIES.get(entity.label_):
            parts = entity.text.split() if kind == "name" else [entity.text]
            found += [
                Finding(kind, p) for p in parts if p.replace(" ", "").isalpha() and p.istitle()
            ]
    return tuple(found)


class _Replacer:
    def __init__(self, found: list[Finding], opening: list[str]) -> None:
        by_spelling = {spellings(one): one for one in reversed(found)}
        ordered = sorted(by_spelling.items(), key=lambda item: -len(item[1].value))
        self._pattern = re.compile("|".join(f"({spelling})" for spelling, _ in ordered))
        # Chance that came from the values themselves would let a guess at one be confirmed.
        rest = (self._pattern.sub("", without_escapes(text)) for text in opening)
        rng = Random("".join(rest).encode(errors="replace"))
        taken = {_ending(one) for one in found}
        made: dict[Finding, StandIn] = {}
        for one in found:
            tries = (stand_in(one, rng) for _ in range(_TRIES))
            made[one] = next(
                (new for new in tries if _ending(Finding(one.kind, new.value)) not in taken),
                stand_in(one, rng),
            )
            taken.add(_ending(Finding(one.kind, made[one].value)))
        self._stand_ins = [made[one] for _, one in ordered]
        numbers = (one for _, one in reversed(ordered) if one.kind in NUMBERS)
        self._endings = {one.value[-4:]: made[one].value[-4:] for one in numbers}
        self._ending = re.compile(
            rf"({pattern_for('before', 'last_digits').pattern})(\d{{4}})(?![ -]?\d)"
        )

    def text(self, text: str, key: str = "") -> str:
        """`key` is that of the text in its object."""
        pieces, position = [], 0
        for match in self._pattern.finditer(without_escapes(text)):
            pieces.append(self._with_endings(text[position : match.start()], ""))
            pieces.append(self._stand_ins[(match.lastindex or 1) - 1].write(match[0]))
            position = match.end()
        return "".join(pieces) + self._with_endings(text[position:], key)

    def _with_endings(self, text: str, key: str) -> str:
        """ "Ending 1111" follows its card."""
        if not any(ending in text for ending in self._endings):
            return text
        new = self._ending.sub(lambda m: m[1] + self._endings.get(m[2], m[2]), f"{key} {text}")
        return new[len(key) + 1 :]


def _ending(finding: Finding) -> str:
    return finding.value[-4:] if finding.kind in NUMBERS else finding.value


def _edited(value: Any, replacer: _Replacer, key: str = "") -> Any:
    """What does not change stays the same object, which keeps the work cached on it."""
    new: Any
    if isinstance(value, str):
        new = replacer.text(value, key)
    elif type(value) is int:
        digits = replacer.text(str(value), key)
        new = int(digits) if digits.isdecimal() and digits[0] != "0" else digits
        new = value if digits == str(value) else new
    elif isinstance(value, dict):
        new = {replacer.text(k): _edited(item, replacer, k) for k, item in value.items()}
    elif isinstance(value, list | tuple):
        new = type(value)(_edited(item, replacer, key) for item in value)
    elif names := _WRITTEN.get(type(value)):
        new = replace(value, **{name: _edited(getattr(value, name), replacer) for name in names})
    else:
        return value
    return value if new == value else new
