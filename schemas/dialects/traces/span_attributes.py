"""Finds a model call among a span's attributes and events, by any of the common conventions."""

import re
from typing import Any

from perturb.schemas import jsontext
from perturb.schemas.dialects.base import Record, dig, first_present
from perturb.schemas.dialects.gaps import gap
from perturb.schemas.dialects.traces.base import Operation, decoded, fields_of, items_of, known

# In each list, the attribute that is closest to what the model saw comes first.
_REQUESTS = (
    *("gen_ai.input.messages", "llm.input_messages", "gen_ai.prompt", "ai.prompt.messages"),
    *("gcp.vertex.agent.llm_request", "request_data", "llm.prompts"),
)
_RESPONSES = (
    *("gen_ai.output.messages", "llm.output_messages", "gen_ai.completion"),
    *("gcp.vertex.agent.llm_response", "response_data"),
)
_INPUTS = ("input.value", "langfuse.observation.input", "mlflow.spanInputs")
_OUTPUTS = ("output.value", "langfuse.observation.output", "mlflow.spanOutputs")
_RUNS = ("pydantic_ai.all_messages", "all_messages_events")
_TOOLS = (
    *("gen_ai.tool.definitions", "llm.tools", "llm.request.functions", "ai.prompt.tools"),
    *("gen_ai.request.available_tools", "gen_ai.request.tools", "mlflow.chat.tools"),
)
_SYSTEM = ("gen_ai.system_instructions", "gen_ai.request.instructions", "system_prompt")
_KINDS = (
    *("openinference.span.kind", "gen_ai.operation.name", "traceloop.span.kind"),
    *("langfuse.observation.type", "langsmith.span.kind", "mlflow.spanType", "ai.operationId"),
)
_MODEL_KINDS = (
    "llm",
    "chat",
    "chat.completions",
    "generate_content",
    "text_completion",
    "generation",
    "chat_model",
    "call_llm",
)
_TOOL_KINDS = ("tool", "execute_tool", "ai.toolcall")
_NO_DIALOGUE_KINDS = ("embedding", "embeddings", "retriever", "reranker", "create_agent")
_TOOL_NAMES = ("gen_ai.tool.name", "tool.name", "ai.toolCall.name", "traceloop.entity.name")
_RESULTS = ("gen_ai.tool.call.result", "gen_ai.output", "ai.toolCall.result", "tool_response")
_JSON_VALUES = (*_REQUESTS, *_RESPONSES, *_INPUTS, *_OUTPUTS)
_NUMBERED = re.compile(r"(?:llm\.input_messages|gen_ai\.prompt)\.(\d{1,9})\.")
_CAPPED = (
    "OpenTelemetry's cap on a span's attributes (128 by default) dropped part of the dialogue; "
    "raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT, or OTEL_SPAN_EVENT_COUNT_LIMIT if it is in events"
)
_LENGTH_ADVICE = "raise OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT"
_SESSIONS = ("gen_ai.conversation.id", "session.id", "langfuse.session.id")
_MODELS = ("gen_ai.response.model", "gen_ai.request.model", "llm.model_name", "ai.model.id")
_FINISH_REASONS = (
    "gen_ai.response.finish_reasons",
    "llm.finish_reason",
    "ai.response.finishReason",
)
_READ = (*_JSON_VALUES, *_RUNS, *_TOOLS, *_SYSTEM, *_KINDS, *_SESSIONS, *_MODELS)
_FAMILIES = (*{key.partition(".")[0] for key in _READ}, "events", "agent", "model_request")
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
    kind = str(first_present(attributes, *_KINDS)).strip('"').lower()
    if kind in _TOOL_KINDS:
        return _tool(attributes)
    if kind in _NO_DIALOGUE_KINDS or attributes.get("llm.request.type") == "embedding":
        return Operation()
    for event in events:  # the conventions allow the same attributes on an event
        attributes = event | attributes
    asked, answered = _from_events([*events, *items_of(attributes.get("events"))])
    attributes = _with_cuts_marked(attributes)
    request = _first(attributes, _REQUESTS) or asked
    response = _first(attributes, _RESPONSES) or answered or _vercel_reply(attributes)
    response = response or _bare_reply(attributes.get("gen_ai.output"))
    is_model = kind in _MODEL_KINDS or (
        bool(request) and "agent" not in kind and "cycle" not in kind
    )
    spare, loss = None, ""
    if is_model:
        spare = _first(attributes, _INPUTS), _first(attributes, _OUTPUTS)
        if is_capped or _lacks_opening(attributes):
            # Of a list that is spread over attributes, any part may be gone.
            request, loss = _whole(attributes, _REQUESTS), _CAPPED
            response = _whole(attributes, _RESPONSES) or spare[1] or response
        request, response = request or spare[0], response or spare[1]
    elif response and not request and _first(attributes, ("llm.output_messages",)):
        request = _first(attributes, _INPUTS)  # an agent's whole run, with no span for each call
    elif run := _first(attributes, _RUNS):
        request, response = _from_events(items_of(run))[0] or run, None
    offered = fields_of(attributes.get("model_request_parameters"))
    tools = (
        _first(attributes, _TOOLS)
        or [*items_of(offered.get("function_tools")), *items_of(offered.get("output_tools"))]
        or fields_of(attributes.get("llm.invocation_parameters")).get("tools")
    )
    return Operation(
        kind="model" if is_model else "agent" if request else "other",
        request=request,
        response=response,
        spare=spare,
        loss=loss,
        system=_first(attributes, _SYSTEM),
        tools=tools or (is_model and fields_of(_first(attributes, _INPUTS)).get("tools")) or None,
        finish_reason=first_present(attributes, *_FINISH_REASONS),
        metadata=known(
            model=first_present(attributes, *_MODELS),
            agent=first_present(attributes, "gen_ai.agent.name", "agent.name"),
            session_id=first_present(attributes, *_SESSIONS),
        ),
    )


def _whole(attributes: Record, keys: tuple[str, ...]) -> Any:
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
    name = str(first_present(attributes, *_TOOL_NAMES) or "")
    schema = fields_of(_first(attributes, ("tool.parameters", "gen_ai.tool.json_schema")))
    description = first_present(attributes, "tool.description", "gen_ai.tool.description")
    definition = {"name": name, "description": description, "parameters": schema}
    # Some instrumentations put the call's arguments where the schema belongs.
    return Operation(
        kind="tool",
        name=name,
        tools=[definition] if "properties" in schema else None,
        request=first_present(attributes, "gen_ai.tool.call.arguments", *_INPUTS),
        response=first_present(attributes, *_RESULTS, *_OUTPUTS),
        call_id=first_present(attributes, "gen_ai.tool.call.id", "tool.id", "ai.toolCall.id"),
    )


def _first(attributes: Record, keys: tuple[str, ...]) -> Any:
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
