"""Shows results: the rows and remarks of a table, a chart, and a page."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

from rich.cells import cell_len

from perturb.data import read_toml
from perturb.pipeline.evaluate.metrics import Judged
from perturb.pipeline.live.evaluation import Evaluation, Scores
from perturb.pipeline.pages import frame, page_environment
from perturb.pipeline.text import plural, printable
from perturb.schemas import jsontext

_TITLES = read_toml("reports.toml")["tiers"]
_SET_ASIDE = read_toml("reports.toml")["set_aside"]
_LONGEST_CONDITION, _LONGEST_NAME = 26, 90
_SHOWN_A_CONDITION = 8


def remarks(evaluation: Evaluation) -> Iterator[str]:
    """What a reader must know to trust the figures."""
    overall = evaluation.overall or Scores(success=0)
    for reason, count in overall.set_aside.items():
        yield f"Not scored: {plural(count, 'episode')} {_SET_ASIDE.get(reason, printable(reason))}"
    if overall.unchecked:
        yield (
            f"Not checked: what the reply means, in {plural(overall.unchecked, 'episode')} that "
            "passed. A wrong policy, or a fact mixed up, can pass until a model at --judge-url "
            "reads it. Claimed writes are found in English and Chinese only."
        )
    if evaluation.resumed:
        yield f"Resumed: {plural(evaluation.resumed, 'episode')} came from an earlier try."


def rows_by_tier(
    evaluations: Sequence[Evaluation], widest: int
) -> list[tuple[str, list[Scores | None]]]:
    """Each condition with its scores in each result. A title is a row with no scores.

    The first result that has a condition decides its tier.
    """
    tiers: dict[str, int] = {}
    for evaluation in evaluations:
        for name, scores in evaluation.conditions.items():
            tiers.setdefault(name, scores.tier)
    rows: list[tuple[str, list[Scores | None]]] = []
    in_order = sorted(tiers, key=lambda name: (tiers[name], name != "clean"))
    for tier, names in groupby(in_order, tiers.__getitem__):
        rows.append((_TITLES.get(str(tier), f"Tier {tier}"), []))
        for name in names:
            rows.append((clipped(name, widest), [one.conditions.get(name) for one in evaluations]))
    return rows


def clipped(name: str, most: int) -> str:
    """Without its middle if need be, since names that are alike differ at one end."""
    name = printable(name)
    if cell_len(name) <= most:
        return name
    head, tail = name[: most // 2], name[-most // 2 :]
    while cell_len(head + tail) > most - 3:
        head, tail = (head[:-1], tail) if len(head) >= len(tail) else (head, tail[1:])
    return f"{head}...{tail}"


def comparison_chart(named: Mapping[str, Evaluation]) -> str:
    """The success of several results, by condition, as a self-contained SVG."""
    results = list(named.values())
    rows = rows_by_tier(results, _LONGEST_CONDITION)
    if any(result.overall for result in results):
        rows += [("All conditions", []), ("overall", [result.overall for result in results])]
    names = [clipped(name, _LONGEST_NAME) for name in named]
    svg = page_environment().get_template("comparison.svg").render(names=names, rows=rows)
    return svg.translate({0xFFFE: 0xFFFD, 0xFFFF: 0xFFFD})  # XML cannot hold these two


class Failures:
    """The first few of each condition, for the page."""

    def __init__(self) -> None:
        self.kept: defaultdict[str, list[dict[str, Any]]] = defaultdict(list)

    def add(self, judged: Judged) -> None:
        name, task, _, verdict, transcript = judged
        if not verdict.success and len(self.kept[name]) < _SHOWN_A_CONDITION:
            turns = transcript.get("messages") or [transcript["before"], transcript["turn"]]
            shown = {"task": task, "verdict": verdict, "expected": transcript["expected"]}
            self.kept[name].append(shown | {"turns": turns})


def render_evaluation(evaluation: Evaluation, failures: Failures) -> str:
    """One HTML page with the conditions and some failed transcripts."""
    environment = page_environment()
    environment.filters["json"] = jsontext.dumps
    template = environment.get_template("evaluation.html")
    notes = [*remarks(evaluation)]
    return template.render(**frame(), result=evaluation, failures=failures.kept, remarks=notes)
