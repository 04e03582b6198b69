"""Decides what becomes of each record: a source for rows, filtered out, or rejected."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from perturb.pipeline.inputs.containers import read_raw
from perturb.pipeline.inputs.fields import (
    FIRST_REQUEST,
    MISSING,
    SOURCE_ID,
    failed_by,
    first_request,
    look_up,
    matches,
)
from perturb.pipeline.inputs.files import InputFile, Limits, RawRecord, Span
from perturb.pipeline.inputs.parsing import check_depth, parse_record
from perturb.pipeline.redaction.redactor import Redactor
from perturb.schemas.dialects import read_record, split_document
from perturb.schemas.dialects.base import dig
from perturb.schemas.dialects.credentials import without_credential_fields
from perturb.schemas.dialects.envelope import locate
from perturb.schemas.dialects.traces import Conversation
from perturb.schemas.errors import RecordError
from perturb.schemas.model import Message, Source, Tool

_ENOUGH_TO_TELL = 3


class Entry(Struct, kw_only=True):
    """One record. It has a `source` if accepted, an `error` if rejected, and neither if filtered.

    `part` counts from 1 within a document that holds many records, and is 0 otherwise. `fields`
    holds those of the reader's `keep` and `group_by` fields that the record has, and `metadata`
    all that is not dialogue, once it has been read. `metadata` and `logged` are not redacted, as
    stand-ins differ between the records of one group. `failed_by` is the field that marks a run
    which was left out as failed.
    """

    record: Any
    part: int = 0
    source: Source | None = None
    error: RecordError | None = None
    fields: dict[str, Any] = field(default_factory=dict)
    metadata: dict[str, Any] = field(default_factory=dict)
    logged: tuple[Message, ...] = ()
    failed_by: str | None = None


class Reader(Struct, frozen=True, kw_only=True):
    """`keep` maps a field to its accepted values. A record must match on every field."""

    dialect: str | None = None
    messages_field: str | None = None
    tools_field: str | None = None
    tool_lists: tuple[tuple[Tool, ...], ...] = ()
    keep: dict[str, tuple[str, ...]] = field(default_factory=dict)
    include_failed: bool = False
    group_by: str | None = None
    limits: Limits = Limits()
    redactor: Redactor | None = None

    @property
    def wanted_fields(self) -> list[str]:
        return [*self.keep, *filter(None, [self.group_by])]

    def entries(self, raw: RawRecord) -> Iterator[Entry]:
        """With a `redactor`, nothing private gets past here, to be stored or lent to other rows."""
        for entry in self._entries(raw):
            if self.redactor and entry.source:
                entry.source = self.redactor.source(entry.source)
            elif entry.error:
                entry = self.rejected(entry, entry.error)
            if entry.source and self.group_by == SOURCE_ID:
                entry.fields[SOURCE_ID] = entry.source.source_id
            yield entry

    def entries_in(self, files: Iterable[InputFile]) -> Iterator[Entry]:
        for file in files:
            for raw in read_raw(Span(file), self.limits):
                yield from self.entries(raw)

    def rejected(self, entry: Entry, error: RecordError) -> Entry:
        """The entry as a reject that may be stored."""
        record, detail = entry.record, error.detail
        if self.redactor:
            try:
                record, detail = self.redactor.redacted((without_credential_fields(record), detail))
                is_changed = record != entry.record
            except RecursionError:
                record, is_changed = None, True
            if is_changed:  # a quote of broken JSON may hold half of a value
                detail = detail.partition(" of the record: ")[0]
        return replace(entry, record=record, source=None, error=RecordError(error.kind, detail))

    def _entries(self, raw: RawRecord) -> Iterator[Entry]:
        try:
            document, repairs = parse_record(raw, self.limits)
        except RecordError as error:
            text = raw.content if isinstance(raw.content, bytes) else b""
            yield Entry(record=text.strip().decode(errors="backslashreplace"), error=error)
            return
        records = None if self.messages_field else split_document(document)
        if not records:
            entry = self._entry(document, 0, repairs)
            records = (
                _records_inside(document, self._is_dialogue) if _may_hold_records(entry) else []
            )
            if not records:
                yield entry
        for part, record in enumerate(records, 1):
            yield self._entry(record, part, repairs)

    def _is_dialogue(self, record: Any) -> bool:
        try:
            self._read(record)
        except RecordError:
            return False
        return True

    def _entry(self, record: Any, part: int, repairs: tuple[str, ...]) -> Entry:
        entry = Entry(
            record=record.record if isinstance(record, Conversation) else record, part=part
        )
        self._find_fields(entry, record)
        if self._filters_out(entry):
            return entry
        try:
            source = self._read(record)
        except RecordError as error:
            entry.error = error
            return entry
        # Some dialects, our own among them, keep the source's fields a level down.
        entry.metadata = source.metadata
        self._find_fields(entry, source.metadata)
        if self.group_by == FIRST_REQUEST:
            entry.fields.setdefault(FIRST_REQUEST, first_request(source))
        if not self.keep.keys() <= entry.fields.keys() or self._filters_out(entry):
            return entry
        # Whoever keeps `reward=0` has asked for failed runs.
        if not self.include_failed and not failed_by({key: entry.fields[key] for key in self.keep}):
            entry.failed_by = failed_by(source.metadata)
        if not entry.failed_by:
            entry.logged = (source.original or source.trajectory).messages
            entry.source = replace(source, repairs=repairs + source.repairs) if repairs else source
        return entry

    def _find_fields(self, entry: Entry, holder: Any) -> None:
        for path in self.wanted_fields:
            if (value := look_up(holder, path)) is not MISSING:
                entry.fields.setdefault(path, value)

    def _filters_out(self, entry: Entry) -> bool:
        return any(
            path in entry.fields and not any(matches(entry.fields[path], text) for text in texts)
            for path, texts in self.keep.items()
        )

    def _read(self, record: Any) -> Source:
        if isinstance(record, list) and record and isinstance(record[0], dict):
            record = {"messages": record}
        read = partial(
            read_record,
            record,
            dialect=self.dialect,
            messages_field=self.messages_field,
            tools_field=self.tools_field,
            max_messages=self.limits.max_messages,
        )
        first = self.tool_lists[0] if self.tool_lists else ()
        source = read(tools=first)
        if len(self.tool_lists) > 1 and (best := self._tools_for(source)) is not first:
            source = read(tools=best)
        messages = source.trajectory.messages
        check_depth([call.arguments for m in messages for call in m.tool_calls], self.limits)
        return source

    def _tools_for(self, source: Source) -> tuple[Tool, ...]:
        """The list that covers most of its calls. With no call, nothing tells which is its own."""
        called = {step.call.name for step in source.trajectory.steps}
        best = max(self.tool_lists, key=lambda tools: sum(tool.name in called for tool in tools))
        return best if called else ()


def _may_hold_records(entry: Entry) -> bool:
    """Not a broken dialogue, whose parts might each pass for one."""
    if entry.error is None:
        return False
    turns = locate(entry.record).turns if isinstance(entry.record, dict) else entry.record
    return not (isinstance(turns, list) and any(dig(turn, "role") for turn in turns[:1]))


def _records_inside(document: Any, is_dialogue: Callable[[Any], bool]) -> list[Any]:
    """The records of a document that is no dialogue itself. Empty if there are none."""

    def holds_dialogues(records: Any) -> bool:
        return isinstance(records, list) and any(map(is_dialogue, records[:_ENOUGH_TO_TELL]))

    if not isinstance(document, dict):
        return document if holds_dialogues(document) else []
    if holds_dialogues(rows := _rows_of_columns(document)):
        return rows
    if lists := [value for value in document.values() if holds_dialogues(value)]:
        return lists[0] if len(lists) == 1 else []  # two may be a train and a test set
    keyed = [{"key": k, **v} if isinstance(v, dict) else v for k, v in document.items()]
    return keyed if all(isinstance(v, dict) for v in keyed) and holds_dialogues(keyed) else []


def _rows_of_columns(table: dict[str, Any]) -> list[dict[str, Any]]:
    """As pandas and `datasets` dump a table: by column, or as `columns` and `data`."""
    names, data = table.get("columns"), table.get("data")
    if isinstance(names, list) and isinstance(data, list):
        return [dict(zip(map(str, names), row, strict=False)) for row in data if type(row) is list]
    columns = {
        name: dict(enumerate(cells)) if isinstance(cells, list) else cells
        for name, cells in table.items()
    }
    first = next(iter(columns.values()), None)
    if not isinstance(first, dict) or not all(
        isinstance(cells, dict) and cells.keys() == first.keys() for cells in columns.values()
    ):
        return []
    return [{name: cells[key] for name, cells in columns.items()} for key in first]
