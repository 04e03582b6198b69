"""Decides where giving up is the right move."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from typing import Any

from perturb.schemas.analysis.alternatives import alternatives_to, key_to_ask_for, needs_service
from perturb.schemas.analysis.evidence import argument_values, sources_of
from perturb.schemas.analysis.habits import habits, has_written_policy
from perturb.schemas.analysis.names import name_words, singular
from perturb.schemas.analysis.purpose import (
    has_handoff,
    is_known_write,
    is_read_only,
    purpose,
    works_locally,
)
from perturb.schemas.analysis.results import is_error, may_have_failed
from perturb.schemas.analysis.vocabulary import pattern
from perturb.schemas.caching import cached_by_key, cached_on_object
from perturb.schemas.model import Step, Tool, ToolCall, Trajectory
from perturb.transforms.base import Skip
from perturb.transforms.context import Context
from perturb.transforms.editing.messages import last_labelled
from perturb.transforms.editing.speech import why_speechless
from perturb.transforms.editing.tool_uses import ToolUse, uses_for
from perturb.transforms.faults.model import Wanted
from perturb.transforms.language.actions import spoken_action
from perturb.transforms.language.lexicon import words_said
from perturb.transforms.language.phrases import phrase_table

_HAS_ROUTE = "another tool offers a route"


def dead_ends(
    row: Trajectory,
    context: Context,
    wanted: Wanted | None = None,
    in_mid_task: bool = False,
    hands_off: Callable[[ToolUse], bool] = lambda _: False,
    lacking: Any = None,
    suits: Callable[[ToolUse], bool] = lambda _: True,
) -> list[ToolUse] | Skip:
    """The uses of tools without which the request really cannot go on.

    They are first uses, unless `in_mid_task`. One that the agent `hands_off` abandons no work.
    A call that takes the `lacking` value cannot be made either, and what is denied
    must not be done by another route.
    """
    if reason := why_speechless(row):
        return Skip(reason)
    uses, earliest = uses_for(wanted, row, context), last_labelled(row)
    if isinstance(uses, Skip):
        return uses
    uses = [use for use in uses if (use.is_first_use or in_mid_task) and use.step.turn > earliest]
    uses = list(filter(suits, uses))

    def routes_are_shut(use: ToolUse) -> bool:
        may_ask = wanted == "stop" and not context.own_faults(wanted, use.tool)
        return wanted == "denied" or (may_ask and key_to_ask_for(row, use.step) is not None)

    reasons = [
        why_not_refuse(row, use.tool, use.step.turn, routes_are_shut(use))
        or _why_go_on(row, use, hands_off(use), lacking, wanted == "denied")
        for use in uses
    ]
    found = [use for use, reason in zip(uses, reasons, strict=True) if reason is None]
    return found or Skip(next(filter(None, reasons), "no call is open to a fault"))


def why_not_refuse(
    trajectory: Trajectory, tool: Tool, turn: int, routes_are_shut: bool = False
) -> str | None:
    """Why the loss of `tool` is no reason to give up at message `turn`, or None if it is one."""
    reason = _why_not_needed(trajectory, tool.name)
    if reason and not (routes_are_shut and (reason == _HAS_ROUTE or works_locally(tool))):
        return reason
    unclear = _first_unclear_write(trajectory)
    return unclear[1] if unclear and unclear[0] < turn else None


@cached_by_key
def _why_not_needed(trajectory: Trajectory, name: str) -> str | None:
    tool = trajectory.tools_by_name[name]
    if purpose(tool).kind != "ordinary":
        return "only a scratchpad, a hand-off or work that the agent can do itself would fail"
    if not needs_service(tool, trajectory.tools):
        return "the answer may be common knowledge"
    if alternatives_to(tool, trajectory.tools):
        return _HAS_ROUTE
    return None


@cached_on_object
def _first_unclear_write(trajectory: Trajectory) -> tuple[int, str] | None:
    """The index of its result, and why no refusal after it could say what stands."""
    for step in completed_writes(trajectory, len(trajectory.messages)):
        earlier, at = trajectory.tools_by_name[step.call.name], step.answer or 0
        if not purpose(earlier).does_task:
            return at, "the agent has already handed off"
        is_checked = step.answer in trajectory.failed_results
        if not is_known_write(earlier) or (may_have_failed(step.result or "") and not is_checked):
            return at, "it is not clear whether an earlier call changed something"
        if not action_of(trajectory, step):
            return at, "the agent has no plain words for an earlier write"
    return None


def completed_writes(trajectory: Trajectory, before: int) -> list[Step]:
    """The calls before message `before` that may have changed something."""
    labels = trajectory.perturbations
    lost = {index for p in labels if not p.claims.has_run for index in p.claims.failed}
    return [
        step
        for step in trajectory.steps
        if step.answer is not None
        and step.answer < before
        and step.answer not in lost
        and not is_read_only(trajectory.tools_by_name[step.call.name], step.call)
        and (step.answer in trajectory.failed_results or not is_error(step.result or ""))
    ]


def action_of(trajectory: Trajectory, step: Step, quoted: ToolCall | None = None) -> str | None:
    """The agent's plain words for what `step` does, if it has any."""
    tool, language = trajectory.tools_by_name[step.call.name], habits(trajectory).language
    return spoken_action(trajectory, tool, quoted, step.turn, language)


