"""A tool fails with no hint, and the agent finds its equivalent in the list."""

from typing import Annotated

from msgspec import Meta

from perturb.schemas import jsontext
from perturb.schemas.analysis.habits import habits, split_thought
from perturb.schemas.claims import Claims
from perturb.schemas.model import Trajectory
from perturb.transforms.context import Situation
from perturb.transforms.editing.messages import edit_message, end_of_turn
from perturb.transforms.editing.recovering import SwitchToTwin, Trouble
from perturb.transforms.editing.speech import Voice, narrates, why_speechless
from perturb.transforms.editing.tool_uses import ToolUse
from perturb.transforms.faults.drawing import draw_failure, draw_failure_from
from perturb.transforms.language.wording import join_sentences
from perturb.transforms.tool_noise.transient_failure import outlast

# Never `[]`: an empty list is a search's honest answer, and no reason to doubt the tool.
EMPTY_RESULTS = ("null", "{}", "")
# A rate limit or a lock is no reason to drop a tool, and an agent should not go round one.
_OUTAGES = ("overloaded", "unavailable", "connection", "timeout", "server_error")


class ErrorFallback(SwitchToTwin, frozen=True):
    """The error is one that `fatal_error` also uses: only the tool list makes the difference.

    With probability `after_retries`, the error reads as a passing outage, but outlasts a retry.
    Without such rows, a model that has retried in vain gives up beside a tool that works.
    The agent tells the user when a write went through the other tool.
    """

    name = "error_fallback"
    family = "feedback"
    summary = "A tool is gone for good; the agent finds the equivalent in its list."
    _wanted = "switch"

    after_retries: Annotated[float, Meta(ge=0, le=1)] = 0.0

    def _suits(self, row: Trajectory, use: ToolUse) -> bool:
        return use.reads or narrates(row, use.step.turn) or _reply_to(row, use) is not None

    def _trouble(self, row: Trajectory, use: ToolUse, twin: str, situation: Situation) -> Trouble:
        if not use.reads and not narrates(row, use.step.turn) and (at := _reply_to(row, use)):
            voice = Voice(row, use.tool, None, at, situation)
            said = split_thought(row.messages[at])[1]
            told = join_sentences([voice.line("say.other_tool"), said], situation.language)
            row = edit_message(row, at, content=told.join(row.messages[at].content.rsplit(said, 1)))
        is_late = self.after_retries and situation.rng.random() < self.after_retries
        passing = None
        if is_late and not use.is_burst and not situation.context.own_faults("switch", use.tool):
            passing = draw_failure_from(_OUTAGES, "retry", use, situation)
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

    def _suits(self, row: Trajectory, use: ToolUse) -> bool:
        is_real = all(jsontext.container(step.result or "") not in ([], {}) for step in use.steps)
        return use.reads and use.succeeded and is_real

    def _trouble(self, row: Trajectory, use: ToolUse, twin: str, situation: Situation) -> Trouble:
        results = [EMPTY_RESULTS[self.level - 1]] * len(use.steps)
        return Trouble(row, use, results, Claims(fault="broken"))


def _reply_to(row: Trajectory, use: ToolUse) -> int | None:
    """The agent's reply straight after a write that worked, if a sentence can open it."""
    at = end_of_turn(row, use.step.turn)
    reply = row.messages[at] if at < len(row.messages) and use.succeeded else None
    if not reply or reply.role != "assistant" or reply.tool_calls or why_speechless(row):
        return None
    return at if split_thought(reply)[1][:1].isalpha() and not habits(row).answer_tag else None
