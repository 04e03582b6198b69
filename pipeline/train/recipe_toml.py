"""The next round's recipe as one TOML file, with its reasons as comments."""

import textwrap

from perturb.pipeline.text import printable
from perturb.pipeline.train.curriculum import NextRound
from perturb.transforms.recipe_files import recipe_toml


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
    return "\n".join([*comments, "", recipe_toml(next_round.recipe.to_dict())])
