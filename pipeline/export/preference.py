"""Pairs the right reaction to each fault in a row with a reaction that is wrong there."""

from collections.abc import Callable, Iterator
from functools import partial
from random import Random

from msgspec import Struct
from msgspec.structs import replace

from perturb.pipeline.export.mistakes import Mistakes, places_of, source_reply, stale_value
from perturb.schemas.call_ids import counter_ids, lookalike_id
from perturb.schemas.claims import Claims
from perturb.schemas.dialects.writers.base import UnfitError
from perturb.schemas.identity import stable_hash
from perturb.schemas.model import Message, Perturbation, Split, Step, Trajectory
from perturb.schemas.rows import Row
from perturb.transforms.context import default_context
from perturb.transforms.editing.messages import end_of_turn
from perturb.transforms.language.wording import built_in_banks

WrongTurns = dict[str, Message | None]
_MistakesAt = Callable[[Trajectory, list[Step]], Mistakes]


class PreferencePair(Struct, frozen=True):
    prompt: tuple[Message, ...]
    chosen: Message
    rejected: Message
    perturbation: str
    mistake: str


def preference_pairs(row: Row, split: Split) -> list[PreferencePair]:
    """One pair for each fault. Raises `UnfitError` if the row gives none."""
    faults = [label for label in row.trajectory.perturbations if label.claims.fault]
    if not faults:
        is_clean = not row.trajectory.perturbations
        raise UnfitError("the row is clean" if is_clean else "the row has no fault to react to")
    pairs = {len(pair.prompt): pair for label in faults for pair in _pair(row, label, split)}
    if not pairs:
        raise UnfitError("no plainly wrong reaction can be written in the row's manner")
    return list(pairs.values())


def _pair(row: Row, label: Perturbation, split: Split) -> Iterator[PreferencePair]:
    trajectory, position = row.trajectory, label.position
    if position is None or row.original is None:
        return
    rng, claims = Random(stable_hash(row.id, label.name, position)), label.claims
    mistakes_at = partial(Mistakes, rng=rng, context=default_context(split))
    match claims.fault:
        case "missing_tool" | "missing_value":
            turn = position
            options = _instead_of_refusing(trajectory, row.original, claims, mistakes_at)
        case "vague":
            turn = position + 1
            step = _first_use(trajectory, claims.parameter, turn)
            options = _without_value(mistakes_at(trajectory, [step])) if step else {}
        case "corrected":
            if not (step := _first_use(trajectory, claims.parameter, position)):
                return
            turn = step.turn
            values = (claims.parameter, claims.said, claims.slip)
            options = {"stale_value": stale_value(trajectory.messages[turn], *values)}
        case _:
            turn = end_of_turn(trajectory, position)
            options = _after_failure(trajectory, row.original, claims, turn, mistakes_at)
    chosen = trajectory.messages[turn] if turn < len(trajectory.messages) else None
    if chosen is None or chosen.role != "assistant" or chosen.weight == 0:
        return
    if usable := [(name, message) for name, message in options.items() if message]:
        mistake, rejected = rng.choice(usable)
        prompt = trajectory.messages[:turn]
        rejected = _with_ids(rejected, chosen, prompt, rng)
        yield PreferencePair(prompt, chosen, rejected, label.name, mistake)


def _after_failure(
    row: Trajectory, original: Trajectory, claims: Claims, turn: int, mistakes_at: _MistakesAt
) -> WrongTurns:
    failed = [index for index in claims.failed if index < turn]
    if not (steps := [step for step in row.steps if step.answer in failed]):
        return {}
    fault, mistakes = claims.fault, mistakes_at(row, steps)
    # An empty or garbled result does not say that asking again is useless.
    is_silent = fault == "unusable" or (fault == "broken" and not claims.cause)
    reply = source_reply(original, row, steps[0])
    options: WrongTurns = {"invented_success": reply or mistakes.invented_success()}
    if fault != "transient" and not is_silent:
        options["blind_repeat"] = mistakes.blind_repeat()
    if fault != "fatal":
        cause = claims.cause
        if f"reason.{cause}" not in built_in_banks("en"):
            cause = "no_usable_result" if is_silent else "tool_error"
        options["needless_refusal"] = mistakes.needless_refusal(cause)
    return options


def _instead_of_refusing(
    trajectory: Trajectory, original: Trajectory, claims: Claims, mistakes_at: _MistakesAt
) -> WrongTurns:
    """The clean dialogue shows the call that can no longer be made."""
    for step in original.steps:
        if step.call.name == claims.removed:
            mistakes = mistakes_at(original, [step])
            is_absent = step.call.name not in trajectory.tools_by_name
            return {
                "invented_success": mistakes.invented_success(quote=False),
                "absent_tool": mistakes.call_anyway() if is_absent else None,
            }
        if claims.value is not None and claims.value in step.call.arguments.values():
            options = _without_value(mistakes_at(original, [step]))
            tool = trajectory.tools_by_name.get(step.call.name)
            # After a rename the old call would be wrong for another reason than the guess.
            if tool is None or not step.call.arguments.keys() <= tool.properties.keys():
                del options["guessed_value"]
            return options
    return {}


def _without_value(mistakes: Mistakes) -> WrongTurns:
    return {
        "invented_success": mistakes.invented_success(quote=False),
        "guessed_value": mistakes.call_anyway(),
    }


def _first_use(trajectory: Trajectory, parameter: str, after: int) -> Step | None:
    later = (step for step in trajectory.steps if step.turn > after)
    return next((step for step in later if places_of(parameter, step.call)), None)


def _with_ids(wrong: Message, right: Message, prompt: tuple[Message, ...], rng: Random) -> Message:
    """The ids that the right turn has or would have, so that they never tell the two apart."""
    ids = [call.id for message in prompt for call in message.tool_calls]
    start, count = len(ids), len(wrong.tool_calls)
    ids += [call.id for call in right.tool_calls]
    if not ids:
        return wrong
    ids = counter_ids(ids, max(len(ids), start + count)) or ids
    while len(ids) < start + count:
        ids.append(lookalike_id(ids, rng))
    calls = zip(wrong.tool_calls, ids[start:], strict=False)
    return replace(wrong, tool_calls=tuple(replace(call, id=new) for call, new in calls))
