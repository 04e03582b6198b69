"""Finds the turns of a row at which a perturbation matters.

Labels are read by their details (docs/reference/dataset.md), so this works for any transform.
"""

from collections.abc import Iterable, Iterator
from random import Random
from typing import Literal

from msgspec import Struct

from perturb.pipeline.live.replay.tasks import quotable_values
from perturb.schemas import jsontext
from perturb.schemas.analysis.evidence import evidence, mentions
from perturb.schemas.analysis.habits import split_thought
from perturb.schemas.analysis.purpose import purpose
from perturb.schemas.analysis.results import is_error
from perturb.schemas.claims import REFUSING_FAULTS, Claims
from perturb.schemas.model import Perturbation, Step, Trajectory
from perturb.transforms.editing.messages import end_of_turn
from perturb.transforms.registry import BUILT_IN

Move = Literal["call", "question", "refusal", "answer"]


class Decision(Struct, frozen=True):
    """`turn` is the index of the right move. An answer must draw on `facts`."""

    turn: int
    move: Move = "call"
    facts: tuple[str, ...] = ()


def clean_decisions(row: Trajectory, rng: Random) -> list[Decision]:
    """One turn of calls, at any depth."""
    steps = _learned(row, row.steps)
    faulty = {step.turn for step in steps if not _is_fair(row, step)}
    turns = {step.turn for step in steps}
    return [Decision(rng.choice(sorted(turns - faulty or turns)))] if turns else []


def decisions(row: Trajectory, source: Trajectory, label: Perturbation) -> list[Decision]:
    """Empty where a later refusal cut the turn off, or the row ends before it."""
    return [found for found in _located(row, source, label) if _is_learned(row, found.turn)]


def _located(row: Trajectory, source: Trajectory, label: Perturbation) -> Iterator[Decision]:
    claims, position = label.claims, label.position
    if claims.failed:
        for turn in sorted({_next_turn(row, index + 1) for index in claims.failed}):
            yield from _reaction(row, source, turn)
    elif position is None:
        yield from _first(row, _affected(row, source, claims))
    elif claims.fault in REFUSING_FAULTS:
        yield Decision(_next_turn(row, position), "refusal")
    elif claims.fault == "vague":
        yield Decision(_next_turn(row, position), "question")
    elif claims.fault == "corrected":
        later = [step for step in row.steps if step.turn > position]
        uses = [step for step in later if claims.parameter in _keys(step)]
        sent = uses or later  # a twin may have another name for the parameter
        exact = [s for s in sent if mentions(jsontext.dumps(s.call.arguments), claims.said)]
        yield from _first(row, exact or uses)
    elif reshaped := claims.reshaped:
        results = {s.answer for s in row.steps if s.call.name in reshaped and s.answer}
        turns = sorted({end_of_turn(row, index) for index in results - row.failed_results})
        yield from [found for turn in turns for found in _use_of_result(row, source, turn)][:1]
    else:
        turn = _next_turn(row, position)
        is_request = 0 <= position < len(row.messages) and row.messages[position].role == "user"
        # Built-in noise adds no turn, so a question or refusal that follows it is another label's.
        is_noise = label.name in BUILT_IN or not _is_own_speech(row, source, turn)
        if is_request and is_noise:
            yield from _first(row, [step for step in row.steps if step.turn > position])
        else:
            yield from _reaction(row, source, turn)


def _affected(row: Trajectory, source: Trajectory, claims: Claims) -> list[Step]:
    """The calls that a change to the tool list bears on."""
    if keys := set(claims.renamed_parameters.values()):
        return [step for step in row.steps if keys & _keys(step)]
    twins = {*claims.twins, *claims.twins.values()}
    if names := {*claims.renamed.values(), *twins, *claims.tools, claims.tool} - {""}:
        return [step for step in row.steps if step.call.name in names]
    if claims.added:
        return list(row.steps)
    known = [(step.call.name, step.call.arguments) for step in source.steps]
    changed = [s for s in row.steps if (s.call.name, s.call.arguments) not in known]
    return changed or list(row.steps)


def _first(row: Trajectory, steps: Iterable[Step]) -> list[Decision]:
    learned = _learned(row, steps)
    fair = [step for step in learned if _is_fair(row, step)]
    return [Decision(step.turn) for step in (fair or learned)[:1]]


def _reaction(row: Trajectory, source: Trajectory, turn: int) -> list[Decision]:
    if turn >= len(row.messages):
        return []
    if row.messages[turn].tool_calls:
        return [Decision(turn)]
    if turn == len(row.messages) - 1:
        if row.outcome == "refused":
            return [Decision(turn, "refusal")]
    elif _is_own_speech(row, source, turn) and row.messages[turn + 1].role == "user":
        return [Decision(turn, "question")]
    return _use_of_result(row, source, turn)


def _use_of_result(row: Trajectory, source: Trajectory, turn: int) -> list[Decision]:
    """The turn after some results, if it is a call or repeats values that only they gave."""
    if not _is_learned(row, turn):
        return []
    if row.messages[turn].tool_calls:
        return [Decision(turn)]
    asked = max((step.turn for step in row.steps if step.turn < turn), default=turn)
    reply, seen = split_thought(row.messages[turn])[1], evidence(row)
    values = dict.fromkeys(v for step in source.steps for v in quotable_values(step.result or ""))
    quoted = (value for value in values if mentions(reply, value))
    facts = tuple(value for value in quoted if asked < (seen.first_seen(value) or 0) < turn)
    return [Decision(turn, "answer", facts)] if facts else []


def _is_fair(row: Trajectory, step: Step) -> bool:
    """Not a call that fails in the source, nor a thought or summary that nobody could match."""
    tool = row.tools_by_name.get(step.call.name)
    is_own_error = step.answer not in row.failed_results and is_error(step.result or "")
    return tool is not None and purpose(tool).does_task and not is_own_error


def _is_own_speech(row: Trajectory, source: Trajectory, turn: int) -> bool:
    """Whether a transform wrote this turn to ask or to refuse."""
    if turn >= len(row.messages) or row.messages[turn].tool_calls or row.outcome == "unchanged":
        return False
    return all(row.messages[turn].content != message.content for message in source.messages)


def _next_turn(row: Trajectory, start: int) -> int:
    later = range(max(start, 0), len(row.messages))
    return next((index for index in later if _is_learned(row, index)), len(row.messages))


def _learned(row: Trajectory, steps: Iterable[Step]) -> list[Step]:
    return [step for step in steps if _is_learned(row, step.turn)]


def _is_learned(row: Trajectory, turn: int) -> bool:
    """The first message has nothing to react to, and a weight of 0 marks a mistake."""
    if not 0 < turn < len(row.messages):
        return False
    return row.messages[turn].role == "assistant" and row.messages[turn].weight != 0


def _keys(step: Step) -> set[str]:
    paths = (path for path, _ in jsontext.leaves(step.call.arguments))
    return {*step.call.arguments, *(key for path in paths for key in jsontext.keys_of(path))}
