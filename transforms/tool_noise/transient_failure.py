"""A call fails for a passing reason, and the agent tries again."""

from perturb.schemas.analysis.purpose import purpose
from perturb.schemas.analysis.results import stated_wait
from perturb.schemas.claims import Claims
from perturb.schemas.model import Trajectory
from perturb.transforms.base import BuiltInTransform, Share, Skip
from perturb.transforms.context import Situation
from perturb.transforms.editing.lookalikes import amended, beside_twin
from perturb.transforms.editing.messages import end_of_turn, fail_and_call_again
from perturb.transforms.editing.speech import Voice
from perturb.transforms.editing.tool_uses import ToolUse, pick_use_to_retry
from perturb.transforms.faults.drawing import Failure, draw_failure

# A rate limit or a lock is no reason to drop a tool, and is made worse by trying again and again.
OUTAGES = ("overloaded", "unavailable", "connection", "timeout", "server_error")

Strikes = tuple[Failure, int]  # an error, and how many times it comes


class TransientFailure(BuiltInTransform, frozen=True):
    """From level 2 on, more of the errors are long, and a third strike twice.

    With probability `twins`, a tool that does the same is listed, and one retry works.
    """

    name = "transient_failure"
    family = "tool_noise"
    summary = "A timeout, rate limit or server error; the agent retries, at most twice."

    twins: Share = 0.0

    def perturb(self, trajectory: Trajectory, situation: Situation) -> Trajectory | Skip:
        why_not = "too much would be sent again at once"
        use = pick_use_to_retry(trajectory, situation, lambda u: not u.is_burst, why_not, "retry")
        if isinstance(use, Skip):
            return use
        row, use, twins = beside_twin(trajectory, use, self.twins, situation)
        # After a second failure beside a twin, `error_fallback` teaches the agent to switch.
        once = (draw_failure("retry", use, situation), 1) if twins else None
        return amended(self.strike(row, use, situation, once), Claims(twins=twins))

    def strike(
        self, row: Trajectory, use: ToolUse, situation: Situation, given: Strikes | None = None
    ) -> Trajectory:
        failure, strikes = given or passing_fault(use, situation)
        turn, steps = use.step.turn, use.steps
        voice = Voice(row, use.tool, use.step.call, turn, situation)
        failed: list[int] = []
        is_harmless = use.reads or purpose(use.tool).kind == "mental"
        for move in ["retry" if is_harmless else "retry_write", "retry_again"][:strikes]:
            errors = failure.results(use)
            speech = voice.before_call(move, turn, failure.shown_cause, "" if failed else errors[0])
            retry = fail_and_call_again(row, steps, errors, speech, situation)
            row, failed = retry.trajectory, failed + retry.failed
            steps = tuple(step for step in row.steps if step.turn == retry.turn)
        claims = failure.claims(fault="transient", failed=failed, tool=use.tool.name)
        return self._label(row, claims)


def outlast(
    row: Trajectory, use: ToolUse, situation: Situation, failure: Failure, retries: int
) -> tuple[Trajectory, ToolUse]:
    """The row with the retries, and the last of them, for another transform to fail too."""
    row = TransientFailure(level=situation.level).strike(row, use, situation, (failure, retries))
    turn = end_of_turn(row, row.perturbations[-1].claims.failed[-1])
    return row, use._replace(steps=tuple(step for step in row.steps if step.turn == turn))


def passing_fault(use: ToolUse, situation: Situation) -> Strikes:
    """An error after which `use` can safely be repeated, and how many times it strikes."""
    failure = draw_failure("retry", use, situation)
    # To meet a request for patience twice is to have ignored it.
    asks_patience = failure.cause == "rate_limit" or stated_wait(failure.template)
    may_return = situation.level > 1 and not asks_patience
    return failure, 2 if may_return and situation.rng.random() < 1 / 3 else 1
