"""Tells how a file holds its records, from its content, and cuts it into them."""

import codecs
import json
import re
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, count, islice, pairwise

from msgspec.structs import replace

from perturb.pipeline.inputs.files import (
    BLANK,
    KEPT_OF_OVERSIZED,
    MB,
    InputFile,
    Limits,
    RawRecord,
    Span,
)
from perturb.pipeline.inputs.json_arrays import opening_of, split_values
from perturb.pipeline.inputs.parsing import decoded, is_json
from perturb.pipeline.inputs.sheets import layout_of, split_sheet
from perturb.pipeline.inputs.streams import open_text, reading
from perturb.pipeline.inputs.tables import ARROW_FILE_MAGIC, split_table
from perturb.pipeline.inputs.traces import gather_traces
from perturb.pipeline.storage import THREADS, is_in_bucket, map_files, open_file
from perturb.schemas.dialects.layouts import is_transcript
from perturb.schemas.errors import PerturbError

_COMPRESSIONS = {
    b"\x1f\x8b": "gzip",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\x50\x2a\x4d\x18": "zstd",  # the skippable frame with which pzstd begins
    b"BZh": "bz2",
    b"\xfd7zXZ\x00": "xz",
}
_HEAD = 1 << 18
_ARROW_STREAM_MAGIC = b"\xff\xff\xff\xff"
_LFS_POINTER = b"version https://git-lfs"
_PREAMBLE = re.compile(rb"(?:\s*(?:```|//|#)[^\n]*\n)+")  # comments, or a Markdown fence
_JSON_NAME = re.compile(r"\.(?:nd)?json\w*(?:\.\w+)?$", re.IGNORECASE)
_ARRAY = re.compile(rb'\s*\[(?=\s*(?:[{\["\]]|null|\Z))')


def read_raw(span: Span, limits: Limits) -> Generator[RawRecord, None, None]:
    raws = split_file(span, limits)
    if span.start is None:
        others = ((file, split_file(Span(file), limits)) for file in span.file.continued_in)
        yield from gather_traces(span.file, raws, others, limits)
    else:
        yield from raws


def split_file(span: Span, limits: Limits) -> Generator[RawRecord, None, None]:
    """The records as they are stored, before any are gathered."""
    yield from _SPLITTERS[span.file.container](span, limits)


def read_files(
    files: Sequence[InputFile], limits: Limits
) -> Iterator[tuple[InputFile, Iterator[RawRecord]]]:
    """Each whole file in turn. fsspec reads ahead inside a file, and this opens several at once."""

    def begin(file: InputFile) -> tuple[InputFile, Iterator[RawRecord]]:
        raws = read_raw(Span(file), limits)
        return file, chain(list(islice(raws, is_in_bucket(file.url))), raws)

    for first in range(0, len(files), THREADS):
        batch = files[first : first + THREADS]
        yield from map_files(begin, batch, urls=(file.url for file in batch))


def sniff(file: InputFile, limits: Limits) -> tuple[InputFile, bool]:
    """The file with its container, compression and encoding, and whether it looks like data."""
    with reading(file), open_file(file.url) as stored:
        magic = stored.read(len(_LFS_POINTER))
    if magic.startswith(b"PAR1"):
        return replace(file, container="parquet"), True
    if magic.startswith((_ARROW_STREAM_MAGIC, ARROW_FILE_MAGIC)):
        return replace(file, container="arrow"), True
    if magic == _LFS_POINTER:
        raise PerturbError(f"{file.name} is a Git LFS pointer, not the data; run `git lfs pull`")
    compression = next((n for mark, n in _COMPRESSIONS.items() if magic.startswith(mark)), None)
    file = replace(file, compression=compression)
    encoding = json.detect_encoding(_head(file, 4) if compression else magic)
    file = replace(file, encoding=encoding.removesuffix("-sig"))  # `start` skips a UTF-8 BOM
    head = _head(file, _HEAD)
    if head.startswith((b"PAR1", _ARROW_STREAM_MAGIC, ARROW_FILE_MAGIC)):
        raise PerturbError(f"{file.name} is a table under {file.compression}; decompress it first")
    text = head.removeprefix(codecs.BOM_UTF8)
    file = replace(file, start=len(head) - len(text))
    preamble = _PREAMBLE.match(text)
    body = text[preamble.end() :] if preamble else text
    array = _ARRAY.match(body)
    looks_like_json = bool(array) or body.lstrip(BLANK).startswith(b"{")
    if not looks_like_json and is_transcript(text.decode(errors="replace")):
        return replace(file, container="text"), True
    is_sheet = not looks_like_json and not _JSON_NAME.search(file.name)
    if is_sheet and layout_of(text.decode(errors="replace")):
        return replace(file, container="sheet"), True
    if not looks_like_json:
        return file, False
    if len(head) == _HEAD and not array and not re.search(rb"[\r\n]", body.strip(BLANK)):
        is_lines = _is_long_line(file, body, limits)
    else:
        is_lines = _is_lines(body, bool(array))
    if is_lines:
        return file, True
    records = body[array.end() :] if array else body
    start, opening = len(head) - len(records), opening_of(records)
    return replace(file, container="values", start=start, opening=opening), True


