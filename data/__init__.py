"""Recipes, the lexicon, wording banks and the sample corpus, as data files."""

import re
import tomllib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

__all__: list[str] = []

ROOT = Path(__file__).parent
_TERM = re.compile(r"(?<!\?P)<([a-z_]+)>")


@cache
def read_toml(name: str) -> dict[str, Any]:
    """A bundled TOML file. The result is shared, so callers must not change it."""
    return tomllib.loads((ROOT / name).read_text(encoding="utf-8"))


def patterns_in(file: str, flags: int = 0) -> Callable[[str], re.Pattern[str]]:
    """Gives a file's `patterns` by name. Line breaks are dropped, and `<term>` is of `words`."""

    def spelt_out(source: str) -> str:
        words = read_toml(file)["words"]
        return _TERM.sub(lambda term: f"(?:{spelt_out(words[term[1]])})", source.replace("\n", ""))

    return cache(lambda name: re.compile(spelt_out(read_toml(file)["patterns"][name]), flags))
