"""Prints the scores of one evaluation, or of several side by side."""

import math
import sys
from collections.abc import Callable, Mapping, Sequence
from itertools import chain

from rich.cells import cell_len

from perturb.data import read_toml
from perturb.pipeline.cli.terminal import say, say_wrapped
from perturb.pipeline.evaluate.display import clipped, remarks, rows_by_tier
from perturb.pipeline.evaluate.gate import NOT_COMPARABLE
from perturb.pipeline.live.evaluation import Evaluation, Scores

_METRICS = read_toml("reports.toml")["metrics"]
_WIDEST = 110
_LONGEST_CONDITION = 24
_MOST_WITH_INTERVALS = 4
_MOST_SIDE_BY_SIDE = 10
_COMPARABLE = ("size", "seed", "tasks", "level", "judge_model")


def say_scores(evaluation: Evaluation) -> None:
    """A metric that no condition has gets no column."""
    every = [*evaluation.conditions.values(), *filter(None, [evaluation.overall])]
    metrics = [name for name in _METRICS if any(getattr(s, name) is not None for s in every)]
    if {"success_if_clean", "all_trials"} & {*metrics}:  # these say more, and the table is full
        metrics = [name for name in metrics if name not in ("accuracy", "refusal_rate")]

    def cells(scores: Scores | None) -> list[str]:
        assert scores  # a single result has each of its own conditions
        lead = [
            f"{scores.tasks:,}",
            f"{scores.success:.1%}" if scores.tasks or not scores.set_aside else "-",
            _interval(scores) or "-",
        ]
        return lead + [_metric(scores, name) for name in metrics]

    headings = [("", "tasks"), ("", "success"), ("95%", "interval")]
    headings += [_METRICS[name] for name in metrics]
    _say_by_tier([evaluation], headings, cells)
    for remark in remarks(evaluation):
        say_wrapped("", remark)


def say_comparison(named: Mapping[str, Evaluation]) -> None:
    """Success in each result. Intervals are shown where they fit."""
    has_intervals = len(named) <= _MOST_WITH_INTERVALS

    def cells(scores: Scores | None) -> list[str]:
        success = f"{scores.success:.1%}" if scores else "-"
        interval = f"({_interval(scores)})" if scores and _interval(scores) else ""
        return [f"{success} {interval:>9}" if has_intervals else success]

    say("Success, with its 95% interval" if has_intervals else "Success")
    names, results = [clipped(name, _WIDEST - 6) for name in named], list(named.values())
    narrowest = len(cells(Scores(success=1))[0])
    needed = sum(2 + max(cell_len(name), narrowest) for name in names)
    if needed > _WIDEST - _LONGEST_CONDITION - 2:
        for number, name in enumerate(names, 1):
            say(f"[{number}] {name}")
        names = [f"[{number}]" for number in range(1, len(names) + 1)]
    for start in range(0, len(names), _MOST_SIDE_BY_SIDE):
        part = slice(start, start + _MOST_SIDE_BY_SIDE)
        say()
        headings = [("", name) for name in names[part]]
        _say_by_tier(results[part], headings, cells)
    for difference in _differences(results):
        say(f"warning: the results differ in {difference}", sys.stderr)


def _differences(results: Sequence[Evaluation]) -> list[str]:
    values: dict[str, list[object]] = {"kind": [result.kind for result in results]}
    values |= {key: [result.settings.get(key) for result in results] for key in _COMPARABLE}
    found = [
        f"{key}: {', '.join('not set' if value is None else str(value) for value in each)}"
        for key, each in values.items()
        if any(value != each[0] for value in each)
    ]
    if len({result.rules for result in results}) > 1:
        found.append(NOT_COMPARABLE)
    with_overall = {frozenset(result.conditions) for result in results if result.overall}
    if len(with_overall) > 1:
        found.append("their conditions, so their overall scores cover different tasks")
    return found


def _say_by_tier(
    results: Sequence[Evaluation],
    headings: Sequence[tuple[str, str]],
    cells: Callable[[Scores | None], list[str]],
) -> None:
    """A row of one cell is a title."""
    upper, lower = (list(line) for line in zip(*headings, strict=True))
    rows = [["", *upper]] * any(upper) + [["condition", *lower]]
    for label, found in rows_by_tier(results, _LONGEST_CONDITION):
        rows.append([f"  {label}", *chain(*map(cells, found))] if found else [label])
    if any(result.overall for result in results):
        rows += [[""], ["overall", *chain(*(cells(result.overall) for result in results))]]
    full = [row for row in rows if len(row) > 1]
    widths = [max(map(cell_len, column)) for column in zip(*full, strict=True)]
    # Only the widest of tables has to do with one space between its columns.
    gap = "  " if sum(widths) + 2 * len(headings) <= _WIDEST else " "
    for first, *rest in rows:
        padded = [" " * (w - cell_len(c)) + c for c, w in zip(rest, widths[1:], strict=False)]
        say(gap.join([first + " " * (widths[0] - cell_len(first)), *padded]).rstrip())


def _interval(scores: Scores) -> str:
    """Rounded outwards, so that it never looks narrower than it is."""
    if "success" not in scores.intervals:
        return ""
    low, high = (round(min(1, max(0, bound)) * 100, 6) for bound in scores.intervals["success"])
    return f"{math.floor(low)}-{math.ceil(high)}%"


def _metric(scores: Scores, name: str) -> str:
    value = getattr(scores, name)
    if value is None:
        return "-"
    return f"{value:.2f}" if name in ("exploration", "chain_length") else f"{value:.1%}"