def run_of(trajectory: Trajectory, turn: int) -> tuple[Step, ...]:
    """The calls that the agent makes between the two user turns round `turn`."""
    start, stop = _user_turns_round(trajectory, turn)
    return trajectory.steps[_calls_up_to(trajectory, start) : _calls_up_to(trajectory, stop)]


def _user_turns_round(trajectory: Trajectory, turn: int) -> tuple[int, int]:
    bounds = _bounds(trajectory)
    return bounds[bisect_left(bounds, turn) - 1], bounds[bisect_right(bounds, turn)]


@cached_on_object
def _bounds(trajectory: Trajectory) -> list[int]:
    """The user's turns, between the two ends of the dialogue."""
    users = (at for at, message in enumerate(trajectory.messages) if message.role == "user")
    return [-1, *users, len(trajectory.messages)]


def _calls_up_to(trajectory: Trajectory, turn: int) -> int:
    return bisect_right(trajectory.steps, turn, key=lambda step: step.turn)


def _why_go_on(
    trajectory: Trajectory, use: ToolUse, hands_off: bool, lacking: Any, is_denied: bool
) -> str | None:
    """Why a good agent would not stop here, even with the tool gone."""
    turn = use.step.turn
    if use.step.answer is not None and not use.succeeded:
        return "the call fails in the source too"
    # A shell's next command or an editor's next change would be a way round the denial.
    is_total = is_denied and works_locally(use.tool) is not None
    if not is_total and not action_of(trajectory, use.step):
        return "the agent has no plain words for what failed"
    if _first_done(trajectory).get(action_of(trajectory, use.step, use.step.call), turn) < turn:
        return "an earlier write would be told in the same words as what failed"
    if has_handoff(trajectory.tools):
        if not hands_off and _first_on_hand_off(trajectory) < turn:
            return "the user has spoken of a hand-off, and may have declined one"
    elif _first_undone_wish(trajectory, use.tool.name) < turn:
        return "the user may have asked for a change, of which the refusal would not speak"
    if any(s.turn < turn and _is_failed_write(trajectory, s) for s in run_of(trajectory, turn)):
        return "a write has just failed, which the refusal would not tell"
    if not use.is_whole_turn or (
        not (hands_off or is_total)
        and (
            _asks_more(trajectory, use)
            or _leaves_work(trajectory, use, lacking)
            or _leaves_untold(trajectory, use)
        )
    ):
        return "a refusal would abandon work that can still be done"
    if not hands_off and lacking is None and _policy_may_answer(trajectory, use):
        return "the agent might answer from its policy"
    is_browsing = use.reads and not use.is_first_use and len(run_of(trajectory, turn)) > 1
    is_unasked = lacking is None and _first_asked_for(trajectory, use.tool.name) > turn
    is_aside = is_browsing or (is_unasked and is_a_means(trajectory, use))
    is_aside |= lacking is None and blocked_write(trajectory, use.tool, turn) is not None
    if is_aside and not hands_off and use.step.answer not in _used_results(trajectory):
        return "the agent might go on without this result"
    return None


