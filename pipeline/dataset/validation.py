"""Checks a built dataset again: its files against the manifest, its rows against the rules."""

from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
from msgspec import Struct

from perturb.pipeline.dataset.card_header import loaded_files
from perturb.pipeline.dataset.manifest import (
    CARD,
    MANIFEST,
    RULES_EDITION,
    Manifest,
    Shard,
    read_manifest,
)
from perturb.pipeline.dataset.reading import UNDECODABLE, read_cells
from perturb.pipeline.storage import Folder, Location, explaining
from perturb.pipeline.text import plural
from perturb.schemas.errors import PerturbError
from perturb.schemas.identity import source_id, stable_hash
from perturb.schemas.rows import decode_row
from perturb.schemas.rules import check_row

_MOST_PROBLEMS_KEPT = 1000


class Problem(Struct, frozen=True):
    """`where` is a file or a row's id. `rule` is a row rule, or what else was checked."""

    where: str
    rule: str
    message: str


class Validation(Struct, kw_only=True):
    """`problems` holds the first thousand of `problem_count`, and `warnings` likewise.

    A warning is an overlap of the splits, or what today's rules find in a dataset of an earlier
    release. The dataset stays `ok`.
    """

    shards: int
    rows: int = 0
    perturbed: int = 0
    problem_count: int = 0
    problems: tuple[Problem, ...] = ()
    warning_count: int = 0
    warnings: tuple[Problem, ...] = ()

    @property
    def ok(self) -> bool:
        return not self.problem_count


def validate_dataset(path: Location) -> Validation:
    """Check the output folder of a build. Raises `PerturbError` if it has no readable manifest."""
    folder = Folder(path)
    validator = _Validator(folder, read_manifest(folder))
    found = validator.found
    with explaining(f"read {folder.label}"):
        problems = validator.problems()
        found.problems = tuple(islice(problems, _MOST_PROBLEMS_KEPT))
        found.problem_count = len(found.problems) + sum(1 for _ in problems)
    return found


class _Validator:
    def __init__(self, folder: Folder, manifest: Manifest) -> None:
        self._folder, self._manifest = folder, manifest
        self.found = Validation(shards=len(manifest.shards))
        self._ids = array("Q")  # hashes, at eight bytes a row
        self._all_read = True

    def problems(self) -> Iterator[Problem]:
        for shard in self._manifest.shards:
            yield from self._shard(shard)
        if repeats := len(self._ids) - len(np.unique(self._ids)):
            yield Problem("data", "ids", f"{plural(repeats, 'id')} repeated")
        if self._all_read:
            yield from self._counts()
            yield from self._card()
            if overlap := overlap_warning(self._folder, self._manifest.shards):
                self._warn(Problem("data", "splits", overlap))

    def _warn(self, problem: Problem) -> None:
        self.found.warning_count += 1
        if len(self.found.warnings) < _MOST_PROBLEMS_KEPT:
            self.found.warnings += (problem,)

    def _shard(self, shard: Shard) -> Iterator[Problem]:
        if self._folder.is_file(shard.path) and self._folder.sha256(shard.path) != shard.sha256:
            yield Problem(shard.path, "checksum", "the file has changed since the build")
        rows = 0
        try:
            for rows, cells in enumerate(read_cells(self._folder, shard), 1):
                yield from self._row(cells, str(cells.get("id") or f"{shard.path}:{rows}"))
        except PerturbError as error:
            self._all_read = False
            yield Problem(shard.path, "file", str(error))
            return
        if rows != shard.rows:
            yield Problem(shard.path, "counts", f"{rows:,} rows; the manifest says {shard.rows:,}")

    def _row(self, cells: dict[str, Any], where: str) -> Iterator[Problem]:
        self._ids.append(stable_hash(where))
        self.found.rows += 1
        try:
            row = decode_row(cells)
        except UNDECODABLE as error:
            yield Problem(where, "format", f"the row cannot be read: {error}")
            return
        self.found.perturbed += bool(row.trajectory.perturbations)
        if source_id((row.original or row.trajectory).messages) != row.source_id:
            yield Problem(where, "source_id", "the clean dialogue does not match its hash")
        for violation in check_row(row.trajectory, row.original):
            problem = Problem(where, violation.rule, violation.message)
            if self._manifest.rules_edition < RULES_EDITION:
                self._warn(problem)
            else:
                yield problem

    def _counts(self) -> Iterator[Problem]:
        counts = self._manifest.counts
        accepted = counts.read - counts.filtered - counts.rejected
        for what, found, stated in (
            ("rows", self.found.rows, counts.written),
            ("perturbed rows", self.found.perturbed, counts.perturbed),
            ("copies of accepted records", accepted * self._manifest.copies, counts.written),
        ):
            if found != stated:
                yield Problem(MANIFEST, "counts", f"{found:,} {what}; the counts say {stated:,}")

    def _card(self) -> Iterator[Problem]:
        """Whether `datasets` would load exactly the manifest's shards.

        It is not asked: it opens no folder in a bucket, and a stream that it has not read to the
        end leaves Arrow threads that call into Python as it exits, which aborts the process.
        """
        card = self._folder.read(CARD) if self._folder.is_file(CARD) else b""
        try:
            listed = loaded_files(card.decode(), self._folder.names("data"))
        except ValueError as error:
            yield Problem(CARD, "loading", f"its header cannot be read: {error}")
            return
        if listed != {(shard.split, shard.path) for shard in self._manifest.shards}:
            yield Problem(CARD, "loading", "it lists other shards than the manifest does")


def overlap_warning(folder: Folder, shards: Sequence[Shard]) -> str | None:
    """Of test rows whose dialogue is in the train split too, where they would flatter a model."""

    def sources(split: str) -> Iterator[str]:
        for shard in (shard for shard in shards if shard.split == split):
            yield from (cells["source_id"] for cells in read_cells(folder, shard, ["source_id"]))

    tested = Counter(sources("test"))
    shared = sum(tested.pop(source, 0) for source in sources("train")) if tested else 0
    if not shared:
        return None
    return (
        f"The dialogue of {plural(shared, 'test row')} is in the train split too; "
        "--dedup keeps only the first of equal sources."
    )
