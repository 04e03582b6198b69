"""The agent's ways on after a bad result: the same call, other arguments, or the tool's twin."""

import re
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

from msgspec.structs import replace

from perturb.schemas import jsontext
from perturb.schemas.analysis.references import refers_to
from perturb.schemas.analysis.results import is_error
from perturb.schemas.claims import Claims
from perturb.schemas.model import Tool, ToolCall, Trajectory
from perturb.transforms.base import BuiltInTransform, Skip
from perturb.transforms.context import Situation
from perturb.transforms.editing.lookalikes import amended, move_calls, with_near_miss, with_twin
from perturb.transforms.editing.messages import Retry, edit_calls, edit_message, fail_and_call_again
from perturb.transforms.editing.renaming import can_rename
from perturb.transforms.editing.speech import Voice, marked
from perturb.transforms.editing.tool_uses import ToolUse, pick_use_to_retry
from perturb.transforms.editing.toolbox import TwinRole, can_have_twin
from perturb.transforms.faults.drawing import draw_notice
from perturb.transforms.faults.model import Subject, Wanted
from perturb.transforms.language.forms import Mend
from perturb.transforms.language.naming import describes_itself

# What a server cannot say of a name that the tool's schema lists.
_NEVER_WAS = re.compile(
    r"(?i)unknown|recogni[sz]ed|unexpected k|no (?:such|match|enum)|not (?:found|exist|a )"
    r'|(?:un|not )supported|"(?:allowed|options|valid)"'
)
_TRIES = 12

Arguments = dict[str, Any]


class Trouble(NamedTuple):
    """What the dead tool returns to each call of `use` in `row`, which may have gained a retry."""

    row: Trajectory
    use: ToolUse
    results: list[str]
    claims: Claims


def call_again(
    row: Trajectory, use: ToolUse, results: list[str], move: str, situation: Situation, **slots: str
) -> Retry:
    """The first calls of `use` get `results`, and are made again. `move` names the lines."""
    turn, steps = use.step.turn, use.steps[: len(results)]
    voice = Voice(row, use.tool, use.step.call, turn, situation)
    error = results[0] if is_error(results[0]) else ""
    speech = voice.before_call(move, turn, None, error, **slots)
    return fail_and_call_again(row, steps, results, speech, situation)


def as_first_sent(row: Trajectory, turn: int, mend: Mend) -> Trajectory:
    """The row with the one call of message `turn` as it was before `mend`."""
    (call,) = row.messages[turn].tool_calls
    return edit_message(
        row, turn, tool_calls=(replace(call, arguments=mend.undone(call.arguments)),)
    )


def switch_arguments(
    row: Trajectory,
    use: ToolUse,
    fault: Subject,
    edit: Callable[[Arguments], Arguments],
    situation: Situation,
    old: str,
    new: str,
    parameter: str = "",
) -> tuple[Trajectory, Claims]:
    """A notice retires a value or a parameter, and the tool's later calls go through `edit`."""

    def edited(call: ToolCall) -> ToolCall:
        return replace(call, arguments=edit(call.arguments)) if call.name == use.tool.name else call

    is_listed = fault == "parameter" or f'"{old}"' in jsontext.dumps(use.tool.parameters)
    for _ in range(_TRIES):
        notice = draw_notice(fault, use, situation, old, new, parameter)
        if not (is_listed and _NEVER_WAS.search(notice.template)):
            break
    said = {"parameter": marked(parameter), "old": old, "new": new}
    slots = said if parameter else {"old": marked(old), "new": marked(new)}
    retry = call_again(row, use, notice.results(use), f"switch_{fault}", situation, **slots)
    claims = notice.claims(fault=fault, failed=retry.failed, tool=use.tool.name)
    return edit_calls(retry.trajectory, retry.turn, edited), claims


class SwitchToTwin(BuiltInTransform, frozen=True):
    """A tool stops working at its first use, and the agent moves to its twin for good."""

    _role: ClassVar[TwinRole] = "fallback"
    _move: ClassVar[str] = "fallback"  # names the agent's lines
    _wanted: ClassVar[Wanted | None] = None  # the user's faults that this transform draws
    _unsuited: ClassVar[str] = "no tool can be replaced safely"

    def _suits(self, row: Trajectory, use: ToolUse) -> bool:
        return True

    def _trouble(self, row: Trajectory, use: ToolUse, twin: str, situation: Situation) -> Trouble:
        raise NotImplementedError

    def perturb(self, trajectory: Trajectory, situation: Situation) -> Trajectory | Skip:
        # A tool that the user has really renamed comes before any other.
        called = (step.call.name for step in trajectory.steps if self._role == "successor")
        moved = set(filter(situation.context.faults.new_name, called))

        def suits(use: ToolUse) -> bool:
            has_own_turn = not moved or use.tool.name in moved
            # Only a description shows that another tool makes the same change.
            is_known = use.reads or bool(moved) or describes_itself(use.tool, trajectory)
            is_open = has_own_turn and is_known and can_have_twin(use.tool, situation.context)
            return is_open and self._suits(trajectory, use) and _can_switch(trajectory, use)

        use = pick_use_to_retry(trajectory, situation, suits, self._unsuited, self._wanted)
        if isinstance(use, Skip):
            return use
        row, tried, twins = with_twin(trajectory, use, self._role, situation)
        if not twins:
            return Skip("no name is free")
        other = row.tools_by_name[next(iter(twins))] if tried is use else use.tool
        row = self._switch(self._trouble(row, tried, other.name, situation), other, situation)
        return with_near_miss(amended(row, Claims(twins=twins)), use.tool, situation)

    def _switch(self, trouble: Trouble, other: Tool, situation: Situation) -> Trajectory:
        row, use, results, claims = trouble
        turn, error = use.step.turn, results[0] if claims.error else ""
        voice = Voice(row, use.tool, use.step.call, turn, situation)
        speech = voice.before_call(self._move, turn, error=error, replacement=marked(other.name))
        retry = fail_and_call_again(row, use.steps, results, speech, situation)
        row = move_calls(retry.trajectory, use.tool, other, retry.turn)
        # The agent's remark on the switch is the one place that still speaks of the old tool.
        row = edit_message(row, retry.turn, content=speech.content, reasoning=speech.reasoning)
        claims = replace(claims, failed=retry.failed, tool=use.tool.name, replacement=other.name)
        return self._label(row, claims)


def _can_switch(trajectory: Trajectory, use: ToolUse) -> bool:
    """Whether all that is said of the tool from here on can be said of its twin."""
    later = trajectory.messages[use.step.turn + 1 :]
    return use.is_first_use and (
        not any(refers_to(message.text, use.tool.name) for message in later)
        or can_rename(trajectory, use.tool)
    )