def _head(file: InputFile, size: int) -> bytes:
    with open_text(file) as stream:
        return stream.read(size)


def _is_lines(text: bytes, begins_array: bool) -> bool:
    lines = [line.rstrip(BLANK) for line in text.split(b"\n") if line.strip(BLANK)]
    if b"\r" in lines[0]:
        return False
    if begins_array:
        return len(lines) > 1 and lines[1] != b"```" and is_json(lines[0])
    if is_json(lines[0]):
        return True
    # The first line may be a broken record among whole ones. A line inside a record that spans
    # several follows a comma, a colon or an opening bracket.
    return any(
        line.startswith(b"{") and not before.endswith((b",", b":", b"[")) and is_json(line)
        for before, line in pairwise(lines)
    )


def _is_long_line(file: InputFile, head: bytes, limits: Limits) -> bool:
    """Whether a first line that is longer than `head` is a line of JSONL.

    Not if it holds several values, or is broken and alone, as it may then hold all the records.
    """
    with suppress(ValueError, RecursionError):
        json.JSONDecoder().raw_decode(head.decode(errors="replace").lstrip())
        return False
    with open_text(file, file.start) as stream:
        lines = iter(partial(stream.readline, limits.max_record_bytes + 2), b"")
        filled = (line for line in lines if line.lstrip(BLANK))
        line = next((line for line in filled if not _PREAMBLE.fullmatch(line)), b"")
        return len(line) > limits.max_record_bytes or any(filled) or is_json(line)


def _split_lines(span: Span, limits: Limits) -> Iterator[RawRecord]:
    """JSONL. A record's position is its line number."""
    offset, limit = span.first_byte, limits.max_record_bytes
    with open_text(span.file, offset) as stream:
        for position in count(span.position):
            line = stream.readline(limit + 2)  # the limit does not count a CRLF
            if not line or (span.stop is not None and offset >= span.stop):
                return
            size = len(line)
            if size > limit and len(line.rstrip(b"\r\n")) > limit:
                head = line[: min(KEPT_OF_OVERSIZED, limit)]
                while not line.endswith(b"\n") and (line := stream.readline(MB)):
                    size += len(line)
                yield RawRecord(position, offset, size, head)
            elif line.lstrip(BLANK):
                yield RawRecord(position, offset, size, line)
            offset += size


def _read_transcript(span: Span, limits: Limits) -> Iterator[RawRecord]:
    """A text file that is one rendered conversation."""
    with open_text(span.file, span.first_byte) as stream:
        text = stream.read(limits.max_record_bytes + 1)
    yield RawRecord(1, None, len(text), lambda: {"text": decoded(text)})


# A container is one function from a span to its raw records, listed here and recognised in `sniff`.
_SPLITTERS = {
    "lines": _split_lines,
    "values": split_values,
    "text": _read_transcript,
    "sheet": split_sheet,
    "parquet": split_table,
    "arrow": split_table,
}
