"""Turns one unit of work into finished shards and rejects."""

import gc
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from itertools import islice

from msgspec.structs import replace

from perturb.pipeline.building.block import InputRecord, build_block, records_in
from perturb.pipeline.building.counters import Counters
from perturb.pipeline.building.folder.handle import BuildHandle
from perturb.pipeline.building.folder.resume import store_report, stored_report
from perturb.pipeline.building.plan import Plan, Quota
from perturb.pipeline.building.planning.index import Unit
from perturb.pipeline.building.selection import Balance
from perturb.pipeline.building.shards import RejectWriter, ShardWriter
from perturb.pipeline.dataset.workspace import report_progress
from perturb.pipeline.inputs.containers import read_raw
from perturb.pipeline.inputs.files import InputFile, Limits, RawRecord
from perturb.pipeline.inputs.reader import Reader
from perturb.pipeline.storage import explaining, modified_of, resolve
from perturb.schemas.errors import PerturbError

OBJECTS_BETWEEN_COLLECTIONS = 200_000


@explaining("write the output")
def build_unit(quota: Quota, handle: BuildHandle) -> tuple[int, Counters]:
    """A finished unit is not built again, and a retry of any other writes the same files."""
    plan, folder = handle.plan(), handle.folder
    unit = plan.units[quota.unit]
    counters = stored_report(folder, plan, unit.number)
    if counters is None:
        with seldom_collecting():
            counters = _build(plan, quota, handle)
        store_report(folder, plan, unit.number, counters)
    elif handle.is_watched:
        report_progress(folder, unit.number, sum(unit.blocks))
    return unit.number, counters


@contextmanager
def seldom_collecting() -> Iterator[None]:
    """A block is a million objects with no cycles, which the collector would keep walking."""
    usual = gc.get_threshold()
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


def _build(plan: Plan, quota: Quota, handle: BuildHandle) -> Counters:
    unit, settings, folder = plan.units[quota.unit], plan.settings, handle.folder
    perturber, balance, counters = handle.perturber(plan), Balance(quota.owed), Counters()
    stem, done = f"{plan.name}-{unit.number:05d}", 0
    with (
        ShardWriter(folder, "train", stem, counters) as train,
        ShardWriter(folder, "test", stem, counters) as test,
        RejectWriter(folder, stem, counters) as rejects,
        closing(read_blocks(unit, settings.reader, quota.duplicates)) as blocks,
    ):
        for records, share, size in zip(blocks, quota.shares, unit.blocks, strict=True):
            block = build_block(records, settings, perturber, share, balance)
            handle.confirm()
            for row in block.rows:
                (test if row.split == "test" else train).write(row.cells)
            for reject in block.rejects:
                rejects.write(reject)
            counters.extend(block.counters)
            balance = block.balance
            del block  # or two blocks would be in memory at once
            before, done = done, done + size
            if handle.is_watched:
                report_progress(folder, unit.number, done, before)
        train.finish()
        test.finish()
    return counters


def read_blocks(
    unit: Unit, reader: Reader, duplicates: bytes = b""
) -> Generator[Iterator[InputRecord], None, None]:
    """Each block must be read to its end before the next is asked for."""
    marks = map(bool, duplicates)
    with closing(_raw_records(unit, reader.limits)) as raws:
        for size in unit.blocks:
            records = records_in(islice(raws, size), reader)
            yield (replace(record, is_duplicate=next(marks, False)) for record in records)
        next(raws, None)  # runs the checks at its end


def _raw_records(unit: Unit, limits: Limits) -> Generator[tuple[InputFile, RawRecord], None, None]:
    left = sum(unit.blocks)
    for span in unit.spans:
        try:
            for raw in read_raw(span, limits):
                if (left := left - 1) < 0:
                    break
                yield span.file, raw
        except PerturbError:
            _require_unchanged(span.file)  # which is the better explanation
            raise
        _require_unchanged(span.file)
    if left:
        first, last = unit.spans[0].file.name, unit.spans[-1].file.name
        which = first if first == last else f"an input from {first} to {last}"
        raise PerturbError(f"{which} changed during the build")


def _require_unchanged(file: InputFile) -> None:
    filesystem, path = resolve(file.url)
    with explaining(f"read {file.name}"):
        try:
            info = filesystem.info(path)
        except FileNotFoundError:
            raise PerturbError(
                f"{file.name} vanished during the build, or not every worker can see it"
            ) from None
    if info["size"] != file.size or (file.modified and modified_of(info) != file.modified):
        raise PerturbError(f"{file.name} changed during the build")