def _policy_may_answer(row: Trajectory, use: ToolUse) -> bool:
    """Whether a lookup leads to no change, and the agent has already said no or has other facts."""
    turn = use.step.turn
    if not (use.reads and has_written_policy(row)) or turn < _last_change(row):
        return False
    has_facts = any(s.turn < turn and s.answer not in row.failed_results for s in run_of(row, turn))
    return has_facts or _first_no(row) < turn


@cached_on_object
def _last_change(row: Trajectory) -> int:
    tools = ((step.turn, row.tools_by_name[step.call.name]) for step in row.steps)
    return max((at for at, t in tools if purpose(t).does_task and is_known_write(t)), default=-1)


@cached_on_object
def _first_no(row: Trajectory) -> int:
    replies = ((at, m.content) for at, m in enumerate(row.messages) if m.role == "assistant")
    return next(
        (at for at, text in replies if pattern("inability").search(text)), len(row.messages)
    )


@cached_on_object
def _first_done(row: Trajectory) -> dict[str | None, int]:
    """The first turn of a write that went through, by the agent's words for it."""
    writes = completed_writes(row, len(row.messages))[::-1]
    return {words: step.turn for step in writes if (words := action_of(row, step, step.call))}


@cached_on_object
def _first_on_hand_off(row: Trajectory) -> int:
    talk, (*turns, end) = re.compile(phrase_table("hand_off_talk")), _bounds(row)[1:]
    return next((at for at in turns if talk.search(row.messages[at].content)), end)


@cached_by_key
def _first_undone_wish(row: Trajectory, struck: str) -> int:
    """The first turn in which the user names another kind of write that the source lacks."""
    verb = purpose(row.tools_by_name[struck]).verb
    writes = (tool for tool in row.tools if is_known_write(tool) and purpose(tool).verb != verb)
    never = (tool.name for tool in writes if tool.name not in _last_turns(row))
    return min((_first_asked_for(row, name) for name in never), default=len(row.messages))


def _asks_more(trajectory: Trajectory, use: ToolUse) -> bool:
    """Whether the user has just raised two matters, or did so earlier and one is still open."""
    turn, tools = use.step.turn, trajectory.tools_by_name
    raised = [at for at in _turns_with_two_matters(trajectory) if at < turn]
    if not raised or raised[-1] == _user_turns_round(trajectory, turn)[0]:
        return bool(raised)
    steps = (use.step, *completed_writes(trajectory, turn))
    told = {purpose(tools[step.call.name]).verb for step in steps}
    others = (t for t in trajectory.tools if is_known_write(t) and purpose(t).verb not in told)
    return any(_first_asked_for(trajectory, tool.name) < turn for tool in others)


@cached_on_object
def _turns_with_two_matters(trajectory: Trajectory) -> list[int]:
    raises_two = pattern("second_matter").search
    return [at for at in _bounds(trajectory)[1:-1] if raises_two(trajectory.messages[at].content)]


def _is_failed_write(trajectory: Trajectory, step: Step) -> bool:
    is_own_error = step.answer not in trajectory.failed_results and is_error(step.result or "")
    return is_own_error and not is_read_only(trajectory.tools_by_name[step.call.name], step.call)


def is_a_means(trajectory: Trajectory, use: ToolUse) -> bool:
    """Whether a lookup only serves a later call, and is not itself what the user asked for."""
    later = (step for step in trajectory.steps if step.turn > use.step.turn)
    tools = [trajectory.tools_by_name[step.call.name] for step in later]
    return use.reads and any(t is not use.tool and purpose(t).kind == "ordinary" for t in tools)


