"""Unwraps the request and the response of one model call, and hands them to the layouts."""

import re
from typing import Any

from perturb.data import read_toml
from perturb.schemas import jsontext
from perturb.schemas.dialects.base import (
    Draft,
    Record,
    as_objects,
    dig,
    first_present,
    other_fields,
)
from perturb.schemas.dialects.content import json_text, read_text
from perturb.schemas.dialects.cut_replies import broke_off
from perturb.schemas.dialects.envelope import locate
from perturb.schemas.dialects.gaps import ends_on_cut_note, is_mask, masked
from perturb.schemas.dialects.layouts import detect_layout
from perturb.schemas.dialects.layouts.bedrock import BLOCK_KEYS
from perturb.schemas.dialects.replies import join_turns
from perturb.schemas.dialects.traces.base import Operation, decoded, fields_of, items_of, known
from perturb.schemas.errors import RecordError
from perturb.schemas.model import Message

_NAMES = read_toml("traces.toml")["payloads"]
_LOST_STRUCTURE = re.compile(r"""\b(?:tool_?calls?|function_?call|tool_?use|role)["']?[:=]""", re.I)
_RESTATED = {"tool-call": "assistant", "tool-response": "user"}  # by smolagents, as text
_ROLE_LABEL = re.compile(r"^(system|developer|user|assistant|tool): ", re.MULTILINE)
_FROM_LANGCHAIN = "from LangChain"
_EVENT_CONTENT = "gen_ai.event.content"  # Semantic Kernel's message, as JSON text


def read_request(call: Operation) -> Draft:
    options = _options(decoded(call.request))
    turns = decoded(first_present(options, *_NAMES["prompt"]))
    echoed = fields_of(call.response)  # the Responses API repeats the request's settings
    turns = echoed.get("automatic_function_calling_history") or turns  # Gemini's SDK ran the tools
    turns = _labelled_turns(turns) if isinstance(turns, str) else turns
    turns = turns[0] if isinstance(dig(turns, 0), list) else turns  # LangChain logs a batch of one
    turns = turns if isinstance(turns, list) else [turns]
    turns = [{"role": "user", "content": _plain(t)} if isinstance(t, str) else t for t in turns]
    # Langfuse's LangChain handler appends the tool definitions as messages.
    definitions = [decoded(turn["content"]) for turn in turns if _is_definition(turn)]
    draft = _read([turn for turn in turns if not _is_definition(turn)], "user")
    settings = fields_of(options.get("config")) | options
    system = first_present(settings, *_NAMES["system"]) or call.system or echoed.get("instructions")
    if system and not any(message.role == "system" for message in draft.messages[:1]):
        draft.messages.insert(0, Message("system", _system_text(system)))
    listed = first_present(settings, "tools", "functions") or dig(options, "toolConfig", "tools")
    for tools in (listed, call.tools, definitions, echoed.get("tools")):
        if fields_of(dig(tools := decoded(tools), 0)):  # a list of names defines nothing
            draft.declare(tools)
    return draft


def _options(request: Any) -> Record:
    if not isinstance(request, dict) or "role" in request:
        return {"messages": request}
    if "args" in request or "kwargs" in request:  # of a decorated function
        request = known(messages=dig(request, "args", 0)) | fields_of(request.get("kwargs"))
    if first_present(request, *_NAMES["prompt"]) is None:
        if (mask := next(iter(request.values()), None)) and isinstance(mask, str) and is_mask(mask):
            raise masked("a model call's input", mask)
        fields = ", ".join(map(repr, list(request)[:8]))
        raise RecordError("bad_messages", f"a model call's input has no messages, only {fields}")
    return dict(request)


def _labelled_turns(text: str) -> str | list[Record]:
    """OpenLIT writes a prompt as lines that begin with their role."""
    before, *parts = _ROLE_LABEL.split(text)
    if before:
        return text
    pairs = zip(parts[::2], parts[1::2], strict=True)
    turns = [{"role": role, "content": said.removesuffix("\n")} for role, said in pairs]
    if any(turn["role"] == "tool" for turn in turns):
        raise RecordError("missing_history", "the prompt is logged as text, without its calls")
    return turns


