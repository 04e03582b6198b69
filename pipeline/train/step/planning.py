"""Cuts a step's rows into passes through the model, without changing the sum of their losses.

Sorted rows are the leaves of a prefix tree. A tree that is too large for one pass is walked depth
first: a trunk is read once, and its activations wait while each branch goes forward and backward.
So sharing needs about the memory of the longest row, however many rows there are.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray


class Row:
    """The loss is the sum of `weights[i]` times the cross-entropy of `tokens[i + 1]`.

    `size` counts the tokens that the model reads. What follows the last weight is dropped.
    """

    def __init__(self, tokens: ArrayLike, weights: ArrayLike) -> None:
        self.weights: NDArray[Any] = np.trim_zeros(np.asarray(weights, np.float32), "b")
        self.size, self.targets = len(self.weights), int(np.count_nonzero(self.weights))
        self.tokens: NDArray[Any] = np.asarray(tokens, np.int64)[: self.size + 1]


def shared(first: Row, second: Row) -> int:
    """The places at which both rows have read the same tokens, and predict the same one."""
    count = min(first.size, second.size) + 1
    differences = np.flatnonzero(first.tokens[:count] != second.tokens[:count])
    return max(int(differences[0] if len(differences) else count) - 1, 0)


def common_start(rows: list[Row], size: int) -> Row:
    """One row for the first `size` places, which all of `rows` share."""
    row = Row([], [])
    row.tokens, row.size = rows[0].tokens[: size + 1], size
    row.weights = np.sum([one.weights[:size] for one in rows], 0)
    row.targets = int(np.count_nonzero(row.weights))
    return row


class Batch(NamedTuple):
    """Whole rows side by side, padded on the right."""

    rows: list[Row]


class Tree(NamedTuple):
    """Sorted rows from the place `start` on. With `branches`, it is their trunk, and one row."""

    rows: list[Row]
    start: int = 0
    branches: Sequence["Tree"] = ()


class Load(NamedTuple):
    """What a pass holds: tokens, tokens whose keys are copied, pairs of tokens, and logits."""

    tokens: int
    keys: int
    pairs: int
    targets: int


class Limits(NamedTuple):
    """All in tokens. A pass gains nothing by growing past `enough`, and costs `a_pass` to start.

    In a tree, each row's own call of attention costs `a_row`.
    """

    fits: Callable[[Load], bool]
    enough: int
    a_pass: int
    a_row: int


def plan(rows: list[Row], limits: Limits, shares: bool) -> Sequence[Batch | Tree]:
    """Trees if the model `shares` and they are less work, and otherwise batches."""
    rows = [row for row in rows if row.size]
    batches = _batches(rows, limits)
    if not shares or not rows:
        return batches
    trees = _trees(sorted(rows, key=lambda row: row.tokens.tobytes()), 0, 0, limits)
    return trees if work(trees, limits) < work(batches, limits) else batches


def batch_load(rows: list[Row]) -> Load:
    """Logits are computed for every row at each place where one of them needs any."""
    longest = max(row.size for row in rows)
    places = min(longest, sum(row.targets for row in rows))
    return Load(len(rows) * longest, 0, len(rows) * longest**2, len(rows) * places)


def starts(rows: list[Row], start: int) -> list[int]:
    """Where each of the sorted rows parts from the one before it."""
    return [start, *(shared(first, second) for first, second in pairwise(rows))]


def _batches(rows: list[Row], limits: Limits) -> list[Batch]:
    batches: list[Batch] = []
    for row in sorted(rows, key=lambda row: -row.size):
        if batches:
            grown = [*batches[-1].rows, row]
            load, padding = batch_load(grown), grown[0].size - row.size
            if padding <= limits.a_pass and load.tokens <= limits.enough and limits.fits(load):
                batches[-1] = Batch(grown)
                continue
        batches.append(Batch([row]))
    return batches


def _trees(rows: list[Row], start: int, held: int, limits: Limits) -> list[Tree]:
    """The open trunks cover `start` places, and hold the keys of `held` tokens."""
    if len(rows) == 1 or _is_one_pass(rows, start, held, limits):
        return [Tree(rows, start)]
    partings = starts(rows, start)[1:]
    fork = min(partings)
    cuts = [0, *(at for at, place in enumerate(partings, 1) if place == fork), len(rows)]
    limbs = [rows[first:last] for first, last in pairwise(cuts)]
    with_trunk = held + 2 * fork  # its keys, and their gradients
    if fork > start and all(limits.fits(_tree_load([row], fork, with_trunk)) for row in rows):
        longer = [kept for limb in limbs if (kept := [row for row in limb if row.size > fork])]
        groups = _joined(longer, fork, with_trunk, limits)
        if (fork - start) * (len(groups) - 1) >= limits.a_pass or len(groups) < 2:
            branches = [t for group in groups for t in _trees(group, fork, with_trunk, limits)]
            return [Tree([common_start(rows, fork)], start, branches)]
    groups = _joined(limbs, start, held, limits)
    return [tree for group in groups for tree in _trees(group, start, held, limits)]


def _joined(limbs: list[list[Row]], start: int, held: int, limits: Limits) -> list[list[Row]]:
    groups: list[list[Row]] = []
    for limb in limbs:
        if groups and _is_one_pass(groups[-1] + limb, start, held, limits):
            groups[-1] = groups[-1] + limb
        else:
            groups.append(limb)
    return groups


def _is_one_pass(rows: list[Row], start: int, held: int, limits: Limits) -> bool:
    load = _tree_load(rows, start, held)
    return load.tokens - start <= limits.enough and limits.fits(load)


def _tree_load(rows: list[Row], start: int, held: int) -> Load:
    """With the open trunks."""
    sizes, partings = [row.size for row in rows], starts(rows, start)
    return Load(
        start + sum(sizes) - sum(partings),
        held + sum(size for size, parting in zip(sizes, partings, strict=True) if parting),
        sum(size**2 for size in sizes),
        sum(row.targets for row in rows),
    )


def work(passes: Sequence[Batch | Tree], limits: Limits) -> int:
    """In tokens."""
    total = limits.a_pass * len(passes)
    for one in passes:
        if isinstance(one, Batch):
            total += batch_load(one.rows).tokens
        else:
            total += _tree_load(one.rows, one.start, 0).tokens - one.start
            total += limits.a_row * len(one.rows) + work(one.branches, limits)
    return total
