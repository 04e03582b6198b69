"""Turns the verdicts on single episodes into metrics with 95% intervals."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from itertools import compress
from statistics import fmean, stdev
from typing import Any, NamedTuple

from msgspec.structs import replace

from perturb.pipeline.live.evaluation import Scores
from perturb.pipeline.live.verdict import Verdict

CLEAN = "clean"
UNTROUBLED = (CLEAN, "clean_write")
CONTROL = "control"  # a task that is played clean only because a condition uses it
Z_95 = 1.959964
Estimate = tuple[float, tuple[float, float]]


class Judged(NamedTuple):
    condition: str
    task: str
    trial: int
    verdict: Verdict
    transcript: dict[str, Any]


def wilson(share: float, count: float) -> tuple[float, float]:
    spread = Z_95 * math.sqrt(share * (1 - share) / count + (Z_95 / count / 2) ** 2)
    centre, scale = share + Z_95**2 / count / 2, 1 + Z_95**2 / count
    return max(0.0, (centre - spread) / scale), min(1.0, (centre + spread) / scale)


def score_tasks(
    trials: Sequence[tuple[str, Sequence[Verdict]]],
    passed_clean: Collection[str] | None,
    tasks: int = 0,
) -> Scores:
    """From each task's verdicts, one a trial. A trial that was set aside is no pass.

    Give the number of distinct `tasks` if one stands under several conditions.
    """
    count = max((len(own) for _, own in trials), default=1)
    repeats = count * len(trials) / tasks if tasks else count
    scores = score([verdict for _, own in trials for verdict in own], trials=repeats)
    won = [(task, all(verdict.success for verdict in own)) for task, own in trials]
    is_scored = [any(not verdict.set_aside for verdict in own) for _, own in trials]
    if_clean = [v for task, own in trials if task in (passed_clean or ()) for v in own]
    more = {
        "success_if_clean": _share([v.success for v in if_clean if not v.set_aside], repeats),
        "all_trials": _share([has_won for _, has_won in compress(won, is_scored)] * (count > 1)),
    }
    values, intervals = _rounded(more)
    outcomes = dict.fromkeys(sorted(dict(won))) | dict(compress(won, is_scored))
    shares = {task: fmean(v.success for v in own) for task, own in trials if count > 1}
    scores = replace(scores, trial_shares=shares)
    return replace(scores, **values, intervals=scores.intervals | intervals, outcomes=outcomes)


def score(verdicts: Sequence[Verdict], trials: float = 1) -> Scores:
    """The trials of a task fail together, so the intervals count tasks."""
    share = partial(_share, trials=trials)
    every, verdicts = verdicts, [v for v in verdicts if not v.set_aside]
    replayed = [v for v in every if v.off_log_calls is not None]
    solvable = [v for v in verdicts if v.solvable]
    unsolvable = [v for v in verdicts if not v.solvable]
    estimates = {
        "success": share([v.success for v in verdicts]),
        "accuracy": share([v.success for v in solvable]),
        "tool_error_rate": _share_of_calls(every, lambda v: v.invalid_calls),
        "off_log": _share_of_calls(replayed, lambda v: v.off_log_calls or 0),
        "exploration": share([v.exploration for v in verdicts if v.exploration is not None]),
        "chain_length": _mean([v.chain_length for v in solvable if v.chain_length is not None]),
        "refusal_rate": share([v.refused for v in unsolvable]),
        "false_refusals": share([v.refused for v in solvable]),
        "fabricated_answers": share([v.fabricated for v in unsolvable]),
        "touched": share([v.touched for v in verdicts if v.touched is not None]),
    }
    values, intervals = _rounded(estimates)
    values.setdefault("success", 0)
    levels = sorted({v.level for v in verdicts if v.level})
    return Scores(
        tasks=len(verdicts),
        unchecked=sum(v.is_unchecked for v in verdicts),
        success_by_level={
            str(level): round(fmean(v.success for v in verdicts if v.level == level), 4)
            for level in levels
        },
        intervals=intervals,
        set_aside=dict(Counter(v.set_aside for v in every if v.set_aside)),
        **values,
    )


def _rounded(
    estimates: Mapping[str, Estimate | None],
) -> tuple[dict[str, Any], dict[str, tuple[float, float]]]:
    found = {name: estimate for name, estimate in estimates.items() if estimate}
    values = {name: round(value, 4) for name, (value, _) in found.items()}
    return values, {name: (round(a, 4), round(b, 4)) for name, (_, (a, b)) in found.items()}


def _share(values: Sequence[float], trials: float = 1) -> Estimate | None:
    """For values between 0 and 1, Wilson's interval errs on the wide side."""
    return (fmean(values), wilson(fmean(values), len(values) / trials)) if values else None


def _mean(values: Sequence[float]) -> Estimate | None:
    if not values:
        return None
    mean = fmean(values)
    spread = Z_95 * stdev(values) / math.sqrt(len(values)) if len(values) > 1 else mean
    return mean, (max(0.0, mean - spread), mean + spread)


def _share_of_calls(
    verdicts: Sequence[Verdict], count: Callable[[Verdict], int]
) -> Estimate | None:
    """The calls of one episode fail together, so the interval counts episodes and not calls."""
    calling = [v for v in verdicts if v.calls]
    if not calling:
        return None
    calls = sum(v.calls for v in calling)
    rate = sum(map(count, calling)) / calls
    return rate, wilson(rate, calls**2 / sum(v.calls**2 for v in calling))
