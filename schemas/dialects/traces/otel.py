"""OpenTelemetry spans, as OTLP, Jaeger, Zipkin, Phoenix or an SDK's own exporter spells them."""

from typing import Any

from perturb.schemas import jsontext
from perturb.schemas.dialects.base import Record, dig, first_present
from perturb.schemas.dialects.traces.base import Operation, decoded, fields_of, items_of
from perturb.schemas.dialects.traces.span_attributes import read_attributes

_TRACE_IDS = ("traceId", "trace_id", "traceID", "context.trace_id", "TraceId")
_SPAN_IDS = ("spanId", "span_id", "spanID", "context.span_id", "SpanId")
_PARENTS = ("parentSpanId", "parent_span_id", "parent_id", "parentId", "ParentSpanId")
_STARTS = ("startTimeUnixNano", "start_time_unix_nano", "start_time", "startTime", "timestamp")
_ATTRIBUTES = ("attributes", "span_attributes", "SpanAttributes", "tags")
_DROPPED = (
    *("droppedAttributesCount", "dropped_attributes_count", "otel.dropped_attributes_count"),
    *("dropped_attributes", "droppedEventsCount", "dropped_events_count"),
)
_DEFAULT_CAP = 128
_STATUSES = ("status_code", "StatusCode", "statusCode", "otel.status_code")
_LOG_FIELDS = ("body", "Body", "eventName", "event_name", "timeUnixNano", "time_unix_nano")


def trace_of(span: Record) -> str | None:
    ids = fields_of(span.get("context")) | span
    trace_id = first_present(ids, *_TRACE_IDS)
    if trace_id is None:
        return None
    has_id = first_present(ids, *_SPAN_IDS) or ("id" in span and isinstance(span.get("tags"), dict))
    is_timed = first_present(span, *_STARTS, *_ATTRIBUTES, *_LOG_FIELDS) is not None
    return str(trace_id) if has_id and is_timed else None


def _span_id(span: Record) -> str:
    return str(first_present(fields_of(span.get("context")) | span, *_SPAN_IDS, "id"))


def join(records: list[Record]) -> list[Record]:
    """Some instrumentations write the messages as log records, which are their span's events."""
    logs: dict[str, list[Record]] = {}
    spans = []
    for record in records:
        if "name" in record or first_present(record, *_LOG_FIELDS) is None:
            spans.append(record)
        else:
            logs.setdefault(_span_id(record), []).append(record)
    if not logs:
        return spans
    for span_id in sorted(logs.keys() - set(map(_span_id, spans))):
        start = first_present(logs[span_id][0], "timeUnixNano", "time_unix_nano", "timestamp")
        spans.append({"span_id": span_id, "start_time": start})
    return [
        span | {"events": [*_events(span), *map(_as_event, logs.get(_span_id(span), ()))]}
        for span in spans
    ]


def _events(span: Record) -> list[Record]:
    return items_of(first_present(span, "events", "logs", "span_events"))


def _as_event(log: Record) -> Record:
    body = first_present(log, "body", "Body")
    is_typed = isinstance(body, dict) and str(next(iter(body), "")).lower().endswith("value")
    content = {"gen_ai.event.content": jsontext.dumps(_plain(body) if is_typed else decoded(body))}
    attributes = content | flatten(first_present(log, *_ATTRIBUTES, "LogAttributes"))
    return {"name": first_present(log, "eventName", "event_name"), "attributes": attributes}


def _has_failed(span: Record, attributes: Record) -> bool:
    status = span.get("status")
    status = first_present(status, "code", "status_code") if isinstance(status, dict) else status
    code = status or first_present(attributes | span, *_STATUSES)
    is_error = code == 2 or str(code).upper().endswith("ERROR")
    return is_error or bool(attributes.get("error.type")) or attributes.get("error") is True


def read(span: Record) -> Operation:
    events = [
        {"event.name": event.get("name") or dig(attributes, "event"), **attributes}
        for event in _events(span)
        if (attributes := flatten(first_present(event, "attributes", "fields", "Attributes")))
    ]
    given = flatten(first_present(span, *_ATTRIBUTES))
    attributes = given | flatten(attribute_columns(span))
    if span.get("span_kind"):
        attributes.setdefault("openinference.span.kind", span["span_kind"])
    counts = (*map(span.get, _DROPPED), *map(attributes.get, _DROPPED))
    dropped = any(count != "0" for count in filter(None, counts))
    # An exporter that writes a plain object seldom counts what was dropped.
    is_full = len(given) == _DEFAULT_CAP and isinstance(first_present(span, *_ATTRIBUTES), dict)
    operation = read_attributes(attributes, events, is_capped=dropped or is_full)
    operation.failed = _has_failed(span, attributes)
    parent = first_present(span, *_PARENTS) or dig(span, "references", 0, "spanID")
    operation.id = _span_id(span)
    operation.parent = str(parent or dig(span, "parentSpanContext", "spanId") or "")
    operation.start = first_present(span, *_STARTS, "Timestamp")
    return operation


def attribute_columns(row: Record) -> Record:
    """A table gives each attribute a column, such as `attributes.input.value`."""
    columns = (key for key in row if key.startswith("attributes."))
    return {key.removeprefix("attributes."): row[key] for key in columns}


def flatten(attributes: Any, prefix: str = "") -> Record:
    """Plain values under dotted keys, from a list of typed pairs or from nested objects."""
    attributes = decoded(attributes)
    if isinstance(attributes, list):
        return _pairs(attributes)
    flat: Record = {}
    for key, value in fields_of(attributes).items():
        if isinstance(value, dict) and value:
            flat |= flatten(value, f"{prefix}{key}.")
        elif value is not None:
            flat[f"{prefix}{key}"] = value
    return flat


def _pairs(pairs: Any) -> Record:
    return {str(pair.get("key")): _plain(pair.get("value")) for pair in items_of(pairs)}


def _plain(value: Any) -> Any:
    """OTLP wraps each value in an object whose one key names its type."""
    if not isinstance(value, dict):
        return value
    kind, inner = next(iter(value.items()), ("", None))
    if kind.startswith("array"):
        return [_plain(item) for item in items_of(dig(inner, "values"))]
    if kind.startswith("kvlist"):
        return _pairs(dig(inner, "values"))
    if kind.startswith("int") and isinstance(inner, str):
        return dig(decoded(f"[{inner}]"), 0)  # 64 bits are written as text
    return _plain(inner)
