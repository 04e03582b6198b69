"""Says whether an evaluation is good enough, for CI."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean

from perturb.pipeline.evaluate.metrics import Z_95
from perturb.pipeline.live.evaluation import Evaluation, Scores
from perturb.pipeline.text import plural
from perturb.schemas.errors import UsageError

NOT_COMPARABLE = (
    "the release that judged them, so their scores are not comparable; evaluate the older again"
)


def thresholds(given: Sequence[str]) -> dict[str, float]:
    """From texts such as `0.8` or `fatal_error=0.95`. A bare share is for `overall`."""
    least = {}
    for text in given:
        name, _, share = text.rpartition("=")
        try:
            least[name.strip() or "overall"] = number = float(share)
        except ValueError:
            number = math.nan
        if not 0 <= number <= 1:
            raise UsageError(
                f"--fail-under takes SHARE or CONDITION=SHARE, from 0 to 1, not {text!r}"
            )
    return least


def shortfalls(
    result: Evaluation, least: Mapping[str, float], baseline: Evaluation | None
) -> Iterator[str]:
    played = result.conditions | {"overall": result.overall or Scores(success=0)}
    for name, bound in least.items():
        if (scores := played.get(name)) is None:
            yield f"{name} was not played"
            continue
        # Or an agent could pass by leaving the log wherever it would fail.
        unscored = sum(scores.set_aside.values())
        share = scores.success * (scores.tasks / (scores.tasks + unscored) if unscored else 1)
        if share < bound:
            aside = f", counting {plural(unscored, 'unscored episode')} as failed" * bool(unscored)
            yield f"{name} success is {share:.1%}, under {bound:.1%}{aside}"
    if baseline is not None:
        yield from _drops(result, baseline)


def _drops(result: Evaluation, baseline: Evaluation) -> Iterator[str]:
    changes: defaultdict[str, list[float]] = defaultdict(list)
    by_task: defaultdict[str, list[float]] = defaultdict(list)
    has_older = False
    for name in (name for name in result.conditions if name in baseline.conditions):
        now, then = result.conditions[name], baseline.conditions[name]
        for task in then.outcomes.keys() & now.outcomes.keys():
            # A task that passed, and now has no verdict, is lost as well.
            change = _share(now, task) - _share(then, task)
            changes[name].append(change)
            by_task[task].append(change)
        # An earlier release kept no outcomes, or gave its tasks other ids.
        if name not in changes and (not then.outcomes or baseline.rules != result.rules):
            has_older = True
            if now.success < then.intervals.get("success", (then.success,))[0]:
                yield f"{name} fell from {then.success:.1%} to {now.success:.1%}"
    if not (changes or has_older):
        raise UsageError("--baseline has no task in common with this result; use the same inputs")
    if len(changes) > 1:  # a task is played under many conditions, so it counts once in the whole
        changes["overall"] = [fmean(own) for own in by_task.values()]
    for name, differences in changes.items():
        if (margin := _margin(differences)) < -(mean := fmean(differences)):
            yield f"{name} fell by {-mean:.1%} ± {margin:.1%} on {plural(len(differences), 'task')}"


def _share(scores: Scores, task: str) -> float:
    return scores.trial_shares.get(task, bool(scores.outcomes[task]))


def _margin(differences: Sequence[float]) -> float:
    """Of the 95% interval. Half a change each way is added, or a few tasks would seem certain."""
    count = len(differences) + 2
    squares, mean = sum(d * d for d in differences) + 1, sum(differences) / count
    return Z_95 * math.sqrt(max(squares / count - mean**2, 0) / count)
