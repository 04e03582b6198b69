"""The next round's recipe as one TOML file, with its reasons as comments."""

import re
import textwrap
from typing import Any

import tomli_w

from perturb.pipeline.text import printable
from perturb.pipeline.train.curriculum import NextRound
from perturb.transforms.recipe_files import recipe_toml

_BARE = re.compile(r"[A-Za-z0-9_-]+")


def round_toml(next_round: NextRound) -> str:
    reasons = [f"{one.transform}: {one.action}; {one.reason}" for one in next_round.decisions]
    comments = ["# Written by `perturb curriculum`."]
    for group in (reasons, next_round.remarks):
        comments += ["#"] * bool(group)
        for text in group:
            # The evaluation's names are in it, and a line break would end the comment.
            comments += textwrap.wrap(
                printable(text), 100, initial_indent="# ", subsequent_indent="#     "
            )
    settings = next_round.recipe.to_dict()
    steps = ["[steps]", *_pairs(settings.pop("steps"), "")]
    return "\n".join([*comments, "", recipe_toml(settings), *steps, ""])


def _pairs(table: dict[str, Any], indent: str) -> list[str]:
    given = {key: value for key, value in table.items() if value is not None}  # TOML has no null
    return [
        f"{k if _BARE.fullmatch(k) else _inline(k)} = {_inline(v, indent)}"
        for k, v in given.items()
    ]


def _inline(value: Any, indent: str = "") -> str:
    """A step a line, as people write recipes. The library would give each a table's header."""
    if isinstance(value, dict):
        return "{ " + ", ".join(_pairs(value, indent)) + " }"
    if not isinstance(value, list):
        return tomli_w.dumps({"v": value}).removeprefix("v = ").strip()
    inner = indent + "    "
    items = [_inline(item, inner) for item in value]
    if all(isinstance(item, int) for item in value):
        return f"[{', '.join(items)}]"
    return "[\n" + "".join(f"{inner}{item},\n" for item in items) + indent + "]"
