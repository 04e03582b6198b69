"""Cuts a log into tasks: what the agent did between a user's turn and its next words to them."""

import re
from collections.abc import Iterator
from functools import cached_property

from msgspec import Struct

from perturb.pipeline.live.episode import final_words
from perturb.schemas import jsontext
from perturb.schemas.analysis.arguments import fits_schema
from perturb.schemas.analysis.evidence import evidence, mentions, sources_of, value_tokens
from perturb.schemas.analysis.habits import split_thought
from perturb.schemas.analysis.purpose import is_read_only, purpose
from perturb.schemas.analysis.results import is_error
from perturb.schemas.model import Step, ToolCall, Trajectory

_DATE_OR_QUANTITY = re.compile(
    r"\d{4}-\d\d-|[\d,]+\.\d+\Z|\d+(?:[A-Za-z]{1,4}|[\d-]*-[A-Za-z-]+)\Z"
)
_LONGEST_FACT = 40  # a longer text is retold, not quoted


class LoggedTask(Struct, frozen=True, dict=True):
    """`turn` is the user's in `log`, and `end` is just past the agent's last."""

    id: str
    log: Trajectory
    turn: int
    end: int

    @cached_property
    def so_far(self) -> Trajectory:
        return Trajectory(self.log.messages[: self.end], self.log.tools)

    @cached_property
    def steps(self) -> list[Step]:
        return [step for step in self.log.steps if self.turn < step.turn < self.end]

    @cached_property
    def work(self) -> list[Step]:
        """The calls that did part of the task, which thoughts, hand-offs and failures do not."""
        tools = self.log.tools_by_name
        done = (step for step in self.steps if not is_error(step.result or ""))
        return [step for step in done if purpose(tools[step.call.name]).does_task]

    @cached_property
    def writes(self) -> list[Step]:
        return [step for step in self.work if self.is_write(step.call)]

    @cached_property
    def reply(self) -> str:
        """Empty where the log ends on a hand-off."""
        last = self.log.messages[self.end - 1]
        if self.steps and (final := final_words(self.steps[-1].call, self.log.tools)):
            return final
        return split_thought(last)[1] if last.role == "assistant" and not last.tool_calls else ""

    @cached_property
    def quoted(self) -> list[str]:
        """What the reply took from this task's results, and nobody had said before."""
        results = (step.result or "" for step in self.steps if not self.is_mental(step.call.name))
        values = dict.fromkeys(value for result in results for value in quotable_values(result))
        return [value for value in values if self._is_news(value) and mentions(self.reply, value)]

    @cached_property
    def essential_tools(self) -> tuple[str, ...]:
        """Those that wrote, or whose result the reply or a later call drew on."""
        drawn_on = {evidence(self.so_far).first_seen(value) for value in self.quoted}
        drawn_on = drawn_on.union(*(sources_of(self.so_far, step) for step in self.steps))
        steps = [step for step in self.work if step.answer in drawn_on or self.is_write(step.call)]
        return tuple(dict.fromkeys(step.call.name for step in steps or self.work[-1:]))

    def is_write(self, call: ToolCall) -> bool:
        tool = self.log.tools_by_name[call.name]
        return purpose(tool).does_task and not is_read_only(tool, call)

    def is_mental(self, name: str) -> bool:
        """Whether an agent may do the tool's work in its head."""
        return purpose(self.log.tools_by_name[name]).kind == "mental"

    def _is_news(self, value: str) -> bool:
        return not evidence(self.so_far).seen_before(value, self.turn + 1)


def tasks_in(log: Trajectory, source_id: str) -> Iterator[LoggedTask]:
    messages = log.messages
    for turn in (index for index, message in enumerate(messages) if message.role == "user"):
        end = turn + 1
        while end < len(messages) and (messages[end].tool_calls or messages[end].role == "tool"):
            end += 1
        has_reply = end < len(messages) and messages[end].role == "assistant"
        task = LoggedTask(f"{source_id[:12]}:{turn}", log, turn, end + has_reply)
        if (task.work or not task.steps) and _is_sound(task):
            yield task


def _is_sound(task: LoggedTask) -> bool:
    """It has an ending, and no turn that the log itself marks as a mistake."""
    tools = task.log.tools_by_name
    is_handed_off = any(purpose(tools[s.call.name]).kind == "handoff" for s in task.steps[-1:])
    return (
        bool(task.reply or is_handed_off)
        and all(message.weight != 0 for message in task.log.messages[task.turn : task.end])
        and all(step.answer is not None for step in task.work)
        and all(fits_schema(tools[s.call.name], s.call.arguments) for s in task.steps)
    )


def quotable_values(result: str) -> list[str]:
    """What a reply could quote. A lone character is in most texts by chance."""
    parsed, found = jsontext.container(result), []
    for value in [result] if parsed is None else jsontext.scalars(parsed):
        if value is not None and not isinstance(value, bool):
            text = jsontext.scalar_text(value).strip()
            found += [text] if len(text) <= _LONGEST_FACT else value_tokens(text)
    return [text for text in found if len(text) > 1]


def looks_like_id(value: object) -> bool:
    """Whether it can only have been copied from somewhere, as a date or a sum need not."""
    is_token = isinstance(value, str) and bool(re.fullmatch(r"(?=.*\d)[\w#@.-]{5,}", value))
    return is_token and not _DATE_OR_QUANTITY.match(str(value))
