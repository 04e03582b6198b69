"""Edits a recipe's steps so that one transform gains rows and the others keep theirs."""

from collections.abc import Iterable
from statistics import mean

from msgspec.structs import replace

from perturb.transforms import Recipe
from perturb.transforms.composition import (
    LEVELS,
    Apply,
    OneOf,
    RecipeStep,
    chance,
    leaves,
    map_leaves,
    requested_shares,
)


class RecipeEditor:
    """A recipe as options of one `one_of`, each of which perturbs some share of all rows.

    A transform grows through an option of its own, and alpha grows by as much. Changing a weight
    further down would take rows from its neighbours.
    """

    def __init__(self, recipe: Recipe) -> None:
        root = recipe._root
        self._options: list[RecipeStep] = list(root.parts) if isinstance(root, OneOf) else [root]
        weight = _effective_weight(self._options)
        self.alpha = recipe.alpha if weight else 0.0
        self._weight_per_share = weight / self.alpha if self.alpha else 100.0
        if not self.alpha:  # or these would come to life with the first transform that is added
            self._options = [replace(option, weight=0) for option in self._options]

    @property
    def root(self) -> OneOf:
        return OneOf(parts=tuple(self._options))

    def shares(self) -> dict[str, float]:
        """The share of all rows asked of each transform that has any."""
        requested = requested_shares(self.root) if self.alpha else {}
        return {name: self.alpha * share for name, share in requested.items() if share}

    def levels(self, name: str) -> list[int]:
        def is_drawn(level: int) -> float:
            return chance(self.root, lambda leaf: leaf.name == name and level in leaf.levels)

        return list(filter(is_drawn, LEVELS)) if self.alpha else []

    def fitting(self, level: int) -> float:
        """The share of perturbed rows that have nothing above `level`."""
        if not self.alpha:
            return 0.0
        above = chance(self.root, lambda leaf: mean(each > level for each in leaf.levels))
        return round(1 - above / chance(self.root), 9)

    def held_by(self, names: set[str]) -> float:
        """The share of all rows in options that hold only these transforms."""
        held = [option for option in self._options if _holds_only(option, names)]
        return _effective_weight(held) / self._weight_per_share

    def shrink(self, names: set[str], share: float) -> None:
        """Take `share` of all rows from the options that hold only these transforms."""
        factor = 1 - share / self.held_by(names)
        for index, option in enumerate(self._options):
            if _holds_only(option, names):
                self._options[index] = replace(option, weight=_tidy(option.weight * factor))
        self.alpha = round(self.alpha - share, 9)

    def raise_level(self, name: str) -> None:
        def raised(leaf: Apply) -> Apply:
            levels = sorted({min(level + 1, max(LEVELS)) for level in leaf.levels})
            return replace(leaf, levels=tuple(levels)) if leaf.name == name else leaf

        self._options = [map_leaves(option, raised) for option in self._options]

    def grow(self, name: str, share: float) -> None:
        """Give `share` more of all rows to a transform. One that had none starts at level 1."""
        own = [o for o in self._options if isinstance(o, Apply) and o.name == name]
        if not own:
            nested = (leaf for leaf in leaves(self.root) if leaf.name == name)
            new = Apply(written=name, name=name)  # options may keep a nested one rare
            own = [replace(min(nested, key=lambda leaf: len(leaf.options), default=new), weight=0)]
            self._options += own
        option = max(own, key=lambda leaf: leaf.weight)
        levels = option.levels if option.weight else tuple(self.levels(name) or [1])
        weight = _tidy(option.weight + share * self._weight_per_share)
        self._options[self._options.index(option)] = replace(option, levels=levels, weight=weight)
        self.alpha = round(self.alpha + share, 9)


def _holds_only(option: RecipeStep, names: set[str]) -> bool:
    return all(leaf.name in names for leaf in leaves(option))


def _effective_weight(options: Iterable[RecipeStep]) -> float:
    """A `maybe` that passes leaves the row clean, so it counts for nothing."""
    return sum(option.weight * chance(option) for option in options)


def _tidy(weight: float) -> float:
    rounded = float(f"{weight:.6g}")
    return int(rounded) if rounded.is_integer() and rounded < 1e9 else rounded
