"""Gathers the spans of each trace, or the events of each session, into one record.

The spans of a trace may lie anywhere in their file, so they are sorted in a temporary database on
disk. No piece that comes out of it has an offset, which keeps the file with one worker.
"""

import re
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import chain, islice
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from perturb.pipeline.inputs.exports import split_export
from perturb.pipeline.inputs.files import KEPT_OF_OVERSIZED, MB, Fork, InputFile, Limits, Piece
from perturb.pipeline.inputs.parsing import parse_piece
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


class Part(Struct, frozen=True):
    """A span or an event, with the `key` of its trace or session. Any other record has none."""

    key: str | None
    record: Any
    piece: Piece


def gather_traces(
    file: InputFile,
    pieces: Iterator[Piece],
    others: Iterable[tuple[InputFile, Iterator[Piece]]],
    limits: Limits,
) -> Iterator[Piece]:
    """The pieces of a whole file: as they are, unless its first records are spans or events.

    `others` are the files in which its traces go on.
    """
    is_spread, log, pieces = examine(file, pieces, limits)
    if not is_spread:
        yield from pieces
        return
    own = parts_of(pieces, log, limits)
    if file.is_continuation:
        own = (part for part in own if part.key is None)
    more = chain.from_iterable(parts_of(examine(*one, limits)[2], None, limits) for one in others)
    parts = chain(own, (part for part in more if part.key is not None))
    yield from _gathered(_marked(parts, file.forks) if file.forks else parts, limits)


def examine(
    file: InputFile, pieces: Iterator[Piece], limits: Limits
) -> tuple[bool, LogFormat | None, Iterator[Piece]]:
    """Whether the first records are spans or events, the log that they are of, and all pieces."""
    head = list(islice(pieces, 1))
    pieces = (any(map(_is_large_export, head)) and split_export(file, limits)) or chain(
        head, pieces
    )
    head = []
    for piece in pieces:
        head.append(piece)
        record = peek(piece, limits)
        if (log := log_format(record)) or any(spans_in(record)):
            return True, log, chain(head, pieces)
        if len(head) >= _MOST_PEEKED or sum(one.size for one in head) > MB:
            break
    return False, None, chain(head, pieces)


def _is_large_export(piece: Piece) -> bool:
    opening = piece.content[:KEPT_OF_OVERSIZED] if isinstance(piece.content, bytes) else b""
    return piece.size > _LARGEST_PARSED and bool(_EXPORT_SIGN.search(opening))


def peek(piece: Piece, limits: Limits) -> Any:
    if not isinstance(piece.content, bytes) or _SIGN.search(piece.content):
        with suppress(RecordError):
            return parse_piece(piece, limits)[0]
    return None


def parts_of(pieces: Iterable[Piece], log: LogFormat | None, limits: Limits) -> Iterator[Part]:
    session, sessions, ancestor = None, 0, None
    for piece in pieces:
        try:
            record = parse_piece(piece, limits)[0]
        except RecordError:
            yield Part(None, _UNPARSED, piece)
            continue
        if log and isinstance(record, dict):
            opened = log.session_id(record) or session
            if opened != ancestor:  # a fork repeats its parent's opening right after its own
                sessions += session is not None and opened != session
                session = opened
            ancestor = log.parent_id(record)
            yield Part(str(sessions), record, piece)
        else:
            spans = [Part(trace_id, span, piece) for trace_id, span in spans_in(record)]
            yield from spans or [Part(None, record, piece)]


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


def _gathered(parts: Iterable[Part], limits: Limits) -> Iterator[Piece]:
    with sorting() as database:
        database.execute("CREATE TABLE parts (trace TEXT, text BLOB)")
        for part in parts:
            if part.record is _UNPARSED:
                yield replace(part.piece, offset=None)  # to be rejected, with its own line number
                continue
            key = f"{_ALONE}{part.piece.position}" if part.key is None else f"+{part.key}"
            text = jsontext.dumps(part.record).encode()
            database.execute("INSERT INTO parts VALUES (?, ?)", (key, text))
        database.execute("CREATE INDEX by_trace ON parts (trace)")
        traces = database.execute("SELECT trace FROM parts GROUP BY trace ORDER BY min(rowid)")
        for position, (key,) in enumerate(traces, 1):
            found = database.execute("SELECT text FROM parts WHERE trace = ? ORDER BY rowid", [key])
            yield _piece(position, (text for (text,) in found), key, limits)


def _piece(position: int, texts: Iterator[bytes], key: str, limits: Limits) -> Piece:
    kept, size = [], 1
    for text in texts:
        if size <= limits.max_record_bytes:
            kept.append(text)
        size += len(text) + 1
    content = kept[0] if key.startswith(_ALONE) else b"[%b]" % b",".join(kept)
    if size > limits.max_record_bytes:
        return Piece(position, None, size, content[:KEPT_OF_OVERSIZED][: size - 1])
    return Piece(position, None, len(content), content)
