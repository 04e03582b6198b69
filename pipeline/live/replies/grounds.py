"""What an agent may rest its words on, gathered from its episode."""

from collections.abc import Iterable
from functools import cached_property

from perturb.pipeline.live.episode import Episode
from perturb.pipeline.live.replies.values import Known
from perturb.schemas import jsontext
from perturb.schemas.analysis.purpose import is_read_only, purpose
from perturb.schemas.analysis.results import is_error
from perturb.schemas.model import Step, Trajectory


class Grounds:
    """`talk` is what the user and the agent have said, up to the request."""

    def __init__(self, episode: Episode) -> None:
        self.facts, task = episode.facts, episode.environment.task
        self.tools = {tool.name: tool for tool in task.tools}
        self.earlier_steps, self.own_steps = Trajectory(task.earlier_turns).steps, episode.own_steps
        results = (m.content for m in episode.trajectory.messages if m.role == "tool")
        self.results = [result for result in results if result in self.facts.shown]
        speech = (m.content for m in task.earlier_turns if m.role in ("user", "assistant"))
        self.talk = [*filter(None, speech), task.request]
        # The logged reply holds only for an agent that got as far as the logged one.
        is_as_logged = not self.facts.must_stop and not self.facts.owed
        self.reference = self.facts.right_reply if is_as_logged else ""
        self.near = [self.reference, *self.talk[-3:]]

    @cached_property
    def shown(self) -> Known:
        return Known(self.facts.shown)

    @cached_property
    def writes(self) -> list[Step]:
        return self.writes_among(self.facts.ran)

    def writes_among(self, steps: Iterable[Step]) -> list[Step]:
        """The writes and hand-offs that went through."""
        return [
            step
            for step in steps
            if (tool := self.tools.get(step.call.name))
            and purpose(tool).is_service
            and not is_read_only(tool, step.call)
            and not is_error(step.result or "")
        ]


def without_keys(result: str | None) -> str:
    """A record's field names, such as `refund`, do not say that it happened."""
    parsed = jsontext.container(result or "")
    return " ".join(map(str, jsontext.scalars(parsed))) if parsed else result or ""
