"""Inspect's evaluation logs. A sample holds its dialogue, and its events hold the rest."""

from typing import Any

from perturb.schemas.dialects.base import Draft, Record, dig
from perturb.schemas.dialects.cut_replies import BROKEN_REPLY
from perturb.schemas.dialects.envelope import locate
from perturb.schemas.dialects.gaps import gap
from perturb.schemas.dialects.layouts import inspect
from perturb.schemas.dialects.traces.base import (
    FAILED,
    Conversation,
    Operation,
    attempt,
    fields_of,
    items_of,
    known,
)
from perturb.schemas.dialects.traces.operations import read_operations
from perturb.schemas.dialects.traces.payloads import has_broken_off
from perturb.schemas.jsontext import map_texts

_ATTACHMENT = "attachment://"


def read_inspect_log(document: Record) -> list[Conversation] | None:
    """A whole log, or one sample as an `.eval` archive holds it."""
    if "eval" in document and "samples" in document:
        samples = items_of(document["samples"])
    elif "epoch" in document and "events" in document and "messages" in document:
        samples = [document]
    else:
        return None
    shared = known(task=dig(document, "eval", "task"), model=dig(document, "eval", "model"))
    return [one for sample in samples for one in _conversations(sample, shared)]


def _conversations(sample: Record, shared: Record) -> list[Conversation]:
    texts = fields_of(sample.get("attachments"))
    events = [event for event in items_of(sample.get("events")) if event.get("event") == "model"]
    pool = items_of(dig(sample, "events_data", "messages"))
    scores = {name: dig(one, "value") for name, one in fields_of(sample.get("scores")).items()}
    fields = {key: sample.get(key) for key in ("id", "epoch", "target", "metadata", "limit")}
    metadata = shared | known(**fields, scores=scores) | (FAILED if sample.get("error") else {})
    own = {str(call.get("id")) for m in items_of(sample.get("messages")) for call in _calls(m)}
    replies = [(event, dig(event, "output", "choices", 0, "message")) for event in events]
    is_own = [any(str(call.get("id")) in own for call in _calls(reply)) for _, reply in replies]
    lists = [event.get("tools") for event, is_it in zip(events, is_own, strict=True) if is_it]
    lists = lists or [dig(events, 0, "tools")]
    cut = [reply for e, reply in replies if has_broken_off(Operation(response=e.get("output")))]
    outcomes = [attempt(_dialogue, sample, _resolved(lists, texts), texts, _resolved(cut, texts))]
    # An agent that runs as a tool has other tools, and no place among the sample's messages.
    others = [
        _operation(_resolved(event | {"input": _input(event, pool)}, texts))
        for event in events
        if event.get("tools") and event["tools"] not in lists
    ]
    if others:
        outcomes += [one for one in read_operations(others) if _is_another(one, own)]
    for outcome in outcomes:
        if isinstance(outcome, Draft):
            outcome.metadata = metadata
    return [Conversation("inspect", sample, outcome) for outcome in outcomes]


def _input(event: Record, pool: list[Record]) -> Any:
    """Later versions store each message once, and an event has ranges of them."""
    ranges = event.get("input_refs")
    if event.get("input") or not isinstance(ranges, list):
        return event.get("input")
    bounds = [(dig(one, 0), dig(one, 1)) for one in ranges]
    if not all(type(a) is type(b) is int and 0 <= a <= b <= len(pool) for a, b in bounds):
        return gap("missing_history", "a model call's messages are not in the sample's pool")
    return [message for start, end in bounds for message in pool[start:end]]


def _operation(event: Record) -> Operation:
    request, response, failed = event["input"], event.get("output"), bool(event.get("error"))
    tools = event["tools"]
    return Operation(kind="model", request=request, response=response, tools=tools, failed=failed)


def _calls(message: Any) -> list[Record]:
    return items_of(dig(message, "tool_calls"))


def _is_another(outcome: Any, own: set[str]) -> bool:
    if not isinstance(outcome, Draft):
        return True
    ids = {call.id for message in outcome.messages for call in message.tool_calls}
    return bool(ids) and ids.isdisjoint(own)


def _dialogue(sample: Record, tool_lists: list[Any], texts: Record, cut: list[Any]) -> Draft:
    messages = _resolved(sample.get("messages"), texts)
    gists = [_gist(reply) for reply in cut]
    end = next((at for at, one in enumerate(items_of(messages)) if _gist(one) in gists), None)
    draft = inspect.read(locate({"messages": messages if end is None else messages[:end]}))
    for tools in tool_lists:
        draft.declare(tools or None)
    ends_on_reply = bool(draft.messages) and draft.messages[-1].role == "assistant"
    if end is not None:
        draft.messages.append(BROKEN_REPLY)
    elif ends_on_reply and has_broken_off(Operation(response=sample.get("output"))):
        draft.messages[-1] = BROKEN_REPLY
    return draft


def _gist(message: Any) -> tuple[Any, ...]:
    return dig(message, "role"), dig(message, "content"), _calls(message)


def _resolved(value: Any, texts: Record) -> Any:
    """Long texts are stored once, and referred to."""

    def text_of(text: str) -> Any:
        is_reference = text.startswith(_ATTACHMENT)
        return texts.get(text.removeprefix(_ATTACHMENT), text) if is_reference else text

    return map_texts(value, text_of)
