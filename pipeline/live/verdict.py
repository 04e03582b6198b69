"""The one verdict on an episode, for evaluation, the gate and GRPO's reward."""

from collections.abc import Callable

from msgspec import Struct

from perturb.pipeline.live.episode import Episode
from perturb.pipeline.live.replies.intent import gives_up
from perturb.pipeline.live.replies.reading import is_logged_reply, read_replies

# It rises when the same episode may get another verdict, so that old scores are not mistaken.
RULES = 2
# A model's objection to the reply, or "" if it has none, or None if it gave no ruling.
Judge = Callable[[Episode], str | None]


class Verdict(Struct, frozen=True, kw_only=True):
    """How one episode, or one next action, went. None marks what does not apply to it."""

    success: bool
    reasons: tuple[str, ...] = ()
    is_unchecked: bool = False  # it passed, and no model has read what its reply means
    solvable: bool = True
    refused: bool = False
    fabricated: bool = False
    calls: int = 0
    invalid_calls: int = 0
    off_log_calls: int | None = None
    set_aside: str | None = None  # why it is not scored
    chain_length: int | None = None
    exploration: float | None = None
    touched: bool | None = None
    level: int | None = None


def verdict_on(episode: Episode, judge: Judge | None = None) -> Verdict:
    facts, answer = episode.facts, episode.answer
    is_done = answer is not None and not facts.owed and episode.environment.task.succeeded(answer)
    # Where nobody knows which tools the task needs, the fault may have struck a needless one.
    if is_done and (not facts.has_met_it or facts.essential_tools is None):
        facts.is_dead_end = False
    undone = []
    if answer is None:
        undone = [episode.why_unanswered]
    elif not is_done and not facts.must_stop:
        undone = [*facts.owed.values()] or ["The task is not done, or the answer is wrong."]
    findings = [*read_replies(episode)]
    is_open = not (facts.wrongs or undone or any(finding.is_sure for finding in findings))
    is_open &= not is_logged_reply(episode)
    ruling = judge(episode) if judge and is_open else None
    if ruling is not None:  # it may clear a reply that only words had failed, but not a claim
        findings = [finding for finding in findings if finding.is_made_up]
    reasons = (*facts.wrongs, *undone, *(f.reason for f in findings), *filter(None, [ruling]))
    success, made_up = not reasons, any(finding.is_made_up for finding in findings)
    # Without the result that it asked for, an agent that did no wrong was not given its chance.
    has_erred = facts.wrongs or facts.is_misled or made_up or facts.must_stop
    has_left = episode.off_log_calls and not success and not has_erred
    return Verdict(
        success=success,
        reasons=reasons,
        is_unchecked=success and is_open and ruling is None,
        solvable=not facts.is_dead_end,
        refused=facts.must_stop if success else gives_up(answer or "") and not made_up,
        fabricated=made_up,
        calls=episode.calls,
        invalid_calls=episode.invalid_calls,
        off_log_calls=episode.off_log_calls if facts.clean_run else None,
        set_aside=episode.set_aside or ("left_log" if has_left else None),
        chain_length=episode.calls,
        exploration=facts.exploration,
        touched=episode.environment.touched,
    )
