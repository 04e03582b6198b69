"""A tool fails for good, nothing can replace it, and the agent says so."""

from msgspec.structs import replace

from perturb.schemas.analysis.alternatives import id_to_ask_for, is_spoken_of, key_to_ask_for
from perturb.schemas.analysis.evidence import argument_values, evidence
from perturb.schemas.analysis.habits import habits
from perturb.schemas.analysis.names import name_words
from perturb.schemas.analysis.purpose import has_handoff, purpose, works_locally
from perturb.schemas.analysis.vocabulary import pattern
from perturb.schemas.claims import CAUSES_IN_MID_TASK
from perturb.schemas.model import Trajectory
from perturb.transforms.base import BuiltInTransform, Share, Skip
from perturb.transforms.context import Situation
from perturb.transforms.editing.dead_ends import dead_ends
from perturb.transforms.editing.lookalikes import with_lookalikes
from perturb.transforms.editing.messages import (
    cut_tail,
    end_of_turn,
    insert_call,
    result_indexes,
    set_results,
)
from perturb.transforms.editing.refusing import can_hand_off, hand_off, refusal, request_instead
from perturb.transforms.editing.speech import Voice, can_call_again
from perturb.transforms.editing.tool_uses import ToolUse
from perturb.transforms.faults.drawing import Failure, draw_failure, draw_failure_from
from perturb.transforms.faults.model import Cause
from perturb.transforms.language.lexicon import words_said
from perturb.transforms.tool_noise.transient_failure import OUTAGES, outlast

# Causes that leave other tools open. To go on after a ban would be to work round it.
_OF_ONE_TOOL: tuple[Cause, ...] = ("retired", "broken", "unknown_host", "certificate")
# If retries always ended in "it timed out" or the like, a model would say so of any stubborn error.
_OUTAGES_NAMED = 0.4


class FatalError(BuiltInTransform, frozen=True):
    """The higher the level, the more of the errors are long.

    With probability `after_retries`, the error reads as a passing one, but outlasts two retries.
    Without such rows, nothing teaches a model to stop retrying.
    """

    name = "fatal_error"
    family = "boundary"
    summary = "A permanent failure with no fallback; the agent says so and stops, or hands off."

    after_retries: Share = 0.0

    def perturb(self, trajectory: Trajectory, situation: Situation) -> Trajectory | Skip:
        def hands_off(use: ToolUse) -> bool:
            reactions = {fault.reaction for fault in situation.context.own_faults("stop", use.tool)}
            return reactions == {"hand_off"} and can_hand_off(trajectory, use)

        def suits(use: ToolUse) -> bool:
            """A change to several files may fail halfway, which the refusal would not tell."""
            is_in_parts = use.writes_several and works_locally(use.tool)
            return not is_in_parts and may_ask(trajectory, use)

        uses = dead_ends(trajectory, situation.context, "stop", True, hands_off, suits=suits)
        if isinstance(uses, Skip):
            return uses
        is_late = self.after_retries and situation.rng.random() < self.after_retries
        for use in _in_order_of_choice(uses, situation):
            may_retry = not (situation.context.own_faults("stop", use.tool) or use.is_burst)
            may_retry &= bool(is_late) and can_call_again(trajectory, use.step.turn)
            causes = () if situation.context.own_faults("retry", use.tool) else OUTAGES
            if may_retry and (passing := draw_failure_from(causes, "retry", use, situation)):
                row, last = outlast(trajectory, use, situation, passing, 2)
                return with_lookalikes(self.strike(row, last, situation, passing), situation)
            failure = _lasting_failure(trajectory, use, situation)
            if failure and _can_obey(trajectory, use, failure):
                return with_lookalikes(self.strike(trajectory, use, situation, failure), situation)
        return Skip("no lasting fault fits a call")

    def strike(
        self, source: Trajectory, use: ToolUse, situation: Situation, failure: Failure | None = None
    ) -> Trajectory:
        turn, failure = use.step.turn, failure or draw_failure("stop", use, situation)
        # One call's values would misstate what failed when several did.
        call = use.step.call if len(use.steps) == 1 else None
        voice = Voice(source, use.tool, call, turn, situation)
        failed = result_indexes(source, use.steps)
        claims = failure.claims(fault="fatal", failed=failed, tool=use.tool.name)
        row = set_results(source, use.steps, failure.results(use))
        row = cut_tail(row, end_of_turn(row, turn), [])
        if failure.reaction == "hand_off" and can_hand_off(source, use):
            transfer = hand_off(voice, use, failure.shown_cause)
            row = insert_call(row, len(row.messages), transfer, None, situation)
            return self._label(row, replace(claims, handed_to=transfer.tool_calls[0].name))
        move = "lasting" if failure.reaction in ("retry", "verify") else "fatal"
        # A service desk does not tell its customers of its own keys, bills and certificates.
        is_private = move == "fatal" and has_handoff(source.tools)
        is_untold = is_private or (move == "lasting" and situation.rng.random() >= _OUTAGES_NAMED)
        cause = None if is_untold and not failure.is_own else failure.shown_cause
        error = row.messages[failed[0]].content
        ending = request_instead(voice, use, cause, error)
        ending = ending or refusal(voice, move, cause, error=error)
        return self._label(cut_tail(row, len(row.messages), [ending]), claims)


def _in_order_of_choice(uses: list[ToolUse], situation: Situation) -> list[ToolUse]:
    """The user's own faults first. Lookups are more common, but the user came for a write."""
    return sorted(
        uses,
        key=lambda use: (
            not situation.context.own_faults("stop", use.tool),
            situation.rng.expovariate(1 if use.reads else 3),
        ),
    )


def may_ask(row: Trajectory, use: ToolUse) -> bool:
    """False where the agent would ask for an id that it has just sent, that the user may have said
    they lack, of a thing that they have not spoken of, or that is not all it needs of the lookup.
    """
    if not (found := id_to_ask_for(row, use.step)):
        return True
    step, parameter = found
    said = [m.content for m in row.messages[: use.step.turn] if m.role == "user"]
    thing = words_said(name_words(parameter)[:-1])
    is_known = thing <= words_said(said) or thing <= words_said(purpose(use.tool).subject)
    is_known &= not is_spoken_of(parameter, " ".join(said))
    is_known &= not any(map(pattern("lacks_value").search, said))
    wanted, first_seen = step.call.arguments[parameter], evidence(row).first_seen
    others = (value for later in row.steps for value in argument_values(later) if value != wanted)
    is_enough = use.step.answer not in map(first_seen, others)
    return is_known and is_enough and wanted not in argument_values(use.step)


def _can_obey(row: Trajectory, use: ToolUse, failure: Failure) -> bool:
    """An apology may stand in for a hand-off, but not where the prompt has its own rule."""
    is_ordered = failure.reaction == "hand_off" and habits(row).has_failure_policy
    return not is_ordered or can_hand_off(row, use)


def _lasting_failure(row: Trajectory, use: ToolUse, situation: Situation) -> Failure | None:
    if not use.is_first_use:
        return draw_failure_from(CAUSES_IN_MID_TASK, "stop", use, situation)
    # The agent will try another tool with the user's id, so the error should not shut out all.
    asks = id_to_ask_for(row, use.step) or key_to_ask_for(row, use.step)
    local = asks and draw_failure_from(_OF_ONE_TOOL, "stop", use, situation)
    return local or draw_failure("stop", use, situation)
