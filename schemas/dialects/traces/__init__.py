"""Traces and agent logs, in which a dialogue is spread over many spans or events.

A reader only finds the model calls, and the layouts read their messages. To add a tracing system,
write a file with `trace_of` and `read`, and list it below. `langsmith.py` is a short example.
"""

from collections.abc import Iterator
from typing import Any

from perturb.schemas.dialects.base import Draft, Record
from perturb.schemas.dialects.traces import langfuse, langsmith, otel
from perturb.schemas.dialects.traces.base import Conversation, LogFormat, SpanFormat, known
from perturb.schemas.dialects.traces.claude_code import CLAUDE_CODE
from perturb.schemas.dialects.traces.codex import CODEX
from perturb.schemas.dialects.traces.inspect import read_inspect_log
from perturb.schemas.dialects.traces.operations import read_operations
from perturb.schemas.errors import RecordError

__all__ = ["HOLDERS", "Conversation", "log_format", "read_trace", "spans_in"]

_SPAN_FORMATS = (
    SpanFormat("langsmith", langsmith.trace_of, langsmith.read),
    SpanFormat("langfuse", langfuse.trace_of, langfuse.read),
    SpanFormat("opentelemetry", otel.trace_of, otel.read, otel.join),
)
_LOG_FORMATS = (CLAUDE_CODE, CODEX)
# The fields under which exports, API responses and spans hold further spans.
HOLDERS = (
    *("resourceSpans", "resource_spans", "batches", "scopeSpans", "scope_spans"),
    *("instrumentationLibrarySpans", "spans", "child_spans", "children"),
    *("resourceLogs", "resource_logs", "scopeLogs", "scope_logs", "logRecords", "log_records"),
    *("observations", "runs", "child_runs", "trace", "traces", "data", "result"),
)
_DIALOGUES = ("messages", "conversations", "request")


def spans_in(value: Any, outer_id: str = "") -> Iterator[tuple[str, Record]]:
    """Each span at any depth, without its children, and the id of its trace."""
    if isinstance(value, list):
        for item in value:
            yield from spans_in(item, outer_id)
    elif isinstance(value, dict) and not any(map(value.get, _DIALOGUES)):
        holders = [key for key in HOLDERS if isinstance(value.get(key), dict | list)]
        if found := _identified(value):
            outer_id = found[1] or outer_id or (str(value.get("id")) if holders else "")
            yield outer_id, value | {key: [] for key in holders}
        for key in holders:
            yield from spans_in(value[key], outer_id)


def _identified(span: Record) -> tuple[SpanFormat, str] | None:
    for span_format in _SPAN_FORMATS:
        if (trace_id := span_format.trace_of(span)) is not None:
            return span_format, trace_id
    return None


def log_format(event: Any) -> LogFormat | None:
    formats = _LOG_FORMATS if isinstance(event, dict) else ()
    return next((log for log in formats if log.is_event(event)), None)


def read_trace(document: Any) -> list[Conversation] | None:
    """The conversations in a trace, a log or an export of many. None for any other document."""
    try:
        return _read(document) or None
    except RecursionError:
        error = RecordError("too_deep", "a value is nested too deeply to read")
    except RecordError as raised:
        error = raised
    return [Conversation("", document, error)]


def _read(document: Any) -> list[Conversation] | None:
    if isinstance(document, dict) and (samples := read_inspect_log(document)):
        return samples
    if isinstance(document, list) and (log := next(filter(None, map(log_format, document)), None)):
        outcomes = log.read([event for event in document if isinstance(event, dict)])
        nothing = RecordError("no_model_call", "the session holds no reply from a model")
        return [Conversation(log.name, document, outcome) for outcome in outcomes or [nothing]]
    traces: dict[str, list[Record]] = {}
    for trace_id, span in spans_in(document):
        traces.setdefault(trace_id, []).append(span)
    return [one for trace_id, spans in traces.items() for one in _read_spans(trace_id, spans)]


def _read_spans(trace_id: str, spans: list[Record]) -> list[Conversation]:
    groups: dict[SpanFormat, list[Record]] = {}
    for span in spans:
        if found := _identified(span):
            groups.setdefault(found[0], []).append(span)
    try:
        operations = [one.read(span) for one, own in groups.items() for span in one.join(own)]
        outcomes = read_operations(operations)
    except RecordError as error:
        outcomes = [error]
    for outcome in outcomes:
        if isinstance(outcome, Draft):
            outcome.metadata = known(trace_id=trace_id) | outcome.metadata
    return [Conversation(next(iter(groups)).name, spans, outcome) for outcome in outcomes]
