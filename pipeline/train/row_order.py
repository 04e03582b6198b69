"""Chooses the rows of each stage of a recipe, in the order in which they are trained on."""

from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from itertools import accumulate, cycle, islice, pairwise
from random import Random

from perturb.schemas.errors import UsageError
from perturb.transforms.steps import Stage

_BATCHES_A_POOL = 32


def staged_rows(
    levels: Sequence[int], stages: Sequence[Stage], total: int, seed: int
) -> list[list[int]]:
    """For each stage, its shuffled row indexes; `total` in all. No stages give one list.

    `levels[i]` is 0 for a clean row, and otherwise the highest level of row i's perturbations.
    """
    rng = Random(seed)
    if not stages:
        return [_epochs(len(levels), total, rng)]
    uses: Counter[int] = Counter()
    clean = [row for row, level in enumerate(levels) if not level]
    chosen = []
    for index, (stage, size) in enumerate(zip(stages, _sizes(stages, total), strict=True)):
        fitting = [row for row, level in enumerate(levels) if 0 < level <= stage.level]
        perturbed = round(stage.alpha * size)
        if perturbed and not fitting:
            raise UsageError(
                f"stages[{index}] needs perturbed rows of level {stage.level} or lower, and the "
                "dataset has none; build some, or change the stage's level or alpha"
            )
        if perturbed < size and not clean:
            raise UsageError(
                f"stages[{index}] needs clean rows, and the dataset has none; "
                "build it with a lower alpha"
            )
        rows = _least_used(fitting, perturbed, uses, rng)
        rows += _least_used(clean, size - perturbed, uses, rng)
        uses.update(rows)
        rng.shuffle(rows)
        chosen.append(rows)
    return chosen


def _epochs(count: int, total: int, rng: Random) -> list[int]:
    rows: list[int] = []
    while len(rows) < total:
        rows += rng.sample(range(count), count)
    return rows[:total]


def _sizes(stages: Sequence[Stage], total: int) -> list[int]:
    """Rounding the ends, and not the sizes, makes them add up."""
    ends = [Fraction(0), *accumulate(Fraction(stage.length) for stage in stages)]
    return [b - a for a, b in pairwise(round(total * end / ends[-1]) for end in ends)]


def _least_used(pool: list[int], count: int, uses: Counter[int], rng: Random) -> list[int]:
    """Goes round the whole pool, so that a few new rows are not drilled until they catch up."""
    return list(islice(cycle(sorted(rng.sample(pool, len(pool)), key=uses.__getitem__)), count))


def grouped_by_length(
    rows: Sequence[int], lengths: Sequence[int], batch_size: int, rng: Random
) -> list[int]:
    """A batch then needs little padding. Perturbed rows are longer, so batches are shuffled again.

    Transformers' `group_by_length` shuffles the whole run, which would undo the stages' order.
    """
    order: list[int] = []
    pool_size = batch_size * _BATCHES_A_POOL
    for start in range(0, len(rows), pool_size):
        pool = rows[start : start + pool_size]
        whole = len(pool) - len(pool) % batch_size
        ranked = sorted(pool[:whole], key=lengths.__getitem__)
        batches = [ranked[at : at + batch_size] for at in range(0, whole, batch_size)]
        rng.shuffle(batches)
        order += [*(row for batch in batches for row in batch), *pool[whole:]]
    return order