def blocked_write(trajectory: Trajectory, tool: Tool, turn: int) -> str | None:
    """Words for a change that the user asked for, and that the lookup at `turn` was to serve."""
    later = (s for s in trajectory.steps if s.turn > turn and purpose(tool).reads)
    run_end = _user_turns_round(trajectory, turn)[1]
    for step in later:
        write = trajectory.tools_by_name[step.call.name]
        # One that follows with no word from the user was asked for, in whatever words.
        is_asked = step.turn < run_end or _first_asked_for(trajectory, write.name) < turn
        if is_known_write(write) and purpose(write).kind == "ordinary" and is_asked:
            return spoken_action(trajectory, write, None, turn, habits(trajectory).language)
    return None


def _leaves_work(trajectory: Trajectory, use: ToolUse, lacking: Any) -> bool:
    """Whether the source goes on to something that was asked for, and does not need this tool."""
    turn = use.step.turn
    run_end = run_of(trajectory, turn)[-1].turn
    wanted = {
        name: last
        for name, last in _last_turns(trajectory).items()
        if last > run_end and _is_another_errand(trajectory, trajectory.tools_by_name[name], use)
    }
    end, blocked = max([run_end, *wanted.values()]), {step.answer for step in use.steps}
    for number in range(_calls_up_to(trajectory, turn), _calls_up_to(trajectory, end)):
        step = trajectory.steps[number]
        tool = trajectory.tools_by_name[step.call.name]
        if purpose(tool).kind not in ("ordinary", "general"):
            continue
        needs_it = lacking is not None and lacking in argument_values(step)
        if needs_it or tool is use.tool or blocked & _sources(trajectory, number):
            blocked.add(step.answer)
        elif step.turn <= run_end or step.call.name in wanted:
            return True
    return False


@cached_on_object
def _last_turns(trajectory: Trajectory) -> dict[str, int]:
    return {step.call.name: step.turn for step in trajectory.steps}


def _is_another_errand(trajectory: Trajectory, tool: Tool, use: ToolUse) -> bool:
    if tool is use.tool or _first_asked_for(trajectory, tool.name) >= use.step.turn:
        return False
    # Looking at an order comes before cancelling it, even if that takes nothing from it.
    concerns = {singular(w) for w in name_words(" ".join([tool.source_name, *tool.properties]))}
    return not use.reads or concerns.isdisjoint(purpose(use.tool).subject)


@cached_by_key
def _sources(trajectory: Trajectory, call: int) -> set[int]:
    return sources_of(trajectory, trajectory.steps[call])


@cached_by_key
def _first_asked_for(trajectory: Trajectory, name: str) -> int:
    """The first turn in which the user names what the tool does, or else the dialogue's end."""
    about, (*turns, end) = purpose(trajectory.tools_by_name[name]), _bounds(trajectory)[1:]
    words = words_said(about.subject if about.reads else [about.verb or ""])
    return next((at for at in turns if not words.isdisjoint(_said_in(trajectory, at))), end)


@cached_by_key
def _said_in(trajectory: Trajectory, turn: int) -> set[str]:
    return words_said([trajectory.messages[turn].content])


@cached_on_object
def _used_results(trajectory: Trajectory) -> set[int]:
    return set().union(*(_sources(trajectory, call) for call in range(len(trajectory.steps))))


def _leaves_untold(trajectory: Trajectory, use: ToolUse) -> bool:
    """Whether a result that feeds no later call was fetched for the user, who has not heard it."""
    return any(
        step.turn < use.step.turn
        and step.answer not in trajectory.failed_results
        and purpose(tool := trajectory.tools_by_name[step.call.name]).kind == "ordinary"
        and is_read_only(tool, step.call)
        and not is_error(step.result or "")
        and step.answer not in _used_results(trajectory)
        for step in run_of(trajectory, use.step.turn)
    )
