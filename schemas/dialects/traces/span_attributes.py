"""Finds a model call among a span's attributes and events, by any of the common conventions."""

import re
from collections.abc import Sequence
from typing import Any

from perturb.data import read_toml
from perturb.schemas import jsontext
from perturb.schemas.dialects.base import Record, dig, first_present
from perturb.schemas.dialects.gaps import gap
from perturb.schemas.dialects.traces.base import Operation, decoded, fields_of, items_of, known

_KINDS = read_toml("traces.toml")["kinds"]
_KEYS = read_toml("traces.toml")["attributes"]
_JSON_VALUES = (*_KEYS["request"], *_KEYS["response"], *_KEYS["input"], *_KEYS["output"])
_NUMBERED = re.compile(r"(?:llm\.input_messages|gen_ai\.prompt)\.(\d{1,9})\.")
_CAPPED = (
    "OpenTelemetry's cap on a span's attributes (128 by default) dropped part of the dialogue; "
    "raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT, or OTEL_SPAN_EVENT_COUNT_LIMIT if it is in events"
)
_LENGTH_ADVICE = "raise OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT"
_FAMILIES = (
    *{key.partition(".")[0] for keys in _KEYS.values() for key in keys},
    *("events", "agent", "model_request"),
)
# OpenInference puts each member of a list under one of these.
_MEMBERS = ("message", "message_content", "tool_call", "tool", "json_schema")
_RESPELT = {
    "contents": "content",
    "function_call_name": "function_call.name",
    "function_call_arguments_json": "function_call.arguments",
}


def read_attributes(attributes: Record, events: list[Record], is_capped: bool = False) -> Operation:
    """`is_capped` says that the SDK dropped some of the attributes or events."""
    if not events and not any(key.startswith(_FAMILIES) for key in attributes):
        return Operation()  # most spans are of HTTP, queues and databases
    kind = str(first_present(attributes, *_KEYS["kind"])).strip('"').lower()
    if kind in _KINDS["tool"]:
        return _tool(attributes)
    if kind in _KINDS["no_dialogue"] or attributes.get("llm.request.type") == "embedding":
        return Operation()
    for event in events:  # the conventions allow the same attributes on an event
        attributes = event | attributes
    asked, answered = _from_events([*events, *items_of(attributes.get("events"))])
    attributes = _with_cuts_marked(attributes)
    request = _first(attributes, _KEYS["request"]) or asked
    response = _first(attributes, _KEYS["response"]) or answered or _vercel_reply(attributes)
    response = response or _bare_reply(attributes.get("gen_ai.output"))
    is_model = kind in _KINDS["model"] or (
        bool(request) and "agent" not in kind and "cycle" not in kind
    )
    spare, loss = None, ""
    if is_model:
        spare = _first(attributes, _KEYS["input"]), _first(attributes, _KEYS["output"])
        if is_capped or _lacks_opening(attributes):
            # Of a list that is spread over attributes, any part may be gone.
            request, loss = _whole(attributes, _KEYS["request"]), _CAPPED
            response = _whole(attributes, _KEYS["response"]) or spare[1] or response
        request, response = request or spare[0], response or spare[1]
    elif response and not request and _first(attributes, ("llm.output_messages",)):
        # An agent's whole run, with no span for each call.
        request = _first(attributes, _KEYS["input"])
    elif run := _first(attributes, _KEYS["run"]):
        request, response = _from_events(items_of(run))[0] or run, None
    offered = fields_of(attributes.get("model_request_parameters"))
    tools = (
        _first(attributes, _KEYS["tools"])
        or [*items_of(offered.get("function_tools")), *items_of(offered.get("output_tools"))]
        or fields_of(attributes.get("llm.invocation_parameters")).get("tools")
        or (is_model and fields_of(_first(attributes, _KEYS["input"])).get("tools"))
    )
    return Operation(
        kind="model" if is_model else "agent" if request else "other",
        request=request,
        response=response,
        spare=spare,
        loss=loss,
        system=_first(attributes, _KEYS["system"]),
        tools=tools or None,
        finish_reason=first_present(attributes, *_KEYS["finish_reason"]),
        metadata=known(
            model=first_present(attributes, *_KEYS["model"]),
            agent=first_present(attributes, "gen_ai.agent.name", "agent.name"),
            session_id=first_present(attributes, *_KEYS["session"]),
        ),
    )


def _whole(attributes: Record, keys: Sequence[str]) -> Any:
    return _first({key: attributes[key] for key in keys if key in attributes}, keys)


def _lacks_opening(attributes: Record) -> bool:
    """Python's SDK drops the oldest attributes. Some instrumentations count from 1."""
    matches = filter(None, map(_NUMBERED.match, attributes))
    return min((int(match[1]) for match in matches), default=0) > 1


