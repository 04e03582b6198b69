"""A recipe: which transforms to apply, how often, and with what wording."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import msgspec
from msgspec import Struct, field

from perturb.schemas import jsontext
from perturb.schemas.errors import UsageError
from perturb.transforms.base import Share
from perturb.transforms.composition import RecipeStep, leaves, map_leaves
from perturb.transforms.faults.model import Faults
from perturb.transforms.faults.own_faults import read_faults
from perturb.transforms.language.documents import load_model
from perturb.transforms.language.lexicon import Entries, Lexicon
from perturb.transforms.language.wording import Banks, check_own_banks
from perturb.transforms.steps import Stage, bind, check_keys, read_stages, read_step, read_table

FORMAT_VERSION = 1


class ToolMarks(Struct, frozen=True, kw_only=True):
    """Tool names or glob patterns. `write` wins over `read`."""

    read: tuple[str, ...] = ()
    write: tuple[str, ...] = ()
    protect: tuple[str, ...] = ()


class LanguageOptions(Struct, frozen=True, kw_only=True):
    spacy_model: str | None = None
    wordnet: bool = False
    own_wording_only: bool = False


class Recipe(Struct, frozen=True, kw_only=True, dict=True):
    """Make one with `load_recipe`, `Recipe.only` or `Recipe.from_dict`, which check it."""

    format_version: int = FORMAT_VERSION
    name: str = "custom"
    description: str = ""
    alpha: Share = 0.3
    max_refusals: Share | None = None
    contrast_pairs: Share = 0.0
    steps: dict[str, Any]
    stages: tuple[Stage, ...] = ()
    tools: ToolMarks = field(default_factory=ToolMarks)
    language: LanguageOptions = field(default_factory=LanguageOptions)
    wording: Banks = field(default_factory=dict)
    lexicon: Entries = field(default_factory=dict)
    faults: Faults = field(default_factory=Faults)

    @classmethod
    def from_dict(cls, settings: Mapping[str, Any]) -> Recipe:
        version = settings.get("format_version", FORMAT_VERSION)
        if version != FORMAT_VERSION:
            raise UsageError(f"format_version is {version!r}; this release reads the number 1")
        for key, table in (("tools", ToolMarks), ("language", LanguageOptions)):
            check_keys(settings.get(key), list(table.__struct_fields__), key)
        stages = read_stages(settings.get("stages", ()))
        faults = read_faults(settings.get("faults", {}))
        recipe = read_table({**settings, "stages": stages, "faults": faults}, cls, "recipe")
        check_own_banks(recipe.wording)
        # Whatever is wrong is reported now, and not by a worker in the middle of a build.
        _ = recipe._root
        if recipe.language.spacy_model:
            load_model(recipe.language.spacy_model)
        if recipe.language.wordnet:
            Lexicon("train", recipe.lexicon, wordnet=True).check_senses()
        return recipe

    @classmethod
    def only(cls, names: Iterable[str]) -> Recipe:
        """The named transforms with equal weights, one a row."""
        chosen = list(dict.fromkeys(names)) or [""]  # whose error lists the valid names
        return cls.from_dict({"name": "only", "steps": {"one_of": chosen}})

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON that needs no other file."""
        settings: dict[str, Any] = jsontext.loads(msgspec.json.encode(self))
        # The first release stored neither of these when it was empty.
        return {k: v for k, v in settings.items() if v or k not in ("stages", "faults")}

    def with_alpha(self, alpha: float) -> Recipe:
        if not 0 <= alpha <= 1:
            raise UsageError(f"alpha is {alpha}; it must be from 0 to 1")
        return msgspec.structs.replace(self, alpha=float(alpha))

    @property
    def transform_names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(leaf.name for leaf in leaves(self._root)))

    @cached_property
    def _root(self) -> RecipeStep:
        return map_leaves(read_step(self.steps), bind)
