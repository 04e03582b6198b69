"""Replaces the private values of one record, in the same way wherever they recur in it."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice, pairwise
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from perturb.pipeline.redaction.credentials import find_answer, find_credentials, suspects
from perturb.pipeline.redaction.decoding import decoded
from perturb.pipeline.redaction.names import kinds_by_name
from perturb.pipeline.redaction.personal_data import Finding, Kind, find_private
from perturb.pipeline.redaction.replacer import Replacer, own_matches
from perturb.pipeline.redaction.stand_ins import LONG, is_stand_in
from perturb.schemas import jsontext
from perturb.schemas.errors import UsageError
from perturb.schemas.identity import source_id
from perturb.schemas.model import Message, Perturbation, Source, Tool, ToolCall, Trajectory
from perturb.transforms.language.documents import load_model

_Value = TypeVar("_Value")
# The fields that hold what people and tools wrote, and those that hold names and ids.
_WRITTEN: dict[type, tuple[str, ...]] = {
    Message: ("content", "reasoning", "tool_calls"),
    ToolCall: ("arguments",),
    Tool: ("description", "parameters"),
    Perturbation: ("detail",),
    Trajectory: ("messages", "tools", "perturbations"),
    Source: ("trajectory", "original", "metadata"),
}
_NAMES: dict[type, tuple[str, ...]] = {
    Message: ("name", "tool_call_id"),
    ToolCall: ("id", "name"),
    Tool: ("name", "origin"),
}
_SCHEMA_WORDS = ("required", "type", "format")
_ENTITIES: dict[str, Kind] = {"PERSON": "name", "PER": "name", "GPE": "place", "LOC": "place"}
_LONGEST_PARSED = 20_000
_FOUND = "credentials"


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
        found = self._findings(source)
        if (clean := self._replaced(source, found)) is source:
            return source
        repairs = {
            "credentials_replaced" if one.kind == "credential" else "personal_data_replaced"
            for one in found
        }
        identity = source_id((clean.original or clean.trajectory).messages)
        return replace(clean, source_id=identity, repairs=(*clean.repairs, *sorted(repairs)))

    def redacted(self, value: _Value) -> _Value:
        return self._replaced(value, self._findings(value))

    def _findings(self, value: Any) -> list[Finding]:
        found = []
        if self.credentials:
            keys = (Finding("credential", text) for text in credentials_in(value))
            # A short value may end in our checksum by chance.
            found += [key for key in keys if len(key.value) < LONG or not is_stand_in(key)]
        for text in texts_of(value) if self.personal or self.patterns or self.model else ():
            found += find_private(text) if self.personal else ()
            found += (Finding("own", own) for own, _ in own_matches(self.patterns, decoded(text)))
            found += _entities(text, self.model) if self.model else ()
        return [*dict.fromkeys(found)]

    def _replaced(self, value: _Value, found: list[Finding]) -> _Value:
        if not found:
            return value
        # Equal dialogues must stay equal, whatever their metadata.
        opening = value.trajectory.messages if isinstance(value, Source) else value
        slips = _slips(value.trajectory, found) if isinstance(value, Source) else {}
        replacer = Replacer(found, self.patterns, "\n".join(islice(texts_of(opening), 3)), slips)
        clean: _Value = _edited(value, replacer)
        return clean


def _slips(trajectory: Trajectory, found: list[Finding]) -> dict[Finding, Finding]:
    """Credentials that the agent repeated in another case. A second stand-in would look made up."""
    keys = [one for one in found if one.kind == "credential"]
    if len({key.value.lower() for key in keys}) == len(keys):
        return {}
    shown = (m.tool_calls if m.role == "assistant" else m for m in trajectory.messages)
    text = decoded("\n".join(texts_of(tuple(shown))))
    meant = {key.value.lower(): key for key in keys if key.value in text}
    return {key: meant.get(key.value.lower(), key) for key in keys if key.value not in text}


def without_credentials(value: _Value) -> _Value:
    """A text or a JSON-like value, with stand-ins for its credentials."""
    return Redactor(personal=False).redacted(value)


def credentials_in(value: Any) -> list[str]:
    """Those of a source, a text or a JSON-like value. Stand-ins are among them."""
    if not isinstance(value, Source):
        return _in_suspects(suspects([*texts_of(value)]))
    found, trajectory = [], value.trajectory
    texts: list[str] = []
    prompts: list[str] = []
    # This is `texts_of`, written out because it runs for every record of every build.
    for message in trajectory.messages:
        (prompts if message.role == "system" else texts).append(message.content)
        texts += filter(None, (message.reasoning, message.name))
        for call in message.tool_calls:
            texts += (call.id, _call_text(call))
    for rest in filter(None, (trajectory.perturbations, value.original, value.metadata)):
        texts += texts_of(rest)
    if held := suspects(texts):
        found += _in_suspects(held)
        if asking := {text for text, marks in held.items() if marks & kinds_by_name().keys()}:
            found += _answers(trajectory, asking)
    return (
        found + [one for text in prompts for one in _in_prompt(text)] + _in_tools(trajectory.tools)
    )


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
        for name in (*_WRITTEN.get(type(value), ()), *_NAMES.get(type(value), ())):
            yield from texts_of(getattr(value, name))


def _in_suspects(held: dict[str, set[str]]) -> list[str]:
    return [one for text, marks in held.items() for one in find_credentials(text, marks)]


def _call_text(call: ToolCall) -> str:
    return f'"{call.name}", {jsontext.dumps(call.arguments)}'


def _in_tools(tools: Sequence[Tool]) -> list[str]:
    """Rows share their tools, so what was found is kept on each, as a cached property would be."""
    if new := [tool for tool in tools if _FOUND not in vars(tool)]:
        texts = [jsontext.dumps((tool.name, tool.description, tool.parameters)) for tool in new]
        held = suspects(texts)
        for tool, text in zip(new, texts, strict=True):
            vars(tool)[_FOUND] = find_credentials(text, held[text]) if text in held else ()
    return [one for tool in tools for one in vars(tool)[_FOUND]]


@lru_cache(maxsize=64)
def _in_prompt(text: str) -> list[str]:
    return find_credentials(text)


def _answers(trajectory: Trajectory, asking: set[str]) -> Iterator[str]:
    for asked, answer in pairwise(trajectory.messages):
        if answer.role == "user" and asked.content in asking:
            yield from find_answer(asked.content, answer.content)
    for step in trajectory.steps:
        if step.result and (call := _call_text(step.call)) in asking:
            yield from find_answer(call, step.result)


@lru_cache(maxsize=512)
def _entities(text: str, model: str) -> tuple[Finding, ...]:
    """Each word of a name by itself, as a call may take the first and the last apart."""
    found = []
    text = decoded(text)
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


def _edited(value: Any, replacer: Replacer, key: str | None = None) -> Any:
    """What does not change stays the same object, which keeps the work cached on it."""
    new: Any
    if isinstance(value, str):
        new = replacer.name(value) if key in _SCHEMA_WORDS else replacer.text(value, key)
    elif type(value) is int:
        digits = replacer.text(str(value), key)
        new = int(digits) if re.fullmatch(r"-?[1-9][0-9]*", digits) else digits
        new = value if digits == str(value) else new
    elif isinstance(value, dict):
        new = {replacer.name(k): _edited(item, replacer, k) for k, item in value.items()}
    elif isinstance(value, list | tuple):
        new = type(value)(_edited(item, replacer, key) for item in value)
    elif written := _WRITTEN.get(type(value)):
        fields = {name: _edited(getattr(value, name), replacer) for name in written}
        for name in _NAMES.get(type(value), ()):
            fields[name] = getattr(value, name) and replacer.name(getattr(value, name))
        new = replace(value, **fields)
    else:
        return value
    return value if new == value else new
