"""A result breaks off, and the agent asks again instead of guessing the rest."""

from random import Random

from perturb.schemas import jsontext
from perturb.schemas.analysis.purpose import works_locally
from perturb.schemas.claims import Claims
from perturb.schemas.model import Trajectory
from perturb.transforms.base import Skip, Transform
from perturb.transforms.context import Context
from perturb.transforms.editing.recovering import call_again
from perturb.transforms.editing.tool_uses import ToolUse, pick_use_to_retry
from perturb.transforms.scene import Scene, scene_of

_SHORTEST = 24
_SHORTEST_IN_A_ROW = 80  # a real reply of a few bytes does not break off


class TruncatedOutput(Transform, frozen=True):
    """Level 1 marks the cut, 2 leaves broken JSON, and 3 a warning among the remaining fields."""

    name = "truncated_output"
    family = "tool_noise"
    summary = "Cut JSON or missing fields; the agent asks again."

    def apply(self, trajectory: Trajectory, rng: Random, context: Context) -> Trajectory | Skip:
        def suits(use: ToolUse) -> bool:
            is_long = len(use.step.result or "") >= _SHORTEST_IN_A_ROW
            return can_cut(use) and is_long and not works_locally(use.tool)

        use = pick_use_to_retry(trajectory, rng, context, suits, "no lookup has a result to cut")
        if isinstance(use, Skip):
            return use
        scene = scene_of(trajectory, self.level, rng, context)
        retry = call_again(trajectory, use, [cut(use.step.result or "", scene)], "refetch", scene)
        claims = Claims(fault="unusable", failed=retry.failed, tool=use.tool.name)
        return self._label(retry.trajectory, claims)


def can_cut(use: ToolUse) -> bool:
    return use.reads and use.succeeded and len(use.step.result or "") >= _SHORTEST


def cut(result: str, scene: Scene) -> str:
    parsed, rng = jsontext.container(result), scene.rng
    if scene.level == 3 and isinstance(parsed, dict) and len(parsed) > 1:
        # The first field, mostly the id, stays. At least half of the rest goes.
        first, *rest = parsed.items()
        kept = [first, *rest[: rng.randint(0, len(rest) // 2)]]
        warning = scene.tool_line("output.partial")
        kept.insert(rng.randint(1, len(kept)), ("warning", warning))
        return scene.style.dumps(dict(kept), result)
    head = result[: max(8, int(len(result) * rng.uniform(0.2, 0.6)))].rstrip(": ")
    # Cut prose may look whole, so only JSON can do without a marker.
    if scene.level > 1 and parsed is not None:
        return head
    return f"{head} {scene.tool_line('output.truncated')}"
