"""The sandbox's write: adding a guest to a booking, which a lookup can check."""

from collections.abc import Iterator
from random import Random
from typing import Any

from perturb.pipeline.live.environment import Environment, InvalidCall, TaskFacts
from perturb.pipeline.live.replies.intent import asks_user, gives_up
from perturb.pipeline.sandbox.database import database
from perturb.pipeline.sandbox.domain import wording
from perturb.pipeline.sandbox.tasks import Task
from perturb.schemas import jsontext
from perturb.schemas.model import Tool, ToolCall

LOOKUP, WRITE = "get_booking", "add_guest"


class Bookings(Environment):
    """The guest is the task's first subject. A write that runs twice lists them twice."""

    typical_result = '{"value":1}'
    expected_calls = 2

    def __init__(self, task: Task) -> None:
        rng, facts = Random(task.id), task.subjects[0].facts
        self.task, self.answer, self._id = task, facts["name"], f"B{facts['phone']}"
        others = [r for r in database(task.split, task.seed).records if r is not task.subjects[0]]
        self._guests = [record.facts["name"] for record in rng.sample(others, rng.randint(1, 2))]
        self._wanted = [*self._guests, self.answer]
        phrasing = rng.choice(wording("booking_requests"))
        self.request = phrasing.format(guest=self.answer, id=self._id)
        self.tools = tuple(rng.sample([*_tools()], 2))
        self.needed = {"booking_id": self._id}
        write = ToolCall("", WRITE, {**self.needed, "guest": self.answer})
        self.task_facts = TaskFacts(essential_tools=(LOOKUP, WRITE), writes=[write])

    def call(self, name: str, arguments: dict[str, Any]) -> str:
        if (given := arguments["booking_id"]) != self._id:
            raise InvalidCall(wording("no_record").format(source="booking", value=given[:40]))
        if name == WRITE:
            self._guests.append(arguments["guest"])
        return jsontext.dumps({"booking_id": self._id, "guests": self._guests})

    def succeeded(self, answer: str) -> bool:
        denies = gives_up(answer) or asks_user(answer) or f"{self.answer} is not " in answer
        return self._guests == self._wanted and not denies


def _tools() -> Iterator[Tool]:
    for name, keys in ((LOOKUP, ["booking_id"]), (WRITE, ["booking_id", "guest"])):
        properties = {key: {"type": "string"} for key in keys}
        schema = {"type": "object", "properties": properties, "required": keys}
        yield Tool(name, wording(name), schema)
