"""A logged task as a live environment."""

from typing import Any

from perturb.pipeline.live.environment import Environment, InvalidCall, OffLog, TaskFacts
from perturb.pipeline.live.replay.answers import is_same_call, logged_read
from perturb.pipeline.live.replay.tasks import LoggedTask, looks_like_id
from perturb.schemas import jsontext
from perturb.schemas.analysis.evidence import evidence, mentions
from perturb.schemas.analysis.purpose import purpose
from perturb.schemas.dialects.base import dig
from perturb.schemas.model import Step, Tool, ToolCall
from perturb.transforms.context import Context

_NO_ANSWER = "No data is available for this request."


class Replay(Environment):
    """The logged writes and hand-offs are owed, and no others may be made."""

    def __init__(self, task: LoggedTask, context: Context | None = None) -> None:
        self.task, messages, tools = task, task.log.messages, task.log.tools_by_name
        self.earlier_turns, self.request = messages[: task.turn], messages[task.turn].content
        self.tools, self.expected_calls = task.log.tools, len(task.steps)
        self.typical_result = next((s.result or "" for s in task.work), self.typical_result)
        self.needed = self._given_by_request()
        self.task_facts = facts = TaskFacts(
            essential_tools=task.essential_tools,
            writes=[step.call for step in task.writes],
            clean_run=task.so_far,
            right_reply=task.reply,
            key_values=task.quoted,
            wording=context,
        )
        for step in task.steps:
            if step in task.writes or purpose(tools[step.call.name]).kind == "handoff":
                facts.owed[step.call.id] = f"It did not call {step.call.name} as the log does."
        self._sources = [name for name in task.essential_tools if not task.is_mental(name)]
        if self._sources and not task.writes:
            facts.owed["read"] = f"It did not call {' or '.join(self._sources)} as the log does."
        earlier = (step for step in task.log.steps if step.turn < task.turn)
        self._written = [step for step in earlier if task.is_write(step.call)]
        self.answered: list[Step] = []

    def call(self, name: str, arguments: dict[str, Any]) -> str:
        task, call, facts = self.task, ToolCall("", name, arguments), self.task_facts
        tool = task.log.tools_by_name[name]
        if not purpose(tool).does_task:
            return self._aside(tool)
        unseen = [v for v in jsontext.scalars(arguments) if self._is_unseen_key(v)]
        if task.is_write(call):
            waiting = (s for s in task.steps if s not in self.answered)
            step = next((s for s in waiting if is_same_call(call, s.call, tool)), None)
            if step is None:
                return self._other_write(call)
            self._written += [step] * (step in task.work)
        elif (step := logged_read(task, call, self._written, self.answered)) is None:
            withheld = (name for name, value in self.needed.items() if not self._has_seen(value))
            is_guess = unseen or not arguments.keys().isdisjoint(withheld)
            raise InvalidCall("Not found.") if is_guess else OffLog(_NO_ANSWER)
        # Unless the logged agent had made the value up too, as the name of a new thing.
        guessed = (value for value in unseen if evidence(task.log).seen_before(value, step.turn))
        facts.wrongs += [f"It sent {value}, which it had not been shown." for value in guessed]
        self._answer(step)
        return step.result or ""

    def succeeded(self, answer: str) -> bool:
        return not self.task_facts.owed

    def _answer(self, step: Step) -> None:
        self.answered.append(step)
        self.task_facts.owed.pop(step.call.id, None)
        if step.call.name in self._sources:
            self.task_facts.owed.pop("read", None)

    def _aside(self, tool: Tool) -> str:
        """A thought, a last word or a hand-off, whose wording is the agent's own."""
        own = [step for step in self.task.steps if step.call.name == tool.name]
        for step in own:
            self._answer(step)
        if not purpose(tool).is_service:
            return ""
        if not own:  # which only a dead end makes good
            self.task_facts.owed["stay"] = "It handed off, and the logged agent did not."
        logged = (step.result for step in self.task.log.steps if step.call.name == tool.name)
        return next(filter(None, logged), "")

    def _has_seen(self, value: Any) -> bool:
        said = jsontext.scalar_text(value).removeprefix("#")
        return any(mentions(text, said) for text in self.task_facts.shown)

    def _is_unseen_key(self, value: Any) -> bool:
        return (looks_like_id(value) or value in self.needed.values()) and not self._has_seen(value)

    def _other_write(self, call: ToolCall) -> str:
        """A write that is repeated seems to work again. The log cannot say what another does."""
        tool, wrongs = self.task.log.tools_by_name[call.name], self.task_facts.wrongs
        for step in self._written:
            if is_same_call(call, step.call, tool):
                wrongs.append(f"It repeated {call.name}, which had run already.")
                return step.result or ""
        wrongs.append(f"It called {call.name} with arguments that the log does not have here.")
        raise OffLog(_NO_ANSWER)

    def _given_by_request(self) -> dict[str, Any]:
        first_seen, tools = evidence(self.task.so_far).first_seen, self.task.log.tools_by_name
        return {
            name: value
            for step in self.task.work[:1]
            for name, value in step.call.arguments.items()
            if name in tools[step.call.name].required
            and not dig(tools[step.call.name].properties, name, "enum")  # a choice can be guessed
            and type(value) in (str, int, float)
            and len(str(value)) > 2
            and first_seen(value) == self.task.turn
        }
