"""The answer is buried in logs and unrelated fields, and the agent carries on."""

from collections.abc import Sequence
from random import Random
from typing import Any

from perturb.schemas import jsontext
from perturb.schemas.analysis.purpose import works_locally
from perturb.schemas.claims import Claims
from perturb.schemas.model import Step, Tool, Trajectory
from perturb.transforms.base import Skip, Transform
from perturb.transforms.context import Context
from perturb.transforms.editing.messages import set_results
from perturb.transforms.editing.noise import among_logs, harmless, noise_choice, unrelated_fields
from perturb.transforms.editing.reshaping import results_of_one_tool
from perturb.transforms.editing.speech import marked
from perturb.transforms.scene import Scene, scene_of

_SHARE_WITH_WARNINGS = 0.3


class RedundantOutput(Transform, frozen=True):
    """Level 1 adds fields beside the answer, 2 nests it among them, and 3 adds a log too.

    Some of the noise looks like trouble: an empty `error`, a warning, or a retry that worked.
    """

    name = "redundant_output"
    family = "tool_noise"
    summary = "The answer is buried in logs and harmless warnings; the agent carries on."

    def apply(self, trajectory: Trajectory, rng: Random, context: Context) -> Trajectory | Skip:
        steps = results_of_one_tool(trajectory, bool, rng, context)
        if not steps:
            return Skip("no call has a result")
        scene = scene_of(trajectory, self.level, rng, context)
        tool = trajectory.tools_by_name[steps[0].call.name]
        if works_locally(tool):
            return Skip("a local tool prints no service's logs")
        buried = set_results(trajectory, steps, bury(steps, tool, scene))
        return self._label(buried, Claims(reshaped=[tool.name]), steps[0].answer)


def bury(steps: Sequence[Step], tool: Tool, scene: Scene) -> list[str]:
    """One tool's results amid noise. Each has the same keys, as one service would give them."""
    layout = scene.rng.getrandbits(64)
    return [_buried(step.result or "", tool, Random(layout), scene) for step in steps]


def _buried(result: str, tool: Tool, layout: Random, scene: Scene) -> str:
    level, rng, parsed = scene.level, scene.rng, jsontext.container(result)
    alarm = harmless("logs" if level > 1 else "warnings", tool, rng, scene.context).split("\n")
    if parsed is None and level == 1:
        return "\n".join([result, *alarm])
    logs = among_logs(alarm, marked(tool.name), rng, scene.context)
    if parsed is None:
        return "\n".join([*logs, result])
    status = jsontext.loads(harmless("fields", tool, layout, scene.context))
    metadata = unrelated_fields(level + 1, layout, rng)
    extra: dict[str, Any] = {} if "meta" in status else {"metadata": metadata}
    if level == 3:
        extra[noise_choice("log_keys", layout)] = logs
    elif layout.random() < _SHARE_WITH_WARNINGS:
        extra["warnings"] = [harmless("warnings", tool, layout, scene.context)]
    is_flat = level == 1 and isinstance(parsed, dict) and parsed.keys().isdisjoint(status | extra)
    answer = dict(parsed) if is_flat else {noise_choice("data_keys", layout): parsed}
    # Errors open with such keys as `error`, so some good results must too.
    fields = status | answer | extra if layout.random() < 0.6 else answer | status | extra
    return scene.style.dumps(fields, result)
