"""The numbers behind the charts that the report's page draws."""

from collections import Counter
from itertools import count

import numpy as np
from msgspec import Struct

from perturb.pipeline.dataset.manifest import Manifest
from perturb.pipeline.report.survey import POSITION_BINS, Survey
from perturb.transforms import catalogue

_MOST_COLUMNS = 20
_TAIL = 0.01


class HistogramColumn(Struct, frozen=True):
    """One column of a histogram. `marked` of its `total` are perturbed rows."""

    start: str
    label: str
    total: int
    marked: int


def transforms_by_family(manifest: Manifest) -> list[tuple[str, str]]:
    """The family and name of each transform, the largest first."""
    known, families, counts = catalogue(), manifest.families, manifest.transforms
    names = sorted(counts, key=lambda name: -counts[name].rows)
    pairs = [(known[name].family if name in known else "custom", name) for name in names]
    return sorted(pairs, key=lambda pair: (-families.get(pair[0], 0), pair[0]))


def position_columns(survey: Survey) -> list[HistogramColumn]:
    step = 100 // POSITION_BINS
    counts = {n * step: survey.positions[n] for n in range(POSITION_BINS)}
    return [HistogramColumn(f"{at}%", f"{at} to {at + step}%", n, n) for at, n in counts.items()]


def length_columns(survey: Survey) -> list[HistogramColumn]:
    """Columns of a round width. The last takes in the tail, which would squeeze the others."""
    lengths, perturbed = survey.lengths, survey.perturbed_lengths
    if not lengths:
        return []
    low, high = min(lengths), quantile(lengths, 1 - _TAIL)
    widths = (digit * 10**power for power in count() for digit in (1, 2, 5))
    width = next(w for w in widths if high // w - low // w < _MOST_COLUMNS)
    columns = []
    for start in range(low // width * width, high + 1, width):
        end = start + width - 1 if start + width <= high else max(*lengths, start + width - 1)
        inside = [length for length in lengths if start <= length <= end]
        totals = (sum(seen[length] for length in inside) for seen in (lengths, perturbed))
        label = f"{start:,}" if start == end else f"{start:,} to {end:,}"
        columns.append(HistogramColumn(f"{start:,}", label, *totals))
    return columns


def quantile(lengths: Counter[int], fraction: float) -> int:
    sizes, rows = list(lengths), list(lengths.values())
    return int(np.quantile(sizes, fraction, weights=rows, method="inverted_cdf")) if sizes else 0
