"""Langfuse: observations, with the trace and the scores that belong to them.

The API and the downloads spell fields in camel case, and exports to blob storage in snake case.
"""

import re
from contextlib import suppress
from typing import Any

from perturb.schemas import jsontext
from perturb.schemas.dialects.base import Record, dig, first_present
from perturb.schemas.dialects.traces.base import (
    Operation,
    decoded,
    fields_of,
    items_of,
    known,
)
from perturb.schemas.dialects.traces.otel import attribute_columns, flatten
from perturb.schemas.dialects.traces.span_attributes import read_attributes

_TYPES = (
    *("GENERATION", "SPAN", "EVENT", "AGENT", "TOOL", "CHAIN"),
    *("RETRIEVER", "EVALUATOR", "EMBEDDING", "GUARDRAIL"),
)
_MODELS = ("model", "providedModelName", "provided_model_name")
# The Vercel AI SDK's span round all the steps of a run, which Langfuse calls a generation too.
_WHOLE_RUN = re.compile(r"(?:^|:)ai\.(?:generate|stream)(?:Text|Object)\Z")


def trace_of(record: Record) -> str | None:
    if record.get("type") in _TYPES and first_present(record, "startTime", "start_time"):
        return str(first_present(record, "traceId", "trace_id") or "")
    if _is_score(record):
        return str(first_present(record, "traceId", "trace_id"))
    if "observations" in record and "trace" in record and "scores" in record:  # a download
        return str(dig(record, "trace", "id") or "")
    is_listed = "observations" in record and ("projectId" in record or "htmlPath" in record)
    is_trace = is_listed or ("bookmarked" in record and "timestamp" in record and "tags" in record)
    return str(record.get("id")) if is_trace else None


def _is_score(record: Record) -> bool:
    is_typed = "dataType" in record or "data_type" in record
    return is_typed and "value" in record and ("traceId" in record or "trace_id" in record)


def read(record: Record) -> Operation:
    session = first_present(record, "sessionId", "session_id")
    if record.get("type") not in _TYPES:
        scores = [record] if _is_score(record) else items_of(record.get("scores"))
        fields = {} if _is_score(record) else {key: record.get(key) for key in ("name", "tags")}
        values = {str(one.get("name")): one.get("value") for one in scores}
        return Operation(metadata=known(**fields, session_id=session, scores=values))
    # What came in through OpenTelemetry keeps some attributes, and some are nowhere else.
    metadata = fields_of(_stored(record.get("metadata")))
    attributes = flatten(metadata.get("attributes")) | attribute_columns(metadata)
    operation = read_attributes(attributes, [])
    operation.id, name = str(record.get("id")), str(record.get("name"))
    parent = first_present(record, "parentObservationId", "parent_observation_id")
    operation.parent = str(parent or "")
    operation.start = first_present(record, "startTime", "start_time")
    operation.failed = record.get("level") == "ERROR"
    operation.metadata |= known(session_id=session)
    given, returned = _stored(record.get("input")), _stored(record.get("output"))
    is_model = record["type"] == "GENERATION" or operation.kind == "model"
    model = first_present(record, *_MODELS)
    if record["type"] == "TOOL" or operation.kind == "tool":
        operation.kind, operation.request = "tool", given
        operation.name = operation.name or name.removeprefix("execute_tool ")
        operation.response = operation.response if returned is None else returned
    elif is_model and "embed" not in f"{name} {model}".lower():
        is_run = _WHOLE_RUN.search(str(attributes.get("ai.operationId") or name))
        operation.kind = "agent" if is_run else "model"
        # LangSmith's bridge for the Claude Agent SDK writes this where it has no prompt.
        given = None if decoded(given) == {"content": "role"} else given
        operation.spare = given, returned
        operation.request = operation.request or given
        operation.response = operation.response or returned
        parameters = fields_of(first_present(record, "modelParameters", "model_parameters"))
        listed = operation.tools or parameters.get("tools") or metadata.get("tools")
        operation.tools = listed or _definitions(record)
        operation.finish_reason = operation.finish_reason or parameters.get("finishReason")
        operation.metadata |= known(model=model)
    elif is_model:
        operation.kind = "other"
    elif not operation.request:
        _read_run(operation, decoded(given), decoded(returned))
    return operation


def _read_run(operation: Operation, given: Any, returned: Any) -> None:
    """A span round a whole run may hold its system prompt, or all its messages."""
    if isinstance(system := dig(given, "system"), str) and dig(given, "prompt"):
        operation.system = operation.system or system
    if messages := items_of(dig(returned, "messages")):  # a graph's final state
        operation.kind, operation.request = "agent", messages
    elif dig(given, 0, "parts") and dig(returned, 0, "parts"):
        operation.kind, operation.request, operation.response = "agent", given, returned


def _stored(value: Any) -> Any:
    """Some exports write a text, or JSON text, as JSON again."""
    if isinstance(value, str) and value.startswith('"'):
        with suppress(ValueError):
            return jsontext.loads(value)
    return None if value == "null" else value


def _definitions(record: Record) -> list[Record]:
    """Langfuse's own column has each name's other fields as JSON text, and its schema again."""
    stored = fields_of(first_present(record, "toolDefinitions", "tool_definitions"))
    tools = ({"name": name, **fields_of(fields)} for name, fields in stored.items())
    return [known(**tool | {"parameters": fields_of(tool.get("parameters"))}) for tool in tools]
