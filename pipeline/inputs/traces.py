"""Gathers the spans of each trace, or the events of each session, into one record.

The spans of a trace may lie anywhere in their file, so they are sorted in a temporary database on
disk. No raw that comes out of it has an offset, which keeps the file with one worker.
"""

import re
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import chain, islice
from typing import Any

import ijson
from msgspec import Struct
from msgspec.structs import replace

from perturb.pipeline.inputs.files import KEPT_OF_OVERSIZED, MB, Fork, InputFile, Limits, RawRecord
from perturb.pipeline.inputs.parsing import parse_record
from perturb.pipeline.inputs.streams import open_text
from perturb.schemas import jsontext
from perturb.schemas.dialects.traces import HOLDERS, log_format, spans_in
from perturb.schemas.dialects.traces.base import FORKED, LogFormat
from perturb.schemas.errors import PerturbError, RecordError

# A session log may open with many lines of bookkeeping.
_MOST_PEEKED = 64
_LARGEST_PARSED = 8 * MB  # spans take ten times their size in memory
_SIGN = re.compile(
    rb'race_?[iI][dD]"|"(?:run_type|GENERATION|bookmarked|payload|record_type|message)"'
)
_EXPORT_SIGN = re.compile(f'"(?:{"|".join(HOLDERS)}|eval|samples)"'.encode())
_ALONE = "#"  # begins the key of an ordinary record among the spans
_UNPARSED = object()
_OWN_KEYS = ("traceId", "traceID", "trace_id", "epoch")
_ON_THE_WAY = {*HOLDERS, "samples", "item"}
_MOST_EVENTS = 100_000


class Part(Struct, frozen=True):
    """A span or an event, with the `key` of its trace or session. Any other record has none."""

    key: str | None
    record: Any
    raw: RawRecord


def gather_traces(
    file: InputFile,
    raws: Iterator[RawRecord],
    others: Iterable[tuple[InputFile, Iterator[RawRecord]]],
    limits: Limits,
) -> Iterator[RawRecord]:
    """The records of a whole file: as they are, unless its first records are spans or events.

    `others` are the files in which its traces go on.
    """
    is_spread, log, raws = examine(file, raws, limits)
    if not is_spread:
        yield from raws
        return
    own = parts_of(raws, log, limits)
    if file.is_continuation:
        own = (part for part in own if part.key is None)
    more = chain.from_iterable(parts_of(examine(*one, limits)[2], None, limits) for one in others)
    parts = chain(own, (part for part in more if part.key is not None))
    yield from _gathered(_marked(parts, file.forks) if file.forks else parts, limits)


def examine(
    file: InputFile, raws: Iterator[RawRecord], limits: Limits
) -> tuple[bool, LogFormat | None, Iterator[RawRecord]]:
    """Whether the first records are spans or events, their log, and all the records."""
    head = list(islice(raws, 1))
    raws = (any(map(_is_large_export, head)) and _split_export(file, limits)) or chain(head, raws)
    head = []
    for raw in raws:
        head.append(raw)
        record = peek(raw, limits)
        if (log := log_format(record)) or any(spans_in(record)):
            return True, log, chain(head, raws)
        if len(head) >= _MOST_PEEKED or sum(one.size for one in head) > MB:
            break
    return False, None, chain(head, raws)


def _is_large_export(raw: RawRecord) -> bool:
    opening = raw.content[:KEPT_OF_OVERSIZED] if isinstance(raw.content, bytes) else b""
    return raw.size > _LARGEST_PARSED and bool(_EXPORT_SIGN.search(opening))


def peek(raw: RawRecord, limits: Limits) -> Any:
    if not isinstance(raw.content, bytes) or _SIGN.search(raw.content):
        with suppress(RecordError):
            return parse_record(raw, limits)[0]
    return None


