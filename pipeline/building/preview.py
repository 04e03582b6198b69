"""The draws that a build would make for the first records, found without running one."""

import math
from collections import Counter
from collections.abc import Generator, Sequence
from contextlib import closing

from msgspec import Struct, field

from perturb.pipeline.build_options import BuildKeyword, as_paths
from perturb.pipeline.building.block import (
    BuiltBlock,
    BuiltRow,
    InputRecord,
    build_block,
    records_in,
)
from perturb.pipeline.building.counters import Counters
from perturb.pipeline.building.planning.groups import with_splitter
from perturb.pipeline.building.planning.index import index_inputs
from perturb.pipeline.building.planning.material import head_sample, learn_material, make_perturber
from perturb.pipeline.building.selection import Balance
from perturb.pipeline.building.settings import BuildSettings, resolve_settings
from perturb.pipeline.inputs.containers import read_raw
from perturb.pipeline.inputs.files import MB, InputFile, Span
from perturb.pipeline.inputs.reader import Reader
from perturb.pipeline.storage import Location
from perturb.schemas.errors import UsageError
from perturb.transforms import Draw

_MOST_RECORDS = 2000
_MOST_BYTES = 32 * MB
_MOST_BYTES_INDEXED = 8 * MB  # up to which the splits are exactly the build's
_NO_CAP = Balance(refusals=math.inf)


class Preview(Struct, kw_only=True):
    """`not_shown` counts records by why they gave no row; `obstacles` by (transform, reason)."""

    settings: BuildSettings
    rows: list[BuiltRow] = field(default_factory=list)
    counters: Counters = field(default_factory=Counters)
    not_shown: Counter[str] = field(default_factory=Counter)
    obstacles: Counter[tuple[str, str]] = field(default_factory=Counter)
    reached_limit: bool = False


def preview_rows(
    inputs: Location | Sequence[Location], *, rows: int = 3, skip: int = 0, **options: BuildKeyword
) -> Preview:
    """The first `rows` draws that apply, after the first `skip` records."""
    if rows < 1 or skip < 0:
        raise UsageError("--rows must be 1 or more, and --skip 0 or more")
    settings = resolve_settings(options)
    files, reader = settings.discover(as_paths(inputs)).files, settings.reader
    is_small = sum(file.size for file in files) <= _MOST_BYTES_INDEXED
    units, sample = index_inputs(files if is_small else (), reader.limits, 1, lambda _: None)
    is_whole = is_small and len(sample) == sum(sum(unit.blocks) for unit in units)
    settings = with_splitter(settings, sample, () if is_whole else files)
    perturber = make_perturber(settings, learn_material(head_sample(files, settings), reader))
    preview = Preview(settings=settings)
    with closing(_records(files, reader, skip, preview)) as records:
        for record in records:
            _add(build_block([record], settings, perturber, 1, _NO_CAP), preview)
            if len(preview.rows) >= rows:
                break
    del preview.rows[rows:]
    return preview


def obstacles(draw: Draw) -> list[tuple[str, str]]:
    """Each transform that was tried in vain, with the reason."""
    failures = [(names, f"its draw broke the rule {rule}") for names, rule in draw.failures]
    return list(dict.fromkeys([*draw.skips, *failures]))


def _records(
    files: Sequence[InputFile], reader: Reader, skip: int, preview: Preview
) -> Generator[InputRecord, None, None]:
    bytes_left = _MOST_BYTES
    for file in files:
        with closing(read_raw(Span(file), reader.limits)) as raws:
            for raw in raws:
                for record in records_in([(file, raw)], reader):
                    if (skip := skip - 1) >= 0:
                        continue
                    if preview.counters.total("read") >= _MOST_RECORDS or bytes_left <= 0:
                        preview.reached_limit = True
                        return
                    yield record
                bytes_left -= raw.size * (skip < 0)


def _add(block: BuiltBlock, preview: Preview) -> None:
    """`block` is that of one record."""
    preview.counters.extend(counters := block.counters)
    for row in block.rows:
        if row.draw.trajectory:
            preview.rows.append(row)
        else:
            preview.obstacles.update(obstacles(row.draw))
    if counters.breakdown("failed_run"):
        preview.not_shown["marked as failed, which --include-failed shows"] += 1
    elif not block.rows:
        preview.not_shown["rejected" if block.rejects else "filtered out"] += 1
    elif not counters.total("perturbed"):
        has_call = counters.total("with_call")
        preview.not_shown["that no transform fitted" if has_call else "with no tool call"] += 1
