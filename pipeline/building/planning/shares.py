"""Gives each block the share of its rows to perturb, so that the whole comes to alpha.

A block with few eligible rows cannot reach alpha, so the others must make up for it. Each gets a
share in proportion to its estimated rate of eligible rows. The shares average to alpha whatever
the errors of the estimates are; an error matters only if it asks more of a block than it has.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from statistics import fmean
from typing import Any

from msgspec import Struct

from perturb.pipeline.building.planning.index import SampledRecord
from perturb.pipeline.building.planning.material import Material, make_perturber
from perturb.pipeline.building.plugins import Plugins
from perturb.pipeline.building.selection import perturbing
from perturb.pipeline.building.settings import BuildSettings
from perturb.pipeline.inputs.files import RawRecord

_SAMPLED_PER_STRATUM = 20
# `pool(items, function, *rest)` gives each `function(item, *rest)`, in any order.
Pool = Callable[..., list[Any]]
# A sampled record by its number, its place and its content, and which of its sources to draw for.
_Trial = tuple[int, str, RawRecord, int]

_FEWEST_DRAWS = 400
_DRAWS_TO_TRUST = 300
_RECORDS_PER_DRAW = 20
_DRAWS_PER_DOCUMENT = 3
_DRAWS_PER_TASK = 50


class SampleResult(Struct, frozen=True):
    """A sampled record of `block` gives `sources` sources, and a share `eligible` of them apply."""

    block: int
    sources: int
    eligible: float


class BlockTarget(Struct, frozen=True):
    share: float
    expected_sources: float


def block_targets(
    records: Sequence[int], results: Sequence[SampleResult], alpha: float
) -> list[BlockTarget]:
    """A target for each block, given the number of records in each."""
    yields = _by_block(records, len(results), [(r.block, r.sources) for r in results])
    rates = _by_block(records, len(results), [(r.block, r.eligible) for r in results if r.sources])
    return _targets(rates, [n * each for n, each in zip(records, yields, strict=True)], alpha)


def counted_targets(
    sources: Sequence[int], with_call: Sequence[int], results: Sequence[SampleResult], alpha: float
) -> list[BlockTarget]:
    """As `block_targets`, where each block's sources are counted. `results` all have a call."""
    fits = _by_block(sources, len(results), [(r.block, r.eligible) for r in results])
    rates = [
        (fit if results else 1) * calls / max(count, 1)
        for fit, calls, count in zip(fits, with_call, sources, strict=True)
    ]
    return _targets(rates, sources, alpha)


def _targets(rates: Sequence[float], sources: Sequence[float], alpha: float) -> list[BlockTarget]:
    pooled = fmean(rates, sources) if any(sources) else 0
    return [BlockTarget(_share(alpha, r, pooled), n) for r, n in zip(rates, sources, strict=True)]


def _share(alpha: float, rate: float, pooled: float) -> float:
    if alpha < pooled:
        return alpha * rate / pooled
    return rate + (1 - rate) * (alpha - pooled) / (1 - pooled) if pooled < 1 else 1


def _by_block(sizes: Sequence[int], sampled: int, values: list[tuple[int, float]]) -> list[float]:
    """Each block's mean value. Neighbours too small for a sample of their own form a stratum."""
    wanted = sum(sizes) / max(sampled // _SAMPLED_PER_STRATUM, 1)
    stratum_of, stratum, filled = [], 0, 0
    for size in sizes:
        if filled >= wanted:
            stratum, filled = stratum + 1, 0
        stratum_of.append(stratum)
        filled += size
    groups: list[list[float]] = [[] for _ in range(stratum + 1)]
    for block, value in values:
        groups[stratum_of[block]].append(value)
    means = _shrunk_means(groups)
    return [means[stratum] for stratum in stratum_of]


def _shrunk_means(groups: list[list[float]]) -> list[float]:
    """Each group's mean, moved toward that of all by the part of their spread that is noise."""
    seen = [group for group in groups if group]
    if not seen:
        return [0.0] * len(groups)
    total = sum(map(len, seen))
    means = [fmean(group) for group in seen]
    overall = fmean(means, [len(group) for group in seen])
    if len(seen) in (1, total):
        return [overall] * len(groups)
    pairs = list(zip(seen, means, strict=True))
    within = sum((x - mean) ** 2 for group, mean in pairs for x in group) / (total - len(seen))
    spread = sum(len(group) * (mean - overall) ** 2 for group, mean in pairs) / (len(seen) - 1)
    between = max(spread - within, 0) * len(seen) / total

    def shrunk(group: list[float]) -> float:
        if not group or not between:
            return overall
        return overall + (fmean(group) - overall) * between / (between + within / len(group))

    return [shrunk(group) for group in groups]


def try_sample(
    sample: Sequence[SampledRecord],
    records: int,
    settings: BuildSettings,
    material: Material,
    plugins: Plugins | None,
    pool: Pool | None,
) -> Iterator[SampleResult]:
    """Tries the recipe. It stops early on a small input, lest it cost as much as the build."""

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
            place, covered = f"{record.file.name}:{record.raw.position}", number + 1
            fresh = (at for at, row in enumerate(tried) if row.has_call and not row.perturbations)
            trials += [(number, place, record.raw, at) for at in fresh]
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
    for number, place, raw, at in trials:
        sources = (entry.source for entry in settings.reader.entries(raw) if entry.source)
        source = next(islice(sources, at, None))
        with perturbing(place):
            if perturber.draw(source).trajectory is None:
                found.append(number)
    return found
