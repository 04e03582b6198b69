"""What transforms borrow from the corpus, learnt from a sample of it before any row is drawn."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import chain, islice, zip_longest
from typing import get_args

from msgspec import Struct
from msgspec.structs import replace

from perturb.pipeline.building.plugins import Plugins
from perturb.pipeline.building.settings import BuildSettings
from perturb.pipeline.inputs.containers import read_raw
from perturb.pipeline.inputs.files import MB, InputFile, Span
from perturb.pipeline.inputs.reader import Entry, Reader
from perturb.schemas.call_ids import recycled_ids
from perturb.schemas.model import Source, Split, Tool
from perturb.transforms import Perturber, Recipe
from perturb.transforms.faults.envelopes import ErrorEnvelope, learn_envelopes
from perturb.transforms.lookups import Lookup, lookups_in

_MOST_TOOLS = 200
_MOST_FILES = 64
_MOST_RECORDS = 512
_MOST_BYTES = 8 * MB


class Material(Struct, frozen=True):
    """`distractors` are tools of the corpus, and `recycled_ids` the call ids that it reuses."""

    distractors: tuple[Tool, ...] = ()
    recycled_ids: tuple[str, ...] = ()
    lookups: dict[Split, tuple[Lookup, ...]] = {}
    error_envelopes: dict[str, ErrorEnvelope] = {}


def learn_material(samples: Sequence[Sequence[Source]], reader: Reader) -> Material:
    """`samples` holds some sources of each file. Only those with a `split` lend their results."""
    sources = list(chain(*samples))
    lookups = {
        split: lookups_in(s.original or s.trajectory for s in sources if s.split == split)
        for split in get_args(Split)
    }
    envelopes = learn_envelopes(source.original or source.trajectory for source in sources)
    return Material(_distractors(samples, reader), recycled_ids(sources), lookups, envelopes)


def make_perturber(
    settings: BuildSettings, material: Material, plugins: Plugins | None = None
) -> Perturber:
    """With `plugins`, the recipe also loads on a worker that lacks their entry points."""
    recipe = settings.recipe
    if plugins:
        recipe = recipe | {"steps": plugins.spelt_out(recipe["steps"])}
    return Perturber(
        Recipe.from_dict(recipe),
        seed=settings.options.seed,
        pool=material.distractors,
        recycled_ids=material.recycled_ids,
        lookups=material.lookups,
        error_envelopes=material.error_envelopes,
    )


def head_sample(files: Sequence[InputFile], settings: BuildSettings) -> list[list[Source]]:
    """The first sources of each of some files spread over the inputs, each with its split."""
    place = settings.splitter.place
    return [
        [replace(e.source, split=place(e, file.split)[0]) for e in entries if e.source]
        for file, entries in head_entries(files, settings.reader)
    ]


def head_entries(
    files: Sequence[InputFile], reader: Reader
) -> Iterator[tuple[InputFile, Iterator[Entry]]]:
    count = min(len(files), _MOST_FILES)
    for file in (files[n * len(files) // count] for n in range(count)):
        yield file, _head(file, reader, _MOST_RECORDS // count, _MOST_BYTES // count)


def _distractors(heads: Sequence[Sequence[Source]], reader: Reader) -> tuple[Tool, ...]:
    """Distinct tools with a description, taken from each file in turn."""
    pool: dict[str, Tool] = {}
    for tool in chain.from_iterable(zip_longest(*reader.tool_lists, *map(_described, heads))):
        if tool and tool.description and len(pool) < _MOST_TOOLS:
            pool.setdefault(tool.name, tool)
    return tuple(pool.values())


def _described(sources: Iterable[Source]) -> list[Tool]:
    tools: dict[str, Tool] = {}
    for source in sources:
        for tool in (source.original or source.trajectory).tools:
            if tool.description:
                tools.setdefault(tool.name, tool)
    return list(tools.values())


def _head(file: InputFile, reader: Reader, records: int, size: int) -> Iterator[Entry]:
    with closing(read_raw(Span(file), reader.limits)) as raws:
        for raw in islice(raws, records):
            yield from islice(reader.entries(raw), records)
            if (size := size - raw.size) <= 0:
                return