def _with_cuts_marked(attributes: Record) -> Record:
    """A limit on length leaves no mark, but JSON that it broke gives the limit away."""
    unclosed = [len(text) for key in _JSON_VALUES if _is_unclosed(text := attributes.get(key, ""))]
    if not unclosed or any(len(v) > unclosed[0] for v in attributes.values() if isinstance(v, str)):
        return attributes
    reason = f"an attribute was cut at {unclosed[0]:,} characters; {_LENGTH_ADVICE}"
    return {
        key: gap("missing_history", reason) if isinstance(v, str) and len(v) == unclosed[0] else v
        for key, v in attributes.items()
    }


def _is_unclosed(text: Any) -> bool:
    if not isinstance(text, str) or not text.startswith(('{"', '[{"')) or text.endswith(("}", "]")):
        return False
    try:
        jsontext.loads(text)
    except ValueError as error:
        return "truncated" in str(error)
    return False


def _tool(attributes: Record) -> Operation:
    name = str(first_present(attributes, *_KEYS["tool_name"]) or "")
    schema = fields_of(_first(attributes, ("tool.parameters", "gen_ai.tool.json_schema")))
    description = first_present(attributes, "tool.description", "gen_ai.tool.description")
    definition = {"name": name, "description": description, "parameters": schema}
    # Some instrumentations put the call's arguments where the schema belongs.
    return Operation(
        kind="tool",
        name=name,
        tools=[definition] if "properties" in schema else None,
        request=first_present(attributes, "gen_ai.tool.call.arguments", *_KEYS["input"]),
        response=first_present(attributes, *_KEYS["result"], *_KEYS["output"]),
        call_id=first_present(attributes, "gen_ai.tool.call.id", "tool.id", "ai.toolCall.id"),
    )


def _first(attributes: Record, keys: Sequence[str]) -> Any:
    """The first of `keys` that has a value, whole or spread over keys such as `key.0.role`."""
    prefixes = tuple(f"{key}." for key in keys)
    spread = {key: value for key, value in attributes.items() if key.startswith(prefixes)}
    for key, prefix in zip(keys, prefixes, strict=True):
        parts = {k.removeprefix(prefix): v for k, v in spread.items() if k.startswith(prefix)}
        if listed := {k: v for k, v in parts.items() if k[:1].isdecimal()}:
            return _nested(listed)
        if value := decoded(attributes.get(key)):
            return _nested(value) if key.startswith("llm.") else value
        if parts and not key.startswith("gen_ai."):
            return _nested(parts)
    return None


def _nested(value: Any) -> Any:
    if isinstance(value, list):
        return [_nested(item) for item in value]
    if not isinstance(value, dict):
        return value
    groups: dict[str, Any] = {}
    for key, item in value.items():
        head, _, rest = str(_RESPELT.get(key, key)).partition(".")
        if not rest:
            groups[head] = item
        elif isinstance(groups.setdefault(head, {}), dict):
            groups[head] = groups[head] | {rest: item}
    if groups and all(key.isdecimal() for key in groups):
        return [_nested(groups[key]) for key in sorted(groups, key=lambda key: (len(key), key))]
    if len(groups) == 1 and (only := next(iter(groups))) in _MEMBERS:
        return decoded(groups[only]) if only == "json_schema" else _nested(groups[only])
    if parts := groups.pop("contents", None):
        groups["content"] = parts
    kept = ("arguments", "parameters")  # the user's own keys, which may hold dots
    return {key: item if key in kept else _nested(item) for key, item in groups.items()}


def _from_events(events: list[Record]) -> tuple[list[Any], list[Any]]:
    """The conventions before 1.37 log each message as an event."""
    asked, answered = [], []
    for event in events:
        name = str(event.get("event.name"))
        body = fields_of(event.get("gen_ai.event.content")) or event
        if name == "gen_ai.choice":
            message = decoded(body.get("message")) or _first(body, ("message",)) or body
            message = message if isinstance(message, dict) else {"content": message}
            message = known(finish_reason=body.get("finish_reason")) | message
            answered.append({"index": body.get("index") or 0, "message": message})
        elif name.startswith("gen_ai.") and name.endswith(".message"):
            role = name.split(".")[1]
            result = {"tool_call_id": body.get("id")} if role == "tool" else {}
            asked.append({"role": role, **result, **(fields_of(body.get("message")) or body)})
    return asked, answered


def _bare_reply(output: Any) -> Any:
    """any-agent writes a text, or a list of calls."""
    calls = [
        {"name": c["tool.name"], "arguments": c.get("tool.args")}
        for c in items_of(output)
        if "tool.name" in c
    ]
    return [{"content": None, "tool_calls": calls}] if calls else output and [{"content": output}]


def _vercel_reply(attributes: Record) -> list[Record] | None:
    for prefix in ("ai.response", "ai.result"):
        text = first_present(attributes, f"{prefix}.text", f"{prefix}.object")
        if (calls := items_of(attributes.get(f"{prefix}.toolCalls"))) or text:
            thought = dig(attributes, f"{prefix}.reasoning")
            return [{"content": text, "reasoning": thought, "toolCalls": calls}]
    return None
