"""Arguments move inside one object, and the agent goes by the schema."""

from msgspec.structs import replace

from perturb.schemas.analysis.habits import split_thought
from perturb.schemas.analysis.purpose import purpose
from perturb.schemas.analysis.references import occurs, refers_to
from perturb.schemas.analysis.results import is_error
from perturb.schemas.claims import Claims
from perturb.schemas.model import Tool, ToolCall, Trajectory
from perturb.transforms.base import BuiltInTransform, Skip
from perturb.transforms.context import Context, Situation
from perturb.transforms.editing.messages import edit_calls
from perturb.transforms.editing.parameters import is_editable


class NestParameters(BuiltInTransform, frozen=True):
    """Level 1 wraps every tool's arguments alike, and 2 only some. At 3, writes differ."""

    name = "nest_parameters"
    family = "symbolic"
    summary = "Arguments move inside one object, as under `params` or `body`; the schema shows it."
    may_follow_refusal = True

    def perturb(self, trajectory: Trajectory, situation: Situation) -> Trajectory | Skip:
        if any(label.claims.parameter for label in trajectory.perturbations if label.claims.failed):
            return Skip("a notice names an argument by its old place")
        tools = [t for t in trajectory.tools if _can_nest(t, trajectory, situation.context)]
        called = {step.call.name for step in trajectory.steps}
        if not (used := [tool for tool in tools if tool.name in called]):
            return Skip("no called tool has arguments that can move")
        thoughts = "\n".join(split_thought(message)[0] for message in trajectory.messages)
        if any(occurs(thoughts, name) for tool in used for name in tool.properties):
            return Skip("the agent's reasoning plans the arguments in their old place")
        if self.level == 2:
            kept = situation.rng.choice(used)
            tools = [tool for tool in tools if tool is kept or situation.rng.random() < 0.5]
        usual, other = (situation.line("name.wrapper", "en") for _ in range(2))
        keys = {t.name: usual if self.level < 3 or purpose(t).reads else other for t in tools}
        row = edit_calls(trajectory, 0, lambda call: nested(call, keys.get(call.name)))
        row = replace(row, tools=tuple(_wrapped(tool, keys.get(tool.name)) for tool in row.tools))
        return self._label(row, Claims(tools=[*keys]))


def nested(call: ToolCall, key: str | None) -> ToolCall:
    return replace(call, arguments={key: call.arguments}) if key else call


def _wrapped(tool: Tool, key: str | None) -> Tool:
    schema = {"type": "object", "properties": {key: tool.parameters}, "required": [key]}
    return replace(tool, parameters=schema) if key else tool


def _can_nest(tool: Tool, row: Trajectory, context: Context) -> bool:
    """A prompt that names the tool, or an error of its own, may show how it was called."""
    is_flat = any(
        s.get("type") != "object" for s in tool.properties.values() if isinstance(s, dict)
    )
    own_errors = (
        is_error(step.result or "")
        for step in row.steps
        if step.call.name == tool.name and step.answer not in row.failed_results
    )
    return (
        is_flat
        and purpose(tool).does_task
        and is_editable(tool.parameters)
        and not context.is_protected(tool)
        and not any(refers_to(m.content, tool.name) for m in row.messages if m.role == "system")
        and not any(own_errors)
    )
