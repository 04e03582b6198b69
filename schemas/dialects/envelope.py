"""Finds the dialogue in a record, and reads the fields that stand beside it in most dialects."""

from itertools import chain
from typing import Any

from msgspec.structs import replace

from perturb.data import read_toml
from perturb.schemas import jsontext
from perturb.schemas.dialects.base import (
    Draft,
    Envelope,
    Record,
    as_objects,
    other_fields,
    unsupported,
)
from perturb.schemas.dialects.content import read_text
from perturb.schemas.errors import RecordError
from perturb.schemas.model import Message

_FIELDS = read_toml("dialects.toml")["record"]
DIALOGUE_FIELDS = (*chain(*_FIELDS.values()), "response")
_MEDIA = ("image", "video", "audio")


def with_fields(record: Record, messages_field: str | None, tools_field: str | None) -> Record:
    """The record with the named fields under the usual names. A name may be a dotted path."""
    if messages_field:
        turns, record = _taken(record, messages_field)
        if turns is None:
            raise RecordError("missing_field", f"the record has no {messages_field!r}")
        record = {**record, "messages": turns}
    if tools_field:
        tools, record = _taken(record, tools_field)
        if tools is not None:
            record = {**record, "tools": tools}
    return record


def _taken(record: Record, path: str) -> tuple[Any, Record]:
    if path in record:
        return record[path], other_fields(record, path)
    head, _, rest = path.partition(".")
    if not rest or not isinstance(record.get(head), dict):
        return None, record
    value, inner = _taken(record[head], rest)
    return value, {**record, head: inner}


def locate(record: Record) -> Envelope:
    body = record
    key, turns = _turns(record)
    if key is None:
        requests = (record.get(name) for name in _FIELDS["request"])
        body = next((request for request in requests if isinstance(request, dict)), record)
        if body is not record:
            key, turns = _turns(body)
    response = record.get("response")
    if isinstance(response, dict) and isinstance(response.get("body"), dict):
        response = response["body"]  # a batch job's result
    return Envelope(record, body, key, turns, _marks(turns), response)


def _turns(body: Record) -> tuple[str | None, list[Any]]:
    for key in _FIELDS["turns"]:
        turns = body.get(key)
        if isinstance(turns, str):
            turns = jsontext.container(turns)
        if isinstance(turns, list):
            return key, turns
    return None, []


def _marks(turns: list[Any]) -> frozenset[str]:
    marks = []
    for turn in turns:
        if not isinstance(turn, dict):
            continue
        marks.append(turn.get("role"))
        if "type" in turn:
            marks.append(turn["type"])
        # A result may be any JSON, so the objects in it say nothing about the dialect.
        if isinstance(content := turn.get("content"), list) and turn.get("role") != "tool":
            for block in content:
                if isinstance(block, dict):
                    marks.append("value" if block.get("value") is not None else block.get("type"))
    return frozenset(mark.lower() for mark in {mark for mark in marks if isinstance(mark, str)})


def with_body(envelope: Envelope, fields: Record) -> Envelope:
    """The envelope with these fields of its body replaced, or removed where they are None."""
    old = envelope.body
    body = {k: v for k, v in (old | fields).items() if v is not None or k not in fields}
    record = {key: body if value is old else value for key, value in envelope.record.items()}
    return replace(envelope, record=body if old is envelope.record else record, body=body)


def first_turn_has(envelope: Envelope, key: str) -> bool:
    turns = envelope.turns
    return bool(turns) and isinstance(turns[0], dict) and turns[0].get(key) is not None


def _opens_with_system(envelope: Envelope) -> bool:
    keys = (key for key in ("role", "from") if first_turn_has(envelope, key))
    return any(str(envelope.turns[0][key]).lower() == "system" for key in keys)


def dialogue(envelope: Envelope) -> list[Any]:
    if envelope.key is None:
        name = next((key for key in _FIELDS["turns"] if key in envelope.body), _FIELDS["turns"][0])
        raise RecordError("bad_messages", f"{name!r} is not a list")
    return envelope.turns


def turn_objects(envelope: Envelope) -> list[Record]:
    return as_objects(dialogue(envelope), "the dialogue")


def begin(envelope: Envelope, *used: str, reply: str | None = None) -> Draft:
    """A draft with the record's tools, system prompt and metadata, ready for its turns.

    `used` are further fields of the body that the caller reads; `reply` is that of the response.
    """
    record, body = envelope.record, envelope.body
    for kind in _MEDIA:
        # Without a placeholder in the text, `image` is more likely the name of a container.
        if body.get(f"{kind}s") or (body.get(kind) and f"<{kind}>" in str(envelope.turns)):
            raise unsupported(f"the record's {kind}s")
    draft = Draft()
    tools_key = next((key for key in _FIELDS["tools"] if body.get(key) is not None), None)
    draft.declare(body[tools_key] if tools_key else record.get("tools"))
    system_key = next((key for key in _FIELDS["system"] if body.get(key)), None)
    if system_key and _opens_with_system(envelope):
        system_key = None  # trainers take the turn, so the field is only metadata
    elif system_key:
        draft.messages.append(Message("system", read_text(body[system_key])))
    rest = other_fields(body, envelope.key, tools_key, system_key, "tools", *used)
    if body is record:
        draft.metadata = rest
    else:
        draft.metadata = {key: rest if value is body else value for key, value in record.items()}
        draft.metadata.pop("tools", None)
    if reply and isinstance(envelope.response, dict):
        draft.metadata["response"] = other_fields(envelope.response, reply)
    return draft
