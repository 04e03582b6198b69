"""Checks a build's options, and reads the files that they name, before any work starts."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from perturb.pipeline.build_options import WITHHELD, BuildOptions
from perturb.pipeline.building.splits import Splitter
from perturb.pipeline.inputs.discovery import Inputs, discover
from perturb.pipeline.inputs.fields import digest
from perturb.pipeline.inputs.files import Limits
from perturb.pipeline.inputs.reader import Reader
from perturb.pipeline.inputs.tool_lists import load_tool_list
from perturb.pipeline.options import checked, flag
from perturb.pipeline.redaction.redactor import Redactor
from perturb.pipeline.rewrite.settings import RewriteSettings, resolve_rewrite
from perturb.pipeline.storage import Folder
from perturb.schemas.dialects import dialect_named
from perturb.schemas.errors import UsageError
from perturb.schemas.jsontext import map_texts
from perturb.transforms import Recipe, load_recipe
from perturb.transforms.recipe_files import with_faults

_DEFAULT_RECIPE = "paft"
# The parts of a recipe that a user words, often by copying from a log.
_WRITTEN = ("description", "faults", "wording")


class BuildSettings(Struct, frozen=True, kw_only=True):
    """The options and the content of their files, as plain values that can travel to workers."""

    options: BuildOptions
    recipe: dict[str, Any]
    alpha: float
    reader: Reader
    splitter: Splitter
    rewrite: RewriteSettings | None

    def discover(self, locations: Sequence[str], output: Folder | None = None) -> Inputs:
        config, split = self.options.input_config, self.options.input_split
        return discover(locations, self.reader.limits, config=config, split=split, output=output)

    def terms(self) -> dict[str, Any]:
        """The settings that the rows depend on, under the names that a user knows it by."""
        options = self.options.for_manifest() | {"keep": self.reader.keep}
        options |= {"seed": self.options.seed, "copies": self.options.copies, "alpha": self.alpha}
        if rewrite := self.rewrite:
            options |= {"rewrite_model": rewrite.model, "rewrite_kinds": ",".join(rewrite.kinds)}
        if redactor := self.reader.redactor:
            options |= {"redact_pattern": redactor.patterns, "redact_model": redactor.model}
        terms = {flag(name): value for name, value in options.items()}
        terms |= {f"the recipe's {k}": v for k, v in self.recipe.items() if k != "alpha"}
        return terms | {"the content of --tools": msgspec.to_builtins(self.reader.tool_lists)}


def resolve_settings(keywords: Mapping[str, Any]) -> BuildSettings:
    if unknown := keywords.keys() - set(known := BuildOptions.__struct_fields__):
        raise TypeError(f"unknown option {min(unknown)!r}; choose from: {', '.join(known)}")
    options = checked(BuildOptions, keywords)
    recipe = _recipe(options)
    if recipe.contrast_pairs > 0 and options.copies < 2:
        raise UsageError(f"recipe {recipe.name!r} makes contrast pairs; add --copies 2 or more")
    if options.dialect:
        dialect_named(options.dialect)
    if options.redact_pattern or options.redact_model:
        options = replace(options, redact=True)
    redactor = _redactor(options)
    reader = Reader(
        dialect=options.dialect,
        messages_field=options.messages_field,
        tools_field=options.tools_field,
        tool_lists=tuple(map(load_tool_list, options.tools)),
        keep=_hiding(options.keep, redactor, digest),
        include_failed=options.include_failed,
        group_by=options.group_by,
        limits=Limits(options.max_record_mb, options.max_depth, options.max_messages),
        redactor=redactor,
    )
    # The settings are stored in the output folder, so they keep no path and nothing private.
    tool_files = tuple(file.replace(os.sep, "/").rpartition("/")[2] for file in options.tools)
    keep = _hiding(options.keep, redactor, lambda _: WITHHELD)
    stored = recipe.to_dict()
    if redactor:
        stored |= {k: map_texts(v, redactor.redacted) for k, v in stored.items() if k in _WRITTEN}
    return BuildSettings(
        options=replace(options, recipe=None, faults=(), tools=tool_files, keep=keep),
        recipe=stored,
        splitter=Splitter(test_size=options.test_size, group_by=options.group_by),
        alpha=float(recipe.alpha),
        reader=reader,
        rewrite=resolve_rewrite(options),
    )


def _redactor(options: BuildOptions) -> Redactor | None:
    if options.allow_secrets and not options.redact:
        return None
    return Redactor(
        options.redact_pattern,
        options.redact_model,
        personal=options.redact,
        credentials=not options.allow_secrets,
    )


def _hiding(
    keep: Mapping[str, Sequence[str]], redactor: Redactor | None, hide: Callable[[str], str]
) -> dict[str, tuple[str, ...]]:
    def stored(path: str, text: str) -> str:
        field = {path.rpartition(".")[2]: text}  # a name such as `api_key` tells what it is
        return hide(text) if redactor and redactor.redacted(field) != field else text

    return {path: tuple(stored(path, text) for text in texts) for path, texts in keep.items()}


def _recipe(options: BuildOptions) -> Recipe:
    if options.only and options.recipe is not None:
        raise UsageError("--only builds its own recipe; give either --only or --recipe")
    if options.only:
        recipe = Recipe.only([name.strip() for name in options.only.split(",") if name.strip()])
    elif isinstance(options.recipe, Recipe):
        recipe = options.recipe
    else:
        recipe = load_recipe(_DEFAULT_RECIPE if options.recipe is None else options.recipe)
    recipe = with_faults(recipe, options.faults)
    return recipe if options.alpha is None else recipe.with_alpha(options.alpha)