def _is_definition(turn: Any) -> bool:
    if dig(turn, "role") != "tool" or turn.get("tool_call_id") or turn.get("id"):
        return False
    content = turn.get("content")
    if not isinstance(content, dict):
        return dig(decoded(content), "function", "parameters") is not None
    is_typed = dig(content, "function", "name") or content.keys() == {"type"}
    return bool(is_typed) or any(
        isinstance(content.get(k), dict | list) for k in _NAMES["definition_fields"]
    )


def _system_text(system: Any) -> str:
    parts = decoded(system)
    parts = dig(parts, "parts") or parts
    texts = [first_present(part, "content", "text") for part in items_of(parts)]
    return read_text([text for text in texts if text] or dig(parts, "content") or system)


def read_response(call: Operation, joined: bool = True) -> Draft:
    """Unless `joined`, its messages are turns of their own, and not pieces of one."""
    chosen = _first_choice(call)
    draft = _read(_reply(chosen or call.response) if call.response else [], "assistant", joined)
    if chosen:
        draft.repairs.add("other_replies_dropped")
    return draft


def _first_choice(call: Operation) -> Any:
    """None unless the model was asked for several replies. Else a list is one reply's pieces."""
    value = decoded(call.response) if call.kind == "model" else None
    for path in (("choices",), ("candidates",), ("generations", 0)):
        if isinstance(listed := dig(value, *path), list) and len(listed) > 1:
            return {path[0]: listed[:1]}
    if not isinstance(value, list) or len(value) < 2 or len(items := items_of(value)) < len(value):
        return None
    if all("index" in item and "message" in item for item in items):
        first = [item for item in items if item["index"] == items[0]["index"]]
        return first if len(first) < len(items) else None
    turns = [_mended(item, "assistant") for item in items]
    if any(turn.get("type") or turn.get("role") not in ("assistant", "model") for turn in turns):
        return None
    # Koog logs each of its parallel calls as a finished message.
    is_finished = all(i.get("finish_reason") and not _as_calls(i.get("content")) for i in items)
    texts = [t.get("content") or dig(t, "parts", 0, "content") for t in turns]
    is_each_text = all(text and isinstance(text, str) for text in texts) and all(
        dig(turn, "parts", 0, "type") in (None, "text") for turn in turns
    )
    return items[:1] if is_finished or is_each_text else None


def _as_calls(value: Any) -> list[Record]:
    """Calls that stand where a message's text should, in OpenAI's or the Vercel AI SDK's form."""
    calls = items_of(value)
    are_calls = all(
        ("toolCallId" in call and "toolName" in call and call.get("type") in (None, "tool-call"))
        or (call.get("type") == "function" and dig(call, "function", "arguments") is not None)
        for call in calls
    )
    return calls if are_calls and not any("output" in c or "result" in c for c in calls) else []


def _reply(response: Any) -> list[Any]:
    value = decoded(response)
    value = fields_of(dig(value, _EVENT_CONTENT)) or value
    if calls := _as_calls(value):
        return [{"content": None, "tool_calls": calls}]
    if isinstance(value, list) and value and _is_listed_reply(value[0]):
        return [message for item in value for message in _reply(item)]
    if _is_blocks(value):
        return [{"content": value}]
    if isinstance(value, dict):
        if dig(value, "content", "parts"):
            return [value["content"]]
        if _is_message(value):
            return [value]
        if "text" in value and len(value) > 1 and value.keys() <= set(_NAMES["result_fields"]):
            return [{"content": value["text"], "reasoning": value.get("reasoningText")}]
        # An answer in JSON may have a field of the same name.
        is_text = isinstance(first_present(value, "message", "output"), str)
        is_wrapper = len(value) == 1 or not is_text or "finish_reason" in value
        for path in _NAMES["reply_paths"] if is_wrapper else ():
            if (inner := dig(value, *path)) is not None:
                return _reply(inner) if inner else []
    return [{"content": _plain(response if isinstance(response, str) else json_text(response))}]


def _is_listed_reply(item: Any) -> bool:
    return _is_message(item) or bool(dig(item, "message") or dig(item, _EVENT_CONTENT))


