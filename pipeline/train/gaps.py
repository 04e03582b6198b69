"""What an evaluation says about each transform."""

from collections.abc import Collection

from msgspec import Struct

from perturb.pipeline.live.evaluation import Evaluation
from perturb.pipeline.train.scheduler import Readiness, RiseRule
from perturb.schemas.errors import UsageError

CLEAN = "clean"
# The sandbox plays these on a task of their own, and that task with no trouble as `clean_write`.
_WRITES, _CLEAN_WRITE = ("uncertain_write", "stale_write"), "clean_write"


class SuccessGap(Struct, frozen=True):
    """`tasks` is the lower of its own and the clean count, or None if neither is given."""

    condition: str
    size: float
    tasks: int | None
    verdict: Readiness


def worst_gaps(
    evaluation: Evaluation, known: Collection[str], rule: RiseRule
) -> tuple[dict[str, SuccessGap], list[str]]:
    """Each transform's worst condition, and the conditions that no known transform teaches.

    A name is only compared with `known`: looking it up would import whatever module it names.
    """
    if (clean := evaluation.conditions.get(CLEAN)) is None:
        raise UsageError(
            f"the evaluation has no {CLEAN!r} condition, so no gap can be measured; "
            "evaluate again with it"
        )
    found: dict[str, list[SuccessGap]] = {}
    untaught = []
    for condition, scores in evaluation.conditions.items():
        name = scores.transform or condition
        if condition in (CLEAN, _CLEAN_WRITE):
            continue
        if name not in known:
            untaught.append(condition)
            continue
        usual = evaluation.conditions.get(_CLEAN_WRITE, clean) if name in _WRITES else clean
        tasks = min(filter(None, (usual.tasks, scores.tasks)), default=None)
        verdict = rule.judge(usual.success, scores.success, tasks)
        size = usual.success - scores.success
        found.setdefault(name, []).append(SuccessGap(condition, size, tasks, verdict))
    return {name: min(each, key=_worst_first) for name, each in found.items()}, untaught


def worst_false_refusals(evaluation: Evaluation, min_tasks: int) -> tuple[float, str]:
    """The highest rate, and its condition. An average would hide one kind of error refused."""
    measured = [("overall", evaluation.overall), *evaluation.conditions.items()]
    rates = [
        (scores.false_refusals or 0.0, name)
        for name, scores in measured
        if scores and not 0 < scores.tasks < min_tasks
    ]
    return max(rates, default=(0.0, ""))


def _worst_first(gap: SuccessGap) -> tuple[bool, float]:
    """A gap that was measured well counts before a larger one from too few tasks."""
    return gap.verdict is not Readiness.WIDE_GAP, -gap.size
