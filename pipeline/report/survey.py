"""One pass over a dataset that gathers what its manifest does not say, in bounded memory."""

import heapq
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

from msgspec import Struct

from perturb.pipeline.dataset.diff.rows import DiffEntry, diff_row
from perturb.pipeline.dataset.diff.spans import Folding
from perturb.pipeline.dataset.manifest import Manifest
from perturb.pipeline.dataset.reading import map_rows
from perturb.pipeline.redaction.redactor import without_credentials
from perturb.pipeline.report.repetition import WordingCounter
from perturb.pipeline.report.tokens import TokenCounter
from perturb.pipeline.storage import Folder
from perturb.schemas.identity import stable_fraction
from perturb.schemas.model import Perturbation
from perturb.schemas.rows import decode_row
from perturb.transforms.composition import requested_shares
from perturb.transforms.steps import read_step

CLEAN = "clean"
POSITION_BINS = 10
_FOLDING = Folding(context=90, change=700, spans=24, tools=4, messages=16)
_MOST_TOKENISED = 2000
_MOST_WORDINGS = 10_000
_PROGRESS_ROWS = 500


class SampledRow(Struct, frozen=True):
    id: str
    split: str
    outcome: str
    labels: tuple[Perturbation, ...]
    diff: list[DiffEntry]

    @property
    def size(self) -> int:
        return sum(len(span.text.encode()) for entry in self.diff for span in entry.text)

    @property
    def filters(self) -> list[str]:
        """The choices of the page's menu under which the row shows."""
        return list(dict.fromkeys(label.name for label in self.labels)) or [CLEAN]


class Survey:
    """Lengths are in messages, or with a tokenizer in tokens, of a sample of `measured` rows."""

    def __init__(self, manifest: Manifest, samples: int, tokens: TokenCounter | None) -> None:
        self.manifest, self.tokens, self._samples = manifest, tokens, samples
        self.requested = requested_shares(read_step(manifest.recipe["steps"]))
        self.levels: Counter[int] = Counter()
        self.positions: Counter[int] = Counter()
        self.lengths: Counter[int] = Counter()
        self.perturbed_lengths: Counter[int] = Counter()
        self.unrendered = 0
        self.longest = 0
        self.wordings = WordingCounter()
        self._heaps: dict[str, list[tuple[float, int, SampledRow]]] = {}
        self._largest: tuple[int, dict[str, Any]] | None = None
        self._rows = 0

    @property
    def measured(self) -> int:
        return self.lengths.total()

    @property
    def sampled(self) -> list[SampledRow]:
        """Rows in which the agent recovers come first, and among them the quickest to read."""
        rows = {number: row for heap in self._heaps.values() for _, number, row in heap}
        return sorted(
            rows.values(),
            key=lambda r: (not r.labels, r.outcome != "recovered", r.size, r.id),
        )

    def read(self, folder: Folder, progress: Callable[[int, int], None] | None) -> None:
        for shard in self.manifest.shards:
            for _ in map_rows(partial(self._add, split=shard.split), folder, shard):
                if progress and self._rows % _PROGRESS_ROWS == 0:
                    progress(self._rows, self.manifest.counts.written)
        if self.tokens and self._largest:  # a sample would miss a rare giant
            length = self.tokens.count(decode_row(self._largest[1]).trajectory)
            self.longest = max(self.longest, length or 0)

    def _add(self, cells: dict[str, Any], split: str) -> None:
        self._rows += 1
        labels, messages = cells["perturbations"], len(cells["messages"])
        for label in labels:
            self.levels[label["level"]] += 1
            if label["position"] is not None:
                tenth = POSITION_BINS * label["position"] // max(messages, 1)
                self.positions[min(tenth, POSITION_BINS - 1)] += 1
        # The samples go by a hash of the id, so the same dataset gives the same report.
        key = stable_fraction("report", cells["id"])
        self._measure(cells, key)
        if labels and key * self.manifest.counts.perturbed < _MOST_WORDINGS:
            row = decode_row(cells)
            self.wordings.add(row.original or row.trajectory, row.trajectory)
        names = {label["name"] for label in labels} or {CLEAN}
        # Most rows with a question have a fault too, and so another outcome.
        for name in names | ({cells["outcome"]} & {"clarified"}):
            heap = self._heaps.setdefault(name, [])
            if len(heap) < self._samples:
                heapq.heappush(heap, (-key, self._rows, _sampled(cells, split)))
            elif heap and -key > heap[0][0]:
                heapq.heapreplace(heap, (-key, self._rows, _sampled(cells, split)))

    def _measure(self, cells: dict[str, Any], key: float) -> None:
        length: int | None = len(cells["messages"])
        if self.tokens:
            size = sum(map(len, cells["messages"])) + sum(map(len, cells["tools"]))
            if self._largest is None or size > self._largest[0]:
                self._largest = size, cells
            if key * self.manifest.counts.written >= _MOST_TOKENISED:
                return
            length = self.tokens.count(decode_row(cells).trajectory)
        if length is None:
            self.unrendered += 1
            return
        self.lengths[length] += 1
        self.perturbed_lengths[length] += bool(cells["perturbations"])
        self.longest = max(self.longest, length)


def _sampled(cells: dict[str, Any], split: str) -> SampledRow:
    row = decode_row(cells)
    before, after = without_credentials((row.original or row.trajectory, row.trajectory))
    return SampledRow(
        row.id, split, after.outcome, after.perturbations, diff_row(before, after, _FOLDING)
    )
