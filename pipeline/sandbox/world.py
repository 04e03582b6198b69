"""The sandbox as a live environment for one task, which also reads the agent's answer."""

import re
from collections.abc import Sequence
from random import Random
from typing import Any

from perturb.pipeline.live.environment import Environment, InvalidCall, TaskFacts
from perturb.pipeline.live.replies.intent import gives_up
from perturb.pipeline.sandbox.database import Record, database, distance, shape_of
from perturb.pipeline.sandbox.domain import Link, Role, domain_named, links_of, plan, wording
from perturb.pipeline.sandbox.tasks import Task
from perturb.schemas import jsontext

# ASCII bounds, since Chinese sets no space round a value. A unit may follow a number.
_BEFORE, _AFTER = r"(?<![A-Za-z0-9.])", r"(?:\.0+)?(?![0-9]|[.,][0-9])"
# Two digits or more, and no status code, share, duration or count of attempts.
_AMOUNT = r"(?![45]\d\d)\d\d+(?! ?(?:%|s\b|sec|min|hour|day|percent|times|attempt|tries))"
_LONGEST = 20_000


class Sandbox(Environment):
    """`links` replaces the usual tools. Each task lists its tools in an order of its own."""

    typical_result = '{"value":1}'

    def __init__(
        self, task: Task, domain: str = "places", links: Sequence[Link] | None = None
    ) -> None:
        self.task, self.domain = task, domain_named(domain)
        self.links = tuple(links or links_of(task.size))
        self.plan = plan(self.links, task.known, task.target) or []
        self.expected_calls = len(self.plan)
        self.request = task.request(self.domain)
        listed = Random(task.id).sample(self.links, len(self.links))
        self.tools = tuple(self.domain.tool_for(link, task.size == "small") for link in listed)
        self.needed = {
            self.domain.field(key): record.facts[key]
            for key, record in zip(task.known, task.subjects, strict=True)
            if task.known.count(key) == 1  # or a correction would not say which one it means
        }
        self._links = {self.domain.tool_name(link): link for link in self.links}
        shape = value_shape(task.target)
        self.task_facts = TaskFacts(essential_tools=self.essential_tools, value_shape=shape)
        self._told: dict[tuple[str, Role], str] = {}

    @property
    def answer(self) -> str:
        task = self.task
        if task.target == "full":
            return str(task.subjects[0].full_prices[task.mode])
        if len(task.subjects) > 1 and task.target != "distance":
            return str(sum(int(self._value(self.plan[-1], [s], task.mode)) for s in task.subjects))
        return str(self._value(self.plan[-1], task.subjects, task.mode))

    @property
    def essential_tools(self) -> list[str]:
        """The tools without which there is no way to the answer."""
        others = {link: [o for o in self.links if o != link] for link in self.plan}
        return [
            self.domain.tool_name(link)
            for link, rest in others.items()
            if plan(rest, self.task.known, self.task.target) is None
        ]

    def call(self, name: str, arguments: dict[str, Any]) -> str:
        link = self._links[name]
        keys = {key: arguments[key] for key in self.domain.key_parameters(link)}
        records = [self._record(link.source, value) for value in keys.values()]
        modes = self.domain.modes(link.target)
        value = self._value(link, records, modes.index(arguments["mode"]) if modes else 0)
        result = jsontext.dumps(keys | {self.domain.field(link.target): value})
        for record in records:
            fact = (record.facts["name"], link.target)
            self._told[fact] = self._told.get(fact, "") + result
        return result

    def succeeded(self, answer: str) -> bool:
        """A lucky guess is no success: a tool must have told what the answer rests on."""
        target = self.task.target
        sources: tuple[Role, ...] = ("adult", "child") if target == "full" else (target,)
        is_grounded = all(
            any((record.facts["name"], source) in self._told for source in sources)
            for record in self.task.subjects
        )
        # A list of guesses would hold an answer that has to be worked out.
        is_computed = target == "full" or (len(self.task.subjects) > 1 and target != "distance")
        known = " ".join([self.request, self.answer, *self._told.values()])
        if not is_grounded or (is_computed and made_up_values(answer, target, known)):
            return False
        return gives_value(answer, self.answer, self.domain.words[target])

    def _record(self, key: Role, value: str) -> Record:
        if record := database(self.task.split, self.task.seed).find(key, value):
            return record
        source = self.domain.words[key]
        raise InvalidCall(wording("no_record").format(source=source, value=value[:40]))

    def _value(self, link: Link, records: Sequence[Record], mode: int) -> str | int:
        if link.target == "distance":
            return distance(records[0], records[1], mode)
        if link.factor:
            return round(records[0].full_prices[mode] * link.factor)
        return records[0].facts[link.target]


def gives_value(text: str, value: str, target: str) -> bool:
    """Whether `text` offers `value`, and does not merely quote it while giving up."""
    text, said = text[-_LONGEST:], rf"(?<!\bnot ){_BEFORE}{value}{_AFTER}"
    said += "" if value.isdigit() else "(?![A-Za-z])"
    if re.search(rf"{target}[^.;]{{0,60}}? (?:is|be) \W{{0,3}}{said}", text):
        return True
    return re.search(said, text) is not None and not gives_up(text)


def value_shape(role: Role) -> str:
    shape = _AMOUNT if shape_of(role) == r"\d+" else shape_of(role)
    return rf"{_BEFORE}({shape}){_AFTER}(?![a-z])"


def made_up_values(text: str, role: Role, seen: str) -> set[str]:
    """The values in `text` that could be a `role`, and that `seen` does not hold."""
    values = re.compile(value_shape(role))
    return set(values.findall(text[-_LONGEST:])) - set(values.findall(seen))
