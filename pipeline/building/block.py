"""The core of a build: a block of records in; rows, rejects and counters out.

The file build, `preview` and `PerturbRecords` all call `build_block`. It reads and writes no file,
and its result depends only on its arguments (and on the model's replies, when rewriting).
"""

from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from perturb.pipeline.building.counters import Counters
from perturb.pipeline.building.selection import Balance, Candidate, Cells, Selector
from perturb.pipeline.building.settings import BuildSettings
from perturb.pipeline.building.unseen_ids import calls_with_unseen_ids
from perturb.pipeline.inputs.fields import scalar_paths
from perturb.pipeline.inputs.files import InputFile, RawRecord
from perturb.pipeline.inputs.reader import Entry, Reader
from perturb.schemas.errors import RecordError
from perturb.schemas.model import Source, Split
from perturb.schemas.rows import Row, encode_row
from perturb.transforms import Draw, Perturber

_PROVENANCE = "perturb"
_MOST_FIELDS_SEEN = 100


class InputRecord(Struct):
    """A record as read, and where it was found. `split` is set if its file belongs to one."""

    file: str
    position: int
    entry: Entry
    split: Split | None = None
    is_duplicate: bool = False

    @property
    def place(self) -> dict[str, int]:
        return {"position": self.position} | ({"part": self.entry.part} if self.entry.part else {})

    @property
    def id(self) -> str:
        return f"{self.file}:{'.'.join(map(str, self.place.values()))}"


class BuiltRow(Struct, frozen=True):
    """`draw` has no trajectory if the row is clean. `is_kept`: an earlier build perturbed it."""

    id: str
    split: Split
    cells: Cells
    draw: Draw
    is_kept: bool


class BuiltBlock(Struct):
    """`rejects` are the lines of `rejected/`. `balance` is for the next block."""

    balance: Balance
    rows: list[BuiltRow] = field(default_factory=list)
    rejects: list[dict[str, Any]] = field(default_factory=list)
    counters: Counters = field(default_factory=Counters)


def records_in(
    raws: Iterable[tuple[InputFile, RawRecord]], reader: Reader
) -> Iterator[InputRecord]:
    for file, raw in raws:
        for entry in reader.entries(raw):
            yield InputRecord(file.name, raw.position, entry, file.split)


def build_block(
    records: Iterable[InputRecord],
    settings: BuildSettings,
    perturber: Perturber,
    share: float,
    balance: Balance,
) -> BuiltBlock:
    """Perturb `share` of the rows, and make up for what earlier blocks left in `balance`."""
    block = BuiltBlock(balance)
    candidates = [one for record in records if (one := _admit(record, settings, block))]
    selector = Selector(settings, perturber, balance, block.counters)
    block.balance = selector.perturb(candidates, share)
    for candidate in candidates:
        block.rows += _rows(candidate, settings.options.copies, block.counters)
    return block


def _admit(record: InputRecord, settings: BuildSettings, block: BuiltBlock) -> Candidate | None:
    """Every record passes here once, before anything is drawn for it or stored."""
    entry, counters = record.entry, block.counters
    counters.add("read")
    _count_fields(entry, settings.reader, counters)
    if entry.error:
        _reject(record, block)
    elif entry.source is None or record.is_duplicate:
        counters.add("filtered")
        counters.add("duplicates", count=record.is_duplicate)
        if entry.failed_by:
            counters.add("failed")
            counters.add("failed_run", entry.failed_by)
    else:
        try:
            return _candidate(record, entry.source, settings, counters)
        except RecordError as error:
            _reject(replace(record, entry=settings.reader.rejected(entry, error)), block)
    return None


def _candidate(
    record: InputRecord, source: Source, settings: BuildSettings, counters: Counters
) -> Candidate:
    split, split_by = settings.splitter.place(record.entry, record.split)
    provenance = {"file": record.file, **record.place, "dialect": source.dialect, "split": split}
    row = Row(
        id=record.id,
        source_id=source.source_id,
        trajectory=source.trajectory,
        original=source.original,
        # A row of our own that is read again still says where it first came from.
        metadata=source.metadata if source.split else source.metadata | {_PROVENANCE: provenance},
    )
    candidate = Candidate(source, split, row, encode_row(row))
    counters.add("dialect", source.dialect)
    for repair in source.repairs:
        counters.add("repair", repair)
    counters.add("split_by", split_by)
    clean = source.original or source.trajectory
    unlearned = sum(m.weight == 0 and m.role == "assistant" for m in clean.messages)
    counters.add("unlearned_turns", count=unlearned)
    counters.add("calls", count=len(clean.steps))
    if unseen := calls_with_unseen_ids(clean):
        counters.add("unseen_id_calls", count=unseen)
        counters.first_unseen_id = counters.first_unseen_id or record.id
    return candidate


def _reject(record: InputRecord, block: BuiltBlock) -> None:
    error = record.entry.error
    assert error
    reason = str(error).encode(errors="backslashreplace").decode()
    line = {"source": record.file, **record.place, "kind": error.kind, "reason": reason}
    block.rejects.append(line | {"record": record.entry.record})
    block.counters.add("rejected")
    block.counters.add("rejected", error.kind)
    detail = reason.removeprefix(f"{error.kind}: ")[:200]
    block.counters.examples.setdefault(error.kind, f"{record.id}: {detail}")


def _count_fields(entry: Entry, reader: Reader, counters: Counters) -> None:
    for path in entry.fields:
        counters.add("has_field", path)
    lacks_one = len(entry.fields) < len(set(reader.wanted_fields))
    if lacks_one and len(counters.fields_seen) < _MOST_FIELDS_SEEN:
        counters.fields_seen.update(scalar_paths(entry.metadata))


def _rows(candidate: Candidate, copies: int, counters: Counters) -> Iterator[BuiltRow]:
    source, original = candidate.source, candidate.source.original or candidate.source.trajectory
    is_kept = bool(source.trajectory.perturbations)
    as_read = Draw(trajectory=source.trajectory if is_kept else None, original=original)
    counters.add("written", count=copies)
    counters.add("repeated", count=max(0, copies - len(candidate.perturbed) - 1))
    for copy in range(copies):
        row_id, draw = f"{candidate.row.id}:{copy}", candidate.draws.get(copy, as_read)
        cells = candidate.perturbed.get(copy, candidate.cells) | {"id": row_id}
        yield BuiltRow(row_id, candidate.split, cells, draw, is_kept)
        trajectory = draw.trajectory or source.trajectory
        counters.add("with_call", count=original.has_call)
        counters.add("outcome", trajectory.outcome)
        if labels := trajectory.perturbations:
            counters.add("perturbed")
            for name in {label.name for label in labels}:
                counters.add("rows", name)
            for family in {label.family for label in labels}:
                counters.add("family", family)
        else:
            otherwise = "not_chosen" if original.has_call else "no_call"
            counters.add("clean", candidate.stayed_clean.get(copy, otherwise))