def _is_message(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    is_item = value.get("type") in _NAMES["items"] and "text" not in value
    return is_item or value.get("type") == "ai" or any(key in value for key in _NAMES["message"])


def _is_blocks(value: Any) -> bool:
    blocks = items_of(value)
    return bool(blocks) and all(
        block.get("type") in _NAMES["blocks"]
        or (len(block) == 1 and not BLOCK_KEYS.isdisjoint(block))
        for block in blocks
    )


def _plain(text: str) -> str:
    if re.match(r"[\[{]|\w+\(", text) and _LOST_STRUCTURE.search(text):
        if ends_on_cut_note(text):
            raise RecordError("masked_content", f"the log cut a model call short: {text[-40:]!r}")
        reason = f"a model call was logged cut short, or in an unknown form: {text[:60]!r}"
        raise RecordError("bad_messages", reason)
    return text


def _read(turns: list[Any], role: str, joined: bool = True) -> Draft:
    turns = [dict(_mended(turn, role)) for turn in as_objects(turns, "a model call's messages")]
    due = 0
    for turn in turns:
        # Langfuse's handler for LangChain.js takes a result that has no name for the user's.
        if turn.pop(_FROM_LANGCHAIN, False) and due > 0 and turn["role"] == "user":
            turn["role"] = "tool"
        due = len(items_of(turn.get("tool_calls"))) or due - 1
    is_itemised = not turns or any(turn.get("type") in _NAMES["items"] for turn in turns)
    envelope = locate({"input": turns, "output": []} if is_itemised else {"messages": turns})
    draft = detect_layout(envelope).read(envelope)
    draft.itemised = True
    if joined:
        join_turns(draft)
    return draft


def _mended(turn: Record, role: str) -> Record:
    """Undoes what instrumentations do to a message, to fit it into attributes."""
    if turn.get("type") not in (None, "message") or "lc" in turn:
        return turn
    turn = other_fields(turn, _EVENT_CONTENT) | fields_of(turn.get(_EVENT_CONTENT))
    if "blocks" not in turn and "additional_kwargs" in turn:  # LangChain's
        extra = fields_of(turn["additional_kwargs"])
        turn = extra | known(**other_fields(turn, "additional_kwargs")) | {_FROM_LANGCHAIN: True}
    role, content = str(turn.get("role") or role), turn.get("content")
    role = role.lower() if role.lower() in ("system", "user", "assistant", "tool") else role
    if isinstance(content, str) and role in ("assistant", "tool") and (calls := _as_calls(content)):
        role, content, turn = "assistant", None, turn | {"tool_calls": calls}
    turn = turn | {"role": _RESTATED.get(role, role)}
    if _is_blocks(content) and (role != "tool" or dig(decoded(content), 0, "toolResult")):
        content = decoded(content)
    if calls := items_of(turn.get("toolCalls")):
        parts = [{"type": "text", "text": content or turn.get("text")}]
        parts += [{"type": "reasoning", "text": turn.get("reasoning")}]
        content = parts + [call | {"type": "tool-call"} for call in calls]
        turn = other_fields(turn, "toolCalls")
    elif turn.get("tool_calls") and isinstance(content, list):  # the blocks repeat the calls
        content = [b for b in content if dig(b, "type") not in ("tool_use", "tool_call")]
    elif turn.get("tool_calls") and content in ("null", "None"):
        content = None
    return turn if "parts" in turn or "blocks" in turn else turn | {"content": content}


def has_broken_off(call: Operation) -> bool:
    """Whether the reply ended at the token limit or on an error."""
    chosen = _first_choice(call)
    paths = jsontext.leaves(chosen or decoded(call.response))
    reasons = [
        value
        for path, value in paths
        if path and path[-1] in _NAMES["finish"]
        if not {"input", "args", "arguments"} & set(path)
        if path[-1] != "reason" or "incomplete_details" in path
    ]
    given = dig(decoded(call.finish_reason), 0) if chosen else call.finish_reason
    return (call.failed and call.kind == "model") or broke_off([given, *reasons])
