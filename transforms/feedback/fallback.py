"""A tool is retired, breaks or falls silent, and the agent moves to its twin in the list."""

from typing import ClassVar, NamedTuple

from msgspec.structs import replace

from perturb.schemas import jsontext
from perturb.schemas.analysis.habits import habits, split_thought
from perturb.schemas.analysis.purpose import purpose
from perturb.schemas.analysis.references import refers_to
from perturb.schemas.claims import Claims
from perturb.schemas.model import Tool, Trajectory
from perturb.transforms.base import BuiltInTransform, Share, Skip
from perturb.transforms.context import Situation
from perturb.transforms.editing.lookalikes import amended, move_calls, with_near_miss, with_twin
from perturb.transforms.editing.messages import edit_message, end_of_turn, fail_and_call_again
from perturb.transforms.editing.renaming import can_rename
from perturb.transforms.editing.speech import Voice, marked, narrates, why_speechless
from perturb.transforms.editing.tool_uses import ToolUse, pick_use_to_retry
from perturb.transforms.editing.toolbox import TwinRole, can_have_twin
from perturb.transforms.faults.drawing import draw_failure, draw_failure_from, draw_notice
from perturb.transforms.faults.model import Wanted
from perturb.transforms.language.naming import describes_itself
from perturb.transforms.tool_noise.transient_failure import OUTAGES, outlast

# Never `[]`: an empty list is a search's honest answer, and no reason to doubt the tool.
EMPTY_RESULTS = ("null", "{}", "")


class Trouble(NamedTuple):
    """What the dead tool returns to each call of `use` in `row`, which may have gained a retry."""

    row: Trajectory
    use: ToolUse
    results: list[str]
    claims: Claims


class SwitchToTwin(BuiltInTransform, frozen=True):
    """A tool stops working at its first use, and the agent moves to its twin for good.

    `formulas` is the chance that this may be a calculator or the like, which seldom has a twin.
    """

    formulas: Share = 1.0

    _role: ClassVar[TwinRole] = "fallback"
    _move: ClassVar[str] = "fallback"  # names the agent's lines
    _wanted: ClassVar[Wanted | None] = None  # the user's faults that this transform draws
    _unsuited: ClassVar[str] = "no tool can be replaced safely"

    def _suits(self, row: Trajectory, use: ToolUse, situation: Situation) -> bool:
        return True

    def _trouble(self, row: Trajectory, use: ToolUse, twin: str, situation: Situation) -> Trouble:
        raise NotImplementedError

    def perturb(self, trajectory: Trajectory, situation: Situation) -> Trajectory | Skip:
        # A tool that the user has really renamed comes before any other.
        called = (step.call.name for step in trajectory.steps if self._role == "successor")
        moved = set(filter(situation.context.faults.new_name, called))

        spares_formulas = not moved and situation.rng.random() >= self.formulas

        def suits(use: ToolUse) -> bool:
            if spares_formulas and purpose(use.tool).kind == "mental":
                return False
            has_own_turn = not moved or use.tool.name in moved
            # Only a description shows that another tool makes the same change.
            is_known = use.reads or bool(moved) or describes_itself(use.tool, trajectory)
            is_open = has_own_turn and is_known and can_have_twin(use.tool, situation.context)
            return (
                is_open and self._suits(trajectory, use, situation) and _can_switch(trajectory, use)
            )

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


class DeprecateTool(SwitchToTwin, frozen=True):
    """The higher the level, the more of the notices are long."""

    name = "deprecate_tool"
    family = "feedback"
    summary = "A notice names the tool's successor, and the agent calls that from then on."
    _role = "successor"
    _move = "switch_tool"

    def _trouble(self, row: Trajectory, use: ToolUse, twin: str, situation: Situation) -> Trouble:
        notice = draw_notice("tool", use, situation, use.tool.name, twin)
        return Trouble(row, use, notice.results(use), notice.claims(fault="retired"))


class ErrorFallback(SwitchToTwin, frozen=True):
    """The error is one that `fatal_error` also uses: only the tool list makes the difference.

    With probability `after_retries`, the error reads as a passing outage, but outlasts a retry.
    Without such rows, a model that has retried in vain gives up beside a tool that works.
    `writes` is the chance that a write may be the tool that dies. The user is then told.
    """

    name = "error_fallback"
    family = "feedback"
    summary = "A tool is gone for good; the agent finds the equivalent in its list."
    _wanted = "switch"

    after_retries: Share = 0.0
    writes: Share = 1.0

    def _suits(self, row: Trajectory, use: ToolUse, situation: Situation) -> bool:
        if use.reads or purpose(use.tool).kind == "mental":
            return use.reads  # nobody reports that a random number came from another service
        can_tell = narrates(row, use.step.turn) or _reply_to(row, use) is not None
        return can_tell and situation.rng.random() < self.writes

    def _trouble(self, row: Trajectory, use: ToolUse, twin: str, situation: Situation) -> Trouble:
        if not use.reads and not narrates(row, use.step.turn) and (at := _reply_to(row, use)):
            voice = Voice(row, use.tool, None, at, situation)
            said = split_thought(row.messages[at])[1]
            told = f"{said}\n\n{voice.line('say.other_tool')}"
            row = edit_message(row, at, content=told.join(row.messages[at].content.rsplit(said, 1)))
        is_late = self.after_retries and situation.rng.random() < self.after_retries
        passing = None
        if is_late and not use.is_burst and not situation.context.own_faults("switch", use.tool):
            passing = draw_failure_from(OUTAGES, "retry", use, situation)
        if passing:
            row, use = outlast(row, use, situation, passing, 1)
        failure = passing or draw_failure("switch", use, situation)
        return Trouble(row, use, failure.results(use), failure.claims(fault="broken"))


class NullFallback(SwitchToTwin, frozen=True):
    """The result is `null` at level 1, an empty container at 2, and blank at 3."""

    name = "null_fallback"
    family = "feedback"
    summary = "A lookup returns nothing at all; the agent tries the equivalent in its list."
    _move = "fallback_empty"
    _unsuited = "no lookup has a result to lose"

    def _suits(self, row: Trajectory, use: ToolUse, situation: Situation) -> bool:
        is_real = all(jsontext.container(step.result or "") not in ([], {}) for step in use.steps)
        return use.reads and use.succeeded and is_real

    def _trouble(self, row: Trajectory, use: ToolUse, twin: str, situation: Situation) -> Trouble:
        results = [EMPTY_RESULTS[self.level - 1]] * len(use.steps)
        return Trouble(row, use, results, Claims(fault="broken"))


def _can_switch(trajectory: Trajectory, use: ToolUse) -> bool:
    """Whether all that is said of the tool from here on can be said of its twin."""
    later = trajectory.messages[use.step.turn + 1 :]
    return use.is_first_use and (
        not any(refers_to(message.text, use.tool.name) for message in later)
        or can_rename(trajectory, use.tool)
    )


def _reply_to(row: Trajectory, use: ToolUse) -> int | None:
    """The agent's reply straight after a write that worked, if a sentence can be added to it."""
    at = end_of_turn(row, use.step.turn)
    reply = row.messages[at] if at < len(row.messages) and use.succeeded else None
    if not reply or reply.role != "assistant" or reply.tool_calls or why_speechless(row):
        return None
    return at if split_thought(reply)[1][:1].isalpha() and not habits(row).answer_tag else None
