"""Draws the success of several results, by condition, as a self-contained SVG."""

from collections.abc import Mapping

from perturb.pipeline.evaluate.layout import clipped, rows_by_tier
from perturb.pipeline.live.evaluation import Evaluation
from perturb.pipeline.pages import page_environment

_LONGEST_CONDITION, _LONGEST_NAME = 26, 90


def comparison_chart(named: Mapping[str, Evaluation]) -> str:
    results = list(named.values())
    rows = rows_by_tier(results, _LONGEST_CONDITION)
    if any(result.overall for result in results):
        rows += [("All conditions", []), ("overall", [result.overall for result in results])]
    names = [clipped(name, _LONGEST_NAME) for name in named]
    svg = page_environment().get_template("comparison.svg").render(names=names, rows=rows)
    return svg.translate({0xFFFE: 0xFFFD, 0xFFFF: 0xFFFD})  # XML cannot hold these two
