"""Recipes as TOML, with the wording, lexicon and faults files that they name."""

import json
import tomllib
from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec
import tomli_w
from msgspec.structs import replace

from perturb.data import ROOT
from perturb.schemas import jsontext
from perturb.schemas.errors import UsageError
from perturb.transforms.faults.model import Faults
from perturb.transforms.faults.own_faults import read_faults
from perturb.transforms.recipe import Recipe


def shipped_recipes() -> list[str]:
    return sorted(path.stem for path in (ROOT / "recipes").glob("*.toml"))


def load_recipe(name_or_path: str | PathLike[str]) -> Recipe:
    is_shipped = isinstance(name_or_path, str) and name_or_path in shipped_recipes()
    path = ROOT / "recipes" / f"{name_or_path}.toml" if is_shipped else Path(name_or_path)
    if not path.is_file():
        choices = ", ".join(shipped_recipes())
        raise UsageError(f"unknown recipe {str(path)!r}; give a TOML file or one of: {choices}")
    settings = {"name": path.stem, **read_toml_file(path)}
    readers = {"wording": read_toml_file, "lexicon": read_toml_file, "faults": _faults_file}
    try:
        for key, read in readers.items():
            names = settings.get(key)
            names = [names] if isinstance(names, str) else names
            if isinstance(names, list):
                settings[key] = _merged(read(path.parent / str(name)) for name in names)
        return Recipe.from_dict(settings)
    except UsageError as error:
        raise UsageError(f"{path.name}: {error}") from None


def faults_in(files: Sequence[str]) -> Faults:
    return read_faults(_merged(_faults_file(Path(file)) for file in files))


def with_faults(recipe: Recipe, files: Sequence[str]) -> Recipe:
    """The recipe with the entries of these faults files added to its own."""
    tables = [recipe.to_dict().get("faults", {}), *(_faults_file(Path(file)) for file in files)]
    return replace(recipe, faults=read_faults(_merged(tables)))


def recipe_toml(settings: dict[str, Any]) -> str:
    """A recipe's plain form as one file, without the settings that are off."""
    tables = {
        key: {k: v for k, v in settings.get(key, {}).items() if v} for key in ("tools", "language")
    }
    given = {key: value for key, value in (settings | tables).items() if value not in ("", {})}
    return tomli_w.dumps(_without_nulls(given))


def _without_nulls(value: Any) -> Any:
    """TOML has no null."""
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_without_nulls(item) for item in value if item is not None]
    return value


def _faults_file(path: Path) -> Any:
    """Its checked entries, as plain tables."""
    tables = read_toml_file(path)
    try:
        faults = read_faults(tables)
    except UsageError as error:
        raise UsageError(f"{path.name}: {error}") from None
    # In a draft from `perturb faults`, every entry may be a comment.
    if faults == Faults() and b"[[fault]]" not in path.read_bytes().replace(b"\0", b""):
        raise UsageError(f"{path.name} has no [[fault]] and no [[migration]]")
    return jsontext.loads(msgspec.json.encode(faults))


def _merged(tables: Iterable[dict[str, Any]]) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for key, value in (item for table in tables for item in table.items()):
        present = merged.get(key)
        if isinstance(present, dict) and isinstance(value, dict):
            value = _merged([present, value])
        elif isinstance(present, list) and isinstance(value, list):
            value = present + value
        merged[key] = value
    return merged


def read_toml_file(path: Path) -> dict[str, Any]:
    try:
        raw = path.read_bytes()
        text = raw.decode(json.detect_encoding(raw))
        return tomllib.loads(text.replace("\r\n", "\n").replace("\r", "\n"))
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise UsageError(f"{path.name} is not UTF-8 (byte {error.start}); save it so") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{path.name} is not valid TOML: {error}") from None
