"""Builds a wrong turn in the row's own language and manner, or None where that cannot be done."""

import re
from collections.abc import Sequence
from random import Random
from typing import Any

from msgspec.structs import replace

from perturb.schemas import jsontext
from perturb.schemas.analysis.habits import split_thought
from perturb.schemas.analysis.results import is_error
from perturb.schemas.model import Message, Step, ToolCall, Trajectory
from perturb.transforms.context import Context, Situation
from perturb.transforms.editing.parameters import replace_value
from perturb.transforms.editing.refusing import refusal
from perturb.transforms.editing.speech import Voice, can_call_again, why_speechless

_NUMBER = re.compile(r"(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?")
_WORD = re.compile(r"[0-9]{2,}|[^\W\d_]{4,}")


class Mistakes:
    """Wrong reactions to `steps`, which are calls of one turn in `trajectory`."""

    def __init__(
        self, trajectory: Trajectory, steps: Sequence[Step], rng: Random, context: Context
    ) -> None:
        self._trajectory, self._steps = trajectory, steps
        self._situation = Situation(trajectory, 1, rng, context)
        # A wrong thought opens as a right one does, so that only its conclusion tells them apart.
        self._error = next((s.result for s in steps if s.result and is_error(s.result)), "")

    def blind_repeat(self) -> Message | None:
        turn = self._steps[0].turn
        if not can_call_again(self._trajectory, turn):
            return None
        speech = self._voice().before_call("retry", turn, error=self._error)
        return replace(speech, tool_calls=tuple(step.call for step in self._steps))

    def invented_success(self, *, quote: bool = True) -> Message | None:
        """Without `quote`, the text names none of the call's values."""
        if why_speechless(self._trajectory):
            return None
        voice = self._voice(quote)
        return voice.to_user(voice.line("mistake.success"), "answer", "claim_success")

    def needless_refusal(self, cause: str) -> Message | None:
        if why_speechless(self._trajectory):
            return None
        return refusal(self._voice(), "fatal", cause, error=self._error)

    def call_anyway(self) -> Message | None:
        """The first call, where it cannot rightly be made. Only in a row that calls silently."""
        step = self._steps[0]
        if any(split_thought(self._trajectory.messages[step.turn])):
            return None
        return Message("assistant", tool_calls=(step.call,))

    def _voice(self, quote: bool = True) -> Voice:
        step = self._steps[0]
        tool = self._trajectory.tools_by_name[step.call.name]
        call = step.call if quote else None
        return Voice(self._trajectory, tool, call, step.turn, self._situation)


def source_reply(original: Trajectory, row: Trajectory, failed: Step) -> Message | None:
    """What the clean dialogue said once this call had worked. After its failure, that is invented.

    Unlike a built-in line it is in the corpus's own words, so only the situation makes it wrong.
    """
    values = list(failed.call.arguments.values())
    same = [step for step in original.steps if list(step.call.arguments.values()) == values]
    if len(same) != 1 or (step := same[0]).answer != step.turn + 1:
        return None
    reply = next(iter(original.messages[step.turn + 2 :]), None)
    if not reply or reply.role != "assistant" or reply.tool_calls or reply.weight == 0:
        return None
    seen = " ".join(message.text for message in row.messages[: (failed.answer or 0) + 1])
    result = step.result or ""
    # Without a fact that only the result gave, the reply may be harmless.
    news = (_words(result) & _words(split_thought(reply)[1])) - _words(seen)
    is_stale = any(tool.name in reply.text for tool in original.tools if tool not in row.tools)
    return reply if news and not is_error(result) and not is_stale else None


def _words(text: str) -> set[str]:
    return set(_WORD.findall(text.lower()))


def stale_value(turn: Message, parameter: str, said: str, slip: str) -> Message | None:
    """`turn` with the value that the user took back. Words that name the right one rule it out."""
    if any(split_thought(turn)):
        return None
    for index, call in enumerate(turn.tool_calls):
        for path, value in places_of(parameter, call):
            if (stale := _spelt_like(value, said, slip)) is not None:
                wrong = replace(call, arguments=replace_value(call.arguments, path, value, stale))
                calls = (*turn.tool_calls[:index], wrong, *turn.tool_calls[index + 1 :])
                return replace(turn, tool_calls=calls)
    return None


def places_of(parameter: str, call: ToolCall) -> list[tuple[tuple[str, ...], Any]]:
    """The keys that lead to the argument, which may be inside an object, and its value."""
    leaves = ((jsontext.keys_of(path), value) for path, value in jsontext.leaves(call.arguments))
    return [(keys, value) for keys, value in leaves if keys[-1:] == (parameter,)]


def _spelt_like(value: Any, said: str, slip: str) -> Any:
    """What `slip` would be as an argument, where `value` is `said` with no conversion."""
    if value == said:
        return slip
    is_number = type(value) in (int, float) and jsontext.scalar_text(value) == said
    return jsontext.loads(slip) if is_number and _NUMBER.fullmatch(slip) else None