def parts_of(raws: Iterable[RawRecord], log: LogFormat | None, limits: Limits) -> Iterator[Part]:
    session, sessions, ancestor = None, 0, None
    for raw in raws:
        try:
            record = parse_record(raw, limits)[0]
        except RecordError:
            yield Part(None, _UNPARSED, raw)
            continue
        if log and isinstance(record, dict):
            opened = log.session_id(record) or session
            if opened != ancestor:  # a fork repeats its parent's opening right after its own
                sessions += session is not None and opened != session
                session = opened
            ancestor = log.parent_id(record)
            yield Part(str(sessions), record, raw)
        else:
            spans = [Part(trace_id, span, raw) for trace_id, span in spans_in(record)]
            yield from spans or [Part(None, record, raw)]


def _marked(parts: Iterable[Part], forks: Sequence[Fork]) -> Iterator[Part]:
    """Each copied event names its root, and so does the first of a session that copied none."""
    by_key, places = {str(fork.session): fork for fork in forks}, Counter[str | None]()
    for part in parts:
        places[part.key] += 1
        if (fork := by_key.get(part.key or "")) and places[part.key] <= max(fork.copied, 1):
            part.record[FORKED] = {"sessionId": fork.root}
        yield part


@contextmanager
def sorting() -> Iterator[sqlite3.Connection]:
    try:
        # A file may be opened in one thread and read on in another.
        with closing(sqlite3.connect("", check_same_thread=False)) as database:
            yield database
    except sqlite3.OperationalError as error:
        raise PerturbError(f"cannot sort the spans in the temporary folder: {error}") from None


def _gathered(parts: Iterable[Part], limits: Limits) -> Iterator[RawRecord]:
    with sorting() as database:
        database.execute("CREATE TABLE parts (trace TEXT, text BLOB)")
        for part in parts:
            if part.record is _UNPARSED:
                yield replace(part.raw, offset=None)  # to be rejected, with its own line number
                continue
            key = f"{_ALONE}{part.raw.position}" if part.key is None else f"+{part.key}"
            text = jsontext.dumps(part.record).encode()
            database.execute("INSERT INTO parts VALUES (?, ?)", (key, text))
        database.execute("CREATE INDEX by_trace ON parts (trace)")
        traces = database.execute("SELECT trace FROM parts GROUP BY trace ORDER BY min(rowid)")
        for position, (key,) in enumerate(traces, 1):
            found = database.execute("SELECT text FROM parts WHERE trace = ? ORDER BY rowid", [key])
            yield _raw_record(position, (text for (text,) in found), key, limits)


def _raw_record(position: int, texts: Iterator[bytes], key: str, limits: Limits) -> RawRecord:
    kept, size = [], 1
    for text in texts:
        if size <= limits.max_record_bytes:
            kept.append(text)
        size += len(text) + 1
    content = kept[0] if key.startswith(_ALONE) else b"[%b]" % b",".join(kept)
    if size > limits.max_record_bytes:
        return RawRecord(position, None, size, content[:KEPT_OF_OVERSIZED][: size - 1])
    return RawRecord(position, None, len(content), content)


def _split_export(file: InputFile, limits: Limits) -> Iterator[RawRecord] | None:
    """Streams the spans, or Inspect's samples, out of a document too large to parse, if any."""
    with open_text(file) as stream, suppress(ijson.JSONError):
        for path, event, key in islice(ijson.parse(stream, multiple_values=True), _MOST_EVENTS):
            is_listed = path.endswith(".item") and _ON_THE_WAY.issuperset(path.split("."))
            if is_listed and event == "map_key" and key in _OWN_KEYS:
                # Langfuse's download lists its observations in the trace too, without content.
                return _items(file, path.replace("trace.observations.", "observations."), limits)
    return None


def _items(file: InputFile, path: str, limits: Limits) -> Iterator[RawRecord]:
    with open_text(file) as stream:
        items = ijson.items(stream, path, multiple_values=True, use_float=True)
        try:
            for position, item in enumerate(items, 1):
                text = jsontext.dumps(item).encode()
                kept = len(text) if len(text) <= limits.max_record_bytes else KEPT_OF_OVERSIZED
                yield RawRecord(position, None, len(text), text[:kept])
        except ijson.JSONError as error:
            cause = str(error).partition("\n")[0]
            raise PerturbError(
                f"cannot read {file.name}: the export is damaged ({cause})"
            ) from None
