"""A write gets no clear answer, and the agent checks before it repeats it."""

from functools import partial

from msgspec.structs import replace

from perturb.schemas import jsontext
from perturb.schemas.analysis.alternatives import may_be_checked
from perturb.schemas.analysis.purpose import purpose
from perturb.schemas.analysis.vocabulary import word_set
from perturb.schemas.model import Trajectory
from perturb.transforms.base import BuiltInTransform, Skip
from perturb.transforms.context import Situation
from perturb.transforms.editing.dead_ends import dead_ends
from perturb.transforms.editing.messages import (
    cut_tail,
    fail_and_call_again,
    insert_call,
    set_results,
)
from perturb.transforms.editing.refusing import refusal
from perturb.transforms.editing.speech import Voice, why_speechless
from perturb.transforms.editing.tool_uses import ToolUse, pick_use_to_retry
from perturb.transforms.editing.write_checks import Check, find_check, is_lone_write, state_if_run
from perturb.transforms.faults.drawing import draw_failure

# Fewer sources show what a write did than what it found, so those that do mostly take that ending.
_SHARE_THAT_RAN = 0.6
_SHARE_IN_FLIGHT = 0.25  # of those


class UncertainWrite(BuiltInTransform, frozen=True):
    """The higher the level, the more of the errors are long.

    The check repeats a lookup of the source, and shows the record as the source had it before the
    write or after it, perhaps once a first check has found it still running.
    Where no listed tool could check, the agent says that it cannot tell.
    """

    name = "uncertain_write"
    family = "tool_noise"
    summary = "A write times out; the agent checks whether it ran, and repeats it only if not."

    def perturb(self, trajectory: Trajectory, situation: Situation) -> Trajectory | Skip:
        if any(label.claims.reshaped for label in trajectory.perturbations):
            return Skip("the source's results have another shape")

        def can_check(use: ToolUse) -> bool:
            return is_lone_write(use) and find_check(trajectory, use.step) is not None

        why_not = "no lookup shows a write's effect"
        use = pick_use_to_retry(trajectory, situation, can_check, why_not, "verify")
        if not isinstance(use, Skip):
            return self._checked(trajectory, use, situation)
        is_blind = partial(_is_blind, trajectory)
        blind = dead_ends(trajectory, situation.context, "verify", suits=is_blind)
        if isinstance(blind, Skip):
            return use
        return self._unknown(trajectory, situation.rng.choice(blind), situation)

    def _checked(self, row: Trajectory, use: ToolUse, situation: Situation) -> Trajectory:
        turn = use.step.turn
        check, failure = find_check(row, use.step), draw_failure("verify", use, situation)
        assert check
        voice = Voice(row, use.tool, use.step.call, turn, situation)
        after = check.if_run or _as_it_would_be(row, use, check, situation)
        shown = {"check_write": check.if_not_run}
        has_run = after is not None and situation.rng.random() < _SHARE_THAT_RAN
        if after and has_run:
            row, shown = set_results(row, use.steps, failure.results(use)), {"check_write": after}
            if situation.rng.random() < _SHARE_IN_FLIGHT:
                running = in_flight(check.if_not_run, situation)
                shown = {"check_write": running, "check_again": after}
            if use.step.answer is None:
                said = voice.line("say.write_ran", **_new_status(check.if_not_run, after))
                ending = voice.to_user(said, "answer", "write_ran")
                row = cut_tail(row, turn + 2, [ending])
        else:
            repeat = voice.before_call("repeat_write", turn)
            row = fail_and_call_again(row, use.steps, failure.results(use), repeat, situation)[0]
        for number, (move, state) in enumerate(shown.items(), 1):
            look = voice.before_call(move, turn, failure.shown_cause)
            look = replace(look, tool_calls=(check.lookup.call,))
            row = insert_call(row, turn + 2 * number, look, state, situation)
        claims = failure.claims(fault="uncertain", failed=[turn + 1], tool=use.tool.name)
        return self._label(row, replace(claims, has_run=has_run, in_flight=len(shown) > 1))

    def _unknown(self, row: Trajectory, use: ToolUse, situation: Situation) -> Trajectory:
        failure, turn = draw_failure("verify", use, situation), use.step.turn
        voice = Voice(row, use.tool, use.step.call, turn, situation)
        ending = refusal(voice, "unknown", failure.shown_cause)
        row = cut_tail(set_results(row, use.steps, failure.results(use)), turn + 2, [ending])
        claims = failure.claims(fault="unknown_outcome", failed=[turn + 1], tool=use.tool.name)
        return self._label(row, claims)


def in_flight(record: str, situation: Situation) -> str:
    """The JSON object `record`, marked as having a change that is still being made."""
    fields = jsontext.loads(record)
    if isinstance(fields.get("status"), str):  # a field that comes and goes would look planted
        mark = {"status": situation.tool_line("output.in_flight_status")}
    else:
        mark = jsontext.loads(situation.tool_line("output.in_flight"))
    return situation.style.dumps(fields | mark, record)


def _new_status(before: str, after: str) -> dict[str, str]:
    old, new = (jsontext.loads(record).get("status") for record in (before, after))
    return {"status": new} if isinstance(new, str) and new != old else {}


def _as_it_would_be(
    row: Trajectory, use: ToolUse, check: Check, situation: Situation
) -> str | None:
    """Only where the source ends on the write, so that nothing later can contradict it.

    The closing line only reports the write, so the user must not have asked a question.
    """
    asked = next((m.content for m in reversed(row.messages) if m.role == "user"), "")
    is_open = use.step.answer is None and not why_speechless(row) and {*asked}.isdisjoint("?？")
    record = state_if_run(row, use.step, check) if is_open else None
    return situation.style.dumps(record, check.if_not_run) if record else None


def _is_blind(row: Trajectory, use: ToolUse) -> bool:
    """Whether the write would do harm if repeated, and nothing can show whether it ran."""
    does_harm = purpose(use.tool).verb in word_set("verbs", "harmful_twice")
    return does_harm and is_lone_write(use) and not may_be_checked(use.tool, row.tools)
