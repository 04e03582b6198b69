"""The Vercel AI SDK: model messages, UI messages, or the options and result of `generateText`."""

from typing import Any

from perturb.schemas.dialects.base import (
    Draft,
    Envelope,
    Record,
    as_object,
    as_objects,
    dig,
    first_present,
    other_fields,
)
from perturb.schemas.dialects.envelope import locate, turn_objects
from perturb.schemas.dialects.layouts import blocks

_FAILURES = ("error-text", "error-json", "execution-denied")
_OUTPUTS = ("text", "json", "content", *_FAILURES)
_ONLY_FOR_DISPLAY = ("source", "data-", "tool-approval-")


def matches(envelope: Envelope) -> bool:
    if not envelope.marks.isdisjoint(("tool-call", "tool-result")) or _result(envelope.record):
        return True
    if dig(envelope.turns, 0, "id") is None and dig(envelope.turns, 0, "parts") is None:
        return False
    return any(dig(turn, "toolInvocations") or _has_ui_parts(turn) for turn in envelope.turns)


def _has_ui_parts(turn: Any) -> bool:
    parts = dig(turn, "parts")
    kinds = (str(dig(part, "type")) for part in parts) if isinstance(parts, list) else ()
    return any(kind.startswith(("tool-", "dynamic-tool", "step-start")) for kind in kinds)


def _result(record: Record) -> Record | None:
    for holder in (record.get("output"), record.get("result"), record):
        if isinstance(holder, dict) and _replies(holder):
            return holder
    return None


def _replies(result: Record) -> Any:
    last_step = dig(result, "steps", -1, "response", "messages")
    return dig(result, "response", "messages") or result.get("responseMessages") or last_step


def read(envelope: Envelope) -> Draft:
    record = envelope.record
    if result := _result(record):
        envelope = locate(_as_chat(record, result))
    messages = turn_objects(envelope)
    turns = [turn for message in messages for turn in _turns(message)]
    if result and turns:
        turns[-1] = {**turns[-1], "finish_reason": result.get("finishReason")}
    return blocks.read_turns(envelope, turns)


def _as_chat(record: Record, result: Record) -> Record:
    given = first_present(record, "input", "request")
    options = {**record, **given} if isinstance(given, dict) else record
    asked = first_present(options, "messages", "prompt", "input")
    asked = [{"role": "user", "content": asked}] if isinstance(asked, str) else asked
    used = ("input", "request", "prompt", "output", "result", "response", "responseMessages")
    rest = other_fields(options, *used, "steps", "text", "instructions")
    messages = as_objects(asked, "the prompt") + as_objects(_replies(result), "the response")
    system = first_present(options, "system", "instructions")
    return {**rest, **({"system": system} if system else {}), "messages": messages}


def _turns(message: Record) -> list[Record]:
    """A UI message holds all the steps of a reply, and each call holds its own result."""
    parts = message.get("parts") or message.get("content")
    if not isinstance(parts, list):
        if not (invocations := as_objects(message.get("toolInvocations"), "'toolInvocations'")):
            return [message]
        calls = [{"type": "tool-invocation", "toolInvocation": one} for one in invocations]
        parts = [*calls, *blocks.text(parts)]
    content: list[Record] = []
    results: list[Record] = []
    step = None
    for part in as_objects(parts, "a message's parts"):
        kind = str(part.get("type"))
        is_call = kind == "dynamic-tool" or (kind.startswith("tool-") and "state" in part)
        if is_call or kind == "tool-invocation":
            part = as_object(part.get("toolInvocation", part), "a tool invocation")
            if part.get("step") != step:  # version 4 numbers its steps, and marks no start
                content, results, step = content + results, [], part.get("step")
            content += _call({"toolName": kind.removeprefix("tool-"), **part})
            results += _answer(part)
        elif not kind.startswith(_ONLY_FOR_DISPLAY):
            content += [*results, *_blocks(part)]
            results = []
    return [blocks.turn(message.get("role"), content + results)]


def _blocks(part: Record) -> list[Record]:
    match kind := part.get("type"):
        case "text":
            return blocks.text(part.get("text"))
        case "reasoning":
            return blocks.thought(first_present(part, "text", "reasoning"))
        case "redacted-reasoning":
            return blocks.hidden_thought()
        case "tool-call":
            return _call(part)
        case "tool-result" | "tool-error":
            return _model_result(part)
        case "step-start":
            return []
    return blocks.unread(f"a part of type {kind!r}")


def _call(part: Record) -> list[Record]:
    arguments = first_present(part, "input", "args", "rawInput")
    return blocks.call(part.get("toolCallId"), part.get("toolName"), arguments)


def _model_result(part: Record) -> list[Record]:
    output = first_present(part, "output", "result", "error")
    failed = bool(part.get("isError") or part.get("error"))
    if dig(output, "type") in _OUTPUTS and "result" not in part:
        failed, output = output["type"] in _FAILURES, first_present(output, "value", "reason")
    return blocks.result(part.get("toolCallId"), output, failed)


def _answer(part: Record) -> list[Record]:
    state, call_id = part.get("state"), part.get("toolCallId")
    if state in ("output-error", "output-denied"):
        return blocks.result(
            call_id, part.get("errorText") or dig(part, "approval", "reason"), True
        )
    if state in ("output-available", "result") or part.get("result") is not None:
        return blocks.result(call_id, first_present(part, "output", "result"))
    return []
