"""The answer is buried in logs and unrelated fields, and the agent carries on."""

from collections.abc import Sequence
from random import Random
from typing import Any, Literal

from perturb.data import read_toml
from perturb.schemas import jsontext
from perturb.schemas.analysis.purpose import works_locally
from perturb.schemas.claims import Claims
from perturb.schemas.model import Step, Tool, Trajectory
from perturb.transforms.base import BuiltInTransform, Skip
from perturb.transforms.context import Context, Situation
from perturb.transforms.editing.messages import set_results
from perturb.transforms.editing.speech import marked
from perturb.transforms.editing.tool_uses import results_of_one_tool
from perturb.transforms.faults.printing import fill, request_slots, tool_slots
from perturb.transforms.faults.systems import harmless_texts

_SHARE_WITH_WARNINGS = 0.3


class RedundantOutput(BuiltInTransform, frozen=True):
    """Level 1 adds fields beside the answer, 2 nests it among them, and 3 adds a log too.

    Some of the noise looks like trouble: an empty `error`, a warning, or a retry that worked.
    """

    name = "redundant_output"
    family = "tool_noise"
    summary = "The answer is buried in logs and harmless warnings; the agent carries on."

    def perturb(self, trajectory: Trajectory, situation: Situation) -> Trajectory | Skip:
        if any(label.name == self.name for label in trajectory.perturbations):
            return Skip("the row's service has its noise already")
        if any(works_locally(tool) == "shell" for tool in trajectory.tools):
            return Skip("a workspace prints no service's logs")
        steps = results_of_one_tool(trajectory, jsontext.container, situation)
        if not steps and self.level == 3:  # only a log can stand beside plain text
            steps = results_of_one_tool(trajectory, bool, situation)
        if not steps:
            return Skip("no result has a place for noise")
        tool = trajectory.tools_by_name[steps[0].call.name]
        buried = set_results(trajectory, steps, bury(steps, tool, situation))
        return self._label(buried, Claims(reshaped=[tool.name]), steps[0].answer)


def bury(steps: Sequence[Step], tool: Tool, situation: Situation) -> list[str]:
    """One tool's results amid noise. Each has the same keys, as one service would give them."""
    layout = situation.rng.getrandbits(64)
    kind: Literal["logs", "warnings"] = "logs" if situation.level > 1 else "warnings"
    alarm = _harmless(kind, tool, situation.rng, situation.context).split("\n")
    # A warning stays, but an incident on every call would be a broken service.
    later = alarm if kind == "warnings" else []
    return [
        _buried(step.result or "", later if at else alarm, tool, Random(layout), situation)
        for at, step in enumerate(steps)
    ]


def _buried(result: str, alarm: list[str], tool: Tool, layout: Random, situation: Situation) -> str:
    level, rng, parsed = situation.level, situation.rng, jsontext.container(result)
    if parsed is None and level == 1:
        return "\n".join([result, *alarm])
    logs = _opening_logs(tool, situation) + alarm
    if parsed is None:
        return "\n".join([*logs, result])
    status = jsontext.loads(_harmless("fields", tool, layout, situation.context))
    metadata = _unrelated_fields(level + 1, layout, rng)
    extra: dict[str, Any] = {} if "meta" in status else {"metadata": metadata}
    if level == 3:
        extra[_noise_choice("log_keys", layout)] = logs
    elif layout.random() < _SHARE_WITH_WARNINGS:
        extra["warnings"] = [_harmless("warnings", tool, layout, situation.context)]
    is_flat = level == 1 and isinstance(parsed, dict) and parsed.keys().isdisjoint(status | extra)
    answer = dict(parsed) if is_flat else {_noise_choice("data_keys", layout): parsed}
    # Errors open with such keys as `error`, so some good results must too.
    fields = status | answer | extra if layout.random() < 0.6 else answer | status | extra
    return situation.style.dumps(fields, result)


def _noise_choice(key: str, rng: Random) -> str:
    choice: str = rng.choice(read_toml("noise.toml")[key])
    return choice


def _opening_logs(tool: Tool, situation: Situation) -> list[str]:
    """The harmless lines with which a request starts."""
    rng = situation.rng
    drawn = (
        situation.line("error.noise", "en", tool=marked(tool.name), **_random_slots(rng))
        for _ in range(rng.randint(1, 2))
    )
    return [f"{_noise_choice('levels', rng)} {text}" for text in dict.fromkeys(drawn)]


def _harmless(
    kind: Literal["fields", "logs", "warnings"], tool: Tool, rng: Random, context: Context
) -> str:
    """Something that looks like trouble and is none."""
    slots = tool_slots(tool, "") | request_slots(rng) | {"tool": marked(tool.name)}
    return fill(rng.choice(harmless_texts(context.test_wording)[kind]), slots)


def _unrelated_fields(count: int, layout: Random, rng: Random) -> dict[str, str | int]:
    """`layout` chooses the fields, and `rng` their values."""
    fields = layout.sample(sorted(read_toml("noise.toml")["fields"].items()), count)
    filled = {key: value.format(**_random_slots(rng)) for key, value in fields}
    return {key: int(text) if key.endswith("_ms") else text for key, text in filled.items()}


def _random_slots(rng: Random) -> dict[str, str]:
    return {"number": str(rng.randint(2, 96)), "hex": f"{rng.getrandbits(40):010x}"}
