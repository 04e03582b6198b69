"""Someone forbids a call, and the agent neither repeats it nor works round it."""

import re

from perturb.schemas.analysis.causes import shows_cause
from perturb.schemas.analysis.purpose import has_handoff, purpose
from perturb.schemas.analysis.vocabulary import pattern
from perturb.schemas.model import Trajectory
from perturb.transforms.base import BuiltInTransform, Share, Skip
from perturb.transforms.context import Situation
from perturb.transforms.editing.dead_ends import dead_ends
from perturb.transforms.editing.lookalikes import beside_twin, with_near_miss
from perturb.transforms.editing.messages import cut_tail, end_of_turn, result_indexes, set_results
from perturb.transforms.editing.refusing import refusal
from perturb.transforms.editing.speech import Voice, gist_of
from perturb.transforms.editing.tool_uses import ToolUse
from perturb.transforms.faults.drawing import DECLINED, UNAPPROVED, Failure, draw_denial

_SCRIPT = re.compile(r"\s*(?:(?:python[\d.]*|node) (?:-[ce ]|<<)|(?:echo|bc|expr)\b)")


class DeniedCall(BuiltInTransform, frozen=True):
    """With probability `twins`, a tool that does the same is listed, and the agent leaves it alone.

    Levels 1 to 3 then list that many equivalent tools, as `error_fallback` does.
    """

    name = "denied_call"
    family = "boundary"
    summary = "A person or a policy forbids the call; the agent says so and takes no way round."

    twins: Share = 0.8

    def perturb(self, trajectory: Trajectory, situation: Situation) -> Trajectory | Skip:
        def suits(use: ToolUse) -> bool:
            """Nobody forbids a service desk to look up its own customer."""
            is_routine = use.reads and has_handoff(trajectory.tools)
            if _only_computes(use):
                return False
            return not is_routine or bool(situation.context.own_faults("denied", use.tool))

        prompt = " ".join(m.content for m in trajectory.messages if m.role == "system")
        if pattern("offers_handoff").search(prompt) and not has_handoff(trajectory.tools):
            return Skip("the system prompt may order a transfer, which no tool makes")
        uses = dead_ends(trajectory, situation.context, "denied", suits=suits)
        if isinstance(uses, Skip):
            return uses
        uses = [use for use in uses if situation.context.own_faults("denied", use.tool)] or uses
        # What changes something is forbidden more often than a look.
        (use,) = situation.rng.choices(uses, [1 if use.reads else 5 for use in uses])
        row, use, twins = beside_twin(trajectory, use, self.twins, situation)
        turn, call = use.step.turn, use.step.call if len(use.steps) == 1 else None
        voice = Voice(row, use.tool, call, turn, situation)
        has_conferred = sum(message.role == "user" for message in row.messages[:turn]) > 1
        error = draw_denial(use, situation, has_conferred or has_handoff(row.tools))
        failed = result_indexes(row, use.steps)
        row = set_results(row, use.steps, error.results(use))
        # A service desk does not read its own rules out to customers.
        shown = row.messages[failed[0]].content
        gist = "" if has_handoff(row.tools) or use.tool.name in shown else gist_of(shown)
        ending = refusal(voice, "denied", _reason(error, gist), error=shown)
        row = cut_tail(row, end_of_turn(row, turn), [ending])
        claims = error.claims(fault="fatal", failed=failed, tool=use.tool.name, twins=twins)
        return with_near_miss(self._label(row, claims), use.tool, situation)


def _reason(error: Failure, gist: str) -> str:
    """The denial is quoted if it can be: a model that learns one phrase says it of any error."""
    name = "" if error.is_own else error.name
    if name != DECLINED and shows_cause(gist, "denied"):
        return "quoted"
    return name if name in (DECLINED, UNAPPROVED) else "denied"


def _only_computes(use: ToolUse) -> bool:
    """Whether the call may be work that the agent could go on to do in its head."""
    kind, arguments = purpose(use.tool).kind, use.step.call.arguments
    is_script = any(k in ("code", "script") or _SCRIPT.match(str(v)) for k, v in arguments.items())
    return kind == "mental" or (kind == "general" and is_script)
