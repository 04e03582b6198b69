"""Tries the recipe on the plan's sample, to learn how many rows of each block it fits."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

from perturb.pipeline.building.planning.index import SampledRecord
from perturb.pipeline.building.planning.material import Material, make_perturber
from perturb.pipeline.building.planning.shares import SampleResult
from perturb.pipeline.building.plugins import Plugins
from perturb.pipeline.building.selection import perturbing
from perturb.pipeline.building.settings import BuildSettings
from perturb.pipeline.inputs.files import Piece

# `pool(items, function, *rest)` gives each `function(item, *rest)`, in any order.
Pool = Callable[..., list[Any]]
# A sampled record by its number, its place and its content, and which of its sources to draw for.
_Trial = tuple[int, str, Piece, int]

_FEWEST_DRAWS = 400
_DRAWS_TO_TRUST = 300
_RECORDS_PER_DRAW = 20
_DRAWS_PER_DOCUMENT = 3
_DRAWS_PER_TASK = 50


def try_sample(
    sample: Sequence[SampledRecord],
    records: int,
    settings: BuildSettings,
    material: Material,
    plugins: Plugins | None,
    pool: Pool | None,
) -> Iterator[SampleResult]:
    """Stops early on a small input, where the draws would cost as much as the build."""

    def misfits(trials: list[_Trial]) -> list[int]:
        if not pool:
            return _misfits(trials, settings, material)
        tasks = [trials[at : at + _DRAWS_PER_TASK] for at in range(0, len(trials), _DRAWS_PER_TASK)]
        return [n for found in pool(tasks, _misfits, settings, material, plugins) for n in found]

    most_draws = max(records // _RECORDS_PER_DRAW, _FEWEST_DRAWS)
    trials: list[_Trial] = []
    counts, covered = [], 0
    for number, record in enumerate(sample):
        rows = [e.source.trajectory for e in record.accepted(settings.reader) if e.source]
        tried = rows[:_DRAWS_PER_DOCUMENT]
        hopeful = sum(bool(row.perturbations) or row.has_call for row in tried)
        counts.append((record.block, len(rows), hopeful, max(len(tried), 1)))
        if len(trials) < most_draws:
            place, covered = f"{record.file.name}:{record.piece.position}", number + 1
            fresh = (at for at, row in enumerate(tried) if row.has_call and not row.perturbations)
            trials += [(number, place, record.piece, at) for at in fresh]
    # With no misfit among the first, the recipe fits nearly any row with a call.
    if failed := misfits(trials[:_DRAWS_TO_TRUST]):
        failed += misfits(trials[_DRAWS_TO_TRUST:])
        del counts[covered:]
    misses = Counter(failed)
    for number, (block, sources, hopeful, total) in enumerate(counts):
        yield SampleResult(block, sources, (hopeful - misses[number]) / total)


def _misfits(
    trials: list[_Trial],
    settings: BuildSettings,
    material: Material,
    plugins: Plugins | None = None,
) -> list[int]:
    """The record's number, for each trial in which nothing could be drawn."""
    if plugins:
        plugins.install()
    perturber, found = make_perturber(settings, material, plugins), []
    for number, place, piece, at in trials:
        sources = (entry.source for entry in settings.reader.entries(piece) if entry.source)
        source = next(islice(sources, at, None))
        with perturbing(place):
            if perturber.draw(source).trajectory is None:
                found.append(number)
    return found
