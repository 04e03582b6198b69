"""A result breaks off, and the agent asks again instead of guessing the rest."""

from perturb.schemas import jsontext
from perturb.schemas.analysis.purpose import works_locally
from perturb.schemas.claims import Claims
from perturb.schemas.model import Trajectory
from perturb.transforms.base import BuiltInTransform, Skip
from perturb.transforms.context import Situation
from perturb.transforms.editing.recovering import call_again
from perturb.transforms.editing.tool_uses import ToolUse, pick_use_to_retry

_SHORTEST = 24
_SHORTEST_IN_A_ROW = 80  # a real reply of a few bytes does not break off


class TruncatedOutput(BuiltInTransform, frozen=True):
    """Level 1 marks the cut, 2 leaves broken JSON, and 3 a warning among the remaining fields."""

    name = "truncated_output"
    family = "tool_noise"
    summary = "Cut JSON or missing fields; the agent asks again."

    def perturb(self, trajectory: Trajectory, situation: Situation) -> Trajectory | Skip:
        def suits(use: ToolUse) -> bool:
            is_long = len(use.step.result or "") >= _SHORTEST_IN_A_ROW
            return can_cut(use) and is_long and not works_locally(use.tool)

        use = pick_use_to_retry(trajectory, situation, suits, "no lookup has a result to cut")
        if isinstance(use, Skip):
            return use
        broken = cut(use.step.result or "", situation)
        retry = call_again(trajectory, use, [broken], "refetch", situation)
        claims = Claims(fault="unusable", failed=retry.failed, tool=use.tool.name)
        return self._label(retry.trajectory, claims)


def can_cut(use: ToolUse) -> bool:
    return use.reads and use.succeeded and len(use.step.result or "") >= _SHORTEST


def cut(result: str, situation: Situation) -> str:
    parsed, rng = jsontext.container(result), situation.rng
    if situation.level == 3 and isinstance(parsed, dict) and len(parsed) > 1:
        # The first field, mostly the id, stays. At least half of the rest goes.
        first, *rest = parsed.items()
        kept = [first, *rest[: rng.randint(0, len(rest) // 2)]]
        warning = situation.tool_line("output.partial")
        kept.insert(rng.randint(1, len(kept)), ("warning", warning))
        return situation.style.dumps(dict(kept), result)
    head = result[: max(8, int(len(result) * rng.uniform(0.2, 0.6)))].rstrip(": ")
    # Cut prose may look whole, so only JSON can do without a marker.
    if situation.level > 1 and parsed is not None:
        return head
    return f"{head} {situation.tool_line('output.truncated')}"
