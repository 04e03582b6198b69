"""Finds a reply that broke off, where "41" may be all there is of "412.50"."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from perturb.data import read_toml
from perturb.schemas.dialects.base import Draft, Envelope, dig
from perturb.schemas.dialects.gaps import CUT_REPLY, gap
from perturb.schemas.errors import RecordError
from perturb.schemas.model import Message

CUT = "cut_reply_dropped"
BROKEN_REPLY = Message("assistant", gap(CUT_REPLY, "the reply broke off at a limit or an error"))
_REASON_FIELDS = frozenset(
    {"finish_reason", "finishReason", "stop_reason", "stopReason", "done_reason", "reason"}
)
_LIMITS = read_toml("dialects.toml")["finish_reasons"]["limits"]
_BREAKS = _LIMITS + read_toml("dialects.toml")["finish_reasons"]["stops"]
_GEMINI_BREAKS = (2, 3, 4)  # MAX_TOKENS, SAFETY and RECITATION, where enums are dumped as numbers
_CALLS = ("tool_use", "tool_call", "tool-call")
_UNFINISHED = ("incomplete", "failed", "cancelled")
# Where a response or a message keeps its reason.
_HOLDERS = frozenset(
    {"choices", "candidates", "incomplete_details", "response_metadata", "kwargs", "data"}
)
_SIGNS = _REASON_FIELDS - {"reason"} | _HOLDERS | {"status"}


def read_uncut(read: Callable[[Envelope], Draft], envelope: Envelope) -> Draft:
    """The dialogue up to its first broken reply, whose calls might not even parse."""
    for index, turn in enumerate(envelope.turns):
        if isinstance(turn, dict) and not _SIGNS.isdisjoint(turn) and _is_cut_turn(envelope, index):
            draft = read(_unanswered(replace(envelope, turns=envelope.turns[:index])))
            break
    else:
        if not (is_cut(envelope.response) or is_cut(envelope.record)):
            return read(envelope)
        try:
            draft = read(envelope)
        except RecordError:
            draft = read(_unanswered(envelope))
    while draft.messages and draft.messages[-1].role == "assistant":
        draft.messages.pop()
    draft.messages.append(BROKEN_REPLY)
    return draft


def _is_cut_turn(envelope: Envelope, index: int) -> bool:
    """Calls that went on to run were whole, whatever error their provider reported."""
    turn = envelope.turns[index]
    parts = turn.get("parts") or turn.get("content")
    kinds = (
        [dig(one, "type") or dig(one, "part_kind") for one in parts] if type(parts) is list else []
    )
    has_calls = turn.get("tool_calls") or any(kind in _CALLS for kind in kinds)
    has_run = has_calls and index + 1 < len(envelope.turns)
    return is_cut(turn, words=_LIMITS if has_run else _BREAKS)


def _unanswered(envelope: Envelope) -> Envelope:
    record = envelope.record
    record = record | {"output": []} if isinstance(record.get("output"), list) else record
    body = record if envelope.body is envelope.record else envelope.body
    return replace(envelope, record=record, body=body, response=None)


def is_cut(holder: Any, key: str = "", words: list[str] = _BREAKS) -> bool:
    """Whether a response or a message says that it broke off."""
    if isinstance(holder, list):
        return bool(holder) and is_cut(holder[0], key, words)
    if not isinstance(holder, dict) or holder.get("role") in ("user", "tool"):
        return False
    is_reply = holder.get("type") in ("message", "function_call")
    if holder.get("status") in _UNFINISHED and (is_reply or holder.get("object") == "response"):
        return True
    for name in _REASON_FIELDS.intersection(holder):
        if (name != "reason" or key == "incomplete_details") and (
            _is_among(holder[name], words)
            or (key == "candidates" and holder[name] in _GEMINI_BREAKS)
        ):
            return True
    return any(is_cut(holder[name], name, words) for name in _HOLDERS.intersection(holder))


def is_limit(reason: Any) -> bool:
    return _is_among(reason, _LIMITS)


def broke_off(reason: Any) -> bool:
    return _is_among(reason, _BREAKS)


def _is_among(reason: Any, words: list[str]) -> bool:
    """A reason may be `length`, `FinishReason.MAX_TOKENS`, or a list or object that holds one."""
    if isinstance(reason, dict | list):
        held = reason.values() if isinstance(reason, dict) else reason
        return any(_is_among(one, words) for one in held)
    if not isinstance(reason, str):
        return False
    return reason.lower().strip('[]"').rpartition(".")[2].replace("-", "_") in words
