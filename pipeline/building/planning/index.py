"""One pass over the inputs, without parsing, that cuts them into units and samples records."""

import heapq
from collections.abc import Callable, Sequence
from random import Random

from msgspec import Struct, field
from msgspec.structs import replace

from perturb.pipeline.inputs.containers import read_files
from perturb.pipeline.inputs.files import MB, InputFile, Limits, RawRecord, Span
from perturb.pipeline.inputs.reader import Entry, Reader
from perturb.schemas.errors import RecordError

# A block is what a worker holds in memory at once. A unit is what a runner hands to a worker.
BLOCK_BYTES = 8 * MB
_BLOCK_ROWS = 8192
_SMALLEST_UNIT_BYTES = 16 * MB
_LARGEST_UNIT_BYTES = 256 * MB
_UNITS_BEFORE_THEY_GROW = 64

_MOST_SAMPLED = 2000
_SAMPLE_BYTES = 64 * MB


class Unit(Struct):
    """`blocks` holds the number of records in each block, and `size` the bytes of all."""

    number: int
    spans: list[Span] = field(default_factory=list)
    blocks: list[int] = field(default_factory=list)
    size: int = 0


class SampledRecord(Struct):
    """`block` counts over all units. `kept` holds what `accepted` gave, for its next call."""

    block: int
    file: InputFile
    raw: RawRecord
    kept: list[Entry] | None = None

    def accepted(self, reader: Reader) -> list[Entry]:
        """Not redacted, so they are only for counting and grouping."""
        if self.kept is not None:
            return self.kept
        entries = replace(reader, redactor=None).entries(self.raw)
        return [replace(entry, record=None) for entry in entries if entry.source]


def index_inputs(
    files: Sequence[InputFile], limits: Limits, copies: int, report: Callable[[int], None]
) -> tuple[list[Unit], list[SampledRecord]]:
    """The units, and a uniform sample of the records in random order.

    `report` is called with the number of records seen so far.
    """
    share = sum(file.text_size or file.size for file in files) // _UNITS_BEFORE_THEY_GROW
    unit_bytes = min(max(share, _SMALLEST_UNIT_BYTES), _LARGEST_UNIT_BYTES)
    block_bytes = min(BLOCK_BYTES, unit_bytes)
    block_records = max(_BLOCK_ROWS // copies, 1)
    units, sample = [Unit(0)], _Sample()
    unit, block, filled, records = units[0], -1, 0, 0
    for file, raws in read_files(files, limits):
        is_first = True
        for raw in raws:
            can_cut = is_first or (file.splittable and raw.offset is not None)
            if can_cut and unit.size >= unit_bytes:
                if not is_first:
                    unit.spans[-1] = replace(unit.spans[-1], stop=raw.offset)
                units.append(unit := Unit(len(units)))
            if is_first:
                unit.spans.append(Span(file))
            elif not unit.spans:
                unit.spans.append(Span(file, raw.offset, None, raw.position))
            if not unit.blocks or filled >= block_bytes or unit.blocks[-1] >= block_records:
                unit.blocks.append(0)
                block, filled = block + 1, 0
                report(records)
            unit.blocks[-1] += 1
            unit.size += raw.size
            filled += raw.size
            records += 1
            is_first = False
            sample.offer(block, file, raw)
    return [unit for unit in units if unit.blocks], sample.records()


class _Sample:
    """Gives each record a random key, and keeps those with the lowest."""

    def __init__(self) -> None:
        self._random = Random(0).random
        self._heap: list[tuple[float, SampledRecord]] = []
        self._threshold = 1.0
        self._size = 0

    def offer(self, block: int, file: InputFile, raw: RawRecord) -> None:
        if (key := self._random()) >= self._threshold:
            return
        if not isinstance(raw.content, bytes):  # let go of the rest of the row's batch
            try:
                row = raw.content()
            except RecordError:
                return
            raw = replace(raw, content=lambda: row)
        heapq.heappush(self._heap, (-key, SampledRecord(block, file, raw)))
        self._size += _held(raw)
        while len(self._heap) > _MOST_SAMPLED or self._size > _SAMPLE_BYTES:
            negated, dropped = heapq.heappop(self._heap)
            self._threshold = -negated
            self._size -= _held(dropped.raw)

    def records(self) -> list[SampledRecord]:
        return [record for _, record in sorted(self._heap, reverse=True)]


def _held(raw: RawRecord) -> int:
    size = len(raw.content) if isinstance(raw.content, bytes) else raw.size
    return min(size, _SAMPLE_BYTES // 16)  # one huge record must not push out all the others
