"""The steps of a recipe, typed: one transform, one-of, sequence and maybe."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property
from random import Random
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from perturb.schemas.identity import stable_fraction, stable_hash
from perturb.schemas.model import Trajectory
from perturb.transforms.base import Skip, Transform
from perturb.transforms.context import Context, Level

LEVELS: tuple[Level, ...] = (1, 2, 3)


class Attempt(Struct, kw_only=True):
    """One attempt at a draw: where its chance comes from, and what did not apply.

    Each step's chance is keyed by its own name, so adding a step leaves the others' draws alone.
    """

    key: str
    context: Context
    may_refuse: bool = True
    skips: list[tuple[str, str]] = []  # msgspec makes a new list for each instance

    def rng(self, name: str) -> Random:
        return Random(stable_hash(self.key, name))

    def fraction(self, name: str) -> float:
        return stable_fraction(self.key, name)


class _Node(Struct, frozen=True, kw_only=True, dict=True):
    """`weight` counts where the step is an option of a one-of."""

    parts: tuple[RecipeStep, ...] = ()
    weight: float = 1


class Apply(_Node, frozen=True, kw_only=True):
    """One transform, as `written` at `place` in the recipe.

    Binding sets `name` to the class's own, and gives one of `variants` for each level.
    """

    written: str
    name: str
    levels: tuple[int, ...] = LEVELS
    options: dict[str, Any] = {}
    place: str = "steps"
    variants: tuple[Transform, ...] = ()

    def run(self, trajectory: Trajectory, attempt: Attempt) -> Trajectory | None:
        repeats = sum(label.name == self.name for label in trajectory.perturbations)
        rng = attempt.rng(f"{self.name}#{repeats}")
        result = rng.choice(self.variants)(trajectory, rng, attempt.context)
        is_refusal = isinstance(result, Trajectory) and result.outcome == "refused"
        if is_refusal and not attempt.may_refuse:
            result = Skip("the recipe's limit on refusals is reached")
        if isinstance(result, Skip):
            attempt.skips.append((self.name, result.reason))
            return None
        return result


class OneOf(_Node, frozen=True):
    """Tries its parts in a weighted random order, and takes the first that applies."""

    @cached_property
    def name(self) -> str:
        return "(" + "|".join(part.name for part in self.parts) + ")"

    def run(self, trajectory: Trajectory, attempt: Attempt) -> Trajectory | None:
        # An exponential race: each option comes first with a chance in proportion to its weight.
        done = len(trajectory.perturbations)
        times = [
            (-math.log1p(-attempt.fraction(f"{key}@{done}")) / part.weight, index)
            for index, (key, part) in enumerate(zip(self._keys, self.parts, strict=True))
            if part.weight > 0
        ]
        for _, index in sorted(times):
            if (result := self.parts[index].run(trajectory, attempt)) is not None:
                return result
        return None

    @cached_property
    def _keys(self) -> list[str]:
        names = [part.name for part in self.parts]
        return [f"pick {name}#{names[:index].count(name)}" for index, name in enumerate(names)]


class Maybe(_Node, frozen=True, kw_only=True):
    """Applies its one part with some probability, and otherwise passes the row on as it is."""

    probability: float

    @cached_property
    def name(self) -> str:
        return f"{self.parts[0].name}?"

    def run(self, trajectory: Trajectory, attempt: Attempt) -> Trajectory | None:
        if attempt.fraction(f"{self.name}@{len(trajectory.perturbations)}") >= self.probability:
            return trajectory
        return self.parts[0].run(trajectory, attempt) or trajectory


class Sequence(_Node, frozen=True):
    """Applies its parts in order, and does not apply if one of them does not."""

    @cached_property
    def name(self) -> str:
        return "(" + ",".join(part.name for part in self.parts) + ")"

    def run(self, trajectory: Trajectory, attempt: Attempt) -> Trajectory | None:
        for part in self.parts:
            result = part.run(trajectory, attempt)
            if result is None:
                return None
            trajectory = result
        return trajectory


RecipeStep = Apply | OneOf | Maybe | Sequence


def leaves(step: RecipeStep) -> list[Apply]:
    return [step] if isinstance(step, Apply) else [a for part in step.parts for a in leaves(part)]


def map_leaves(step: RecipeStep, change: Callable[[Apply], Apply]) -> RecipeStep:
    if isinstance(step, Apply):
        return change(step)
    return replace(step, parts=tuple(map_leaves(part, change) for part in step.parts))


def chance(step: RecipeStep, counts: Callable[[Apply], float] = lambda _: 1) -> float:
    """The chance that a step applies a transform that counts, if every transform fits the row."""
    if isinstance(step, Apply):
        return counts(step)
    chances = [chance(part, counts) for part in step.parts]
    if isinstance(step, Maybe):
        return step.probability * chances[0]
    if isinstance(step, Sequence):
        return 1 - math.prod(1 - each for each in chances)
    total = sum(part.weight for part in step.parts)
    return sum(part.weight / total * each for part, each in zip(step.parts, chances, strict=True))


def requested_shares(step: RecipeStep) -> dict[str, float]:
    """The share of perturbed rows that would carry each transform, if each fitted every row."""
    perturbed = chance(step)

    def share(name: str) -> float:
        return chance(step, lambda leaf: leaf.name == name) / perturbed

    return {leaf.name: share(leaf.name) for leaf in leaves(step) if perturbed}
