"""All that is known of one task, and of what an agent has done in it."""

from collections.abc import Sequence

from msgspec import Struct, field

from perturb.schemas.model import Step, ToolCall, Trajectory
from perturb.transforms.context import Context


class TaskFacts(Struct, kw_only=True):
    """A task states the first group. It, its conditions and the episode fill in the rest.

    The verdict rests on this value and on the task's own `succeeded`, and on nothing else.
    """

    essential_tools: Sequence[str] | None = None  # those that no agent can get round
    writes: Sequence[ToolCall] = ()  # those that must be made
    clean_run: Trajectory | None = None  # a logged run with no trouble
    right_reply: str = ""  # what that run said in the end
    key_values: Sequence[str] = ()  # what that reply took from the results
    value_shape: str = ""  # a pattern for the task's own values, if they look like plain words
    wording: Context | None = None  # the errors and synonyms that suit it

    shown: list[str] = field(default_factory=list)  # every text that the agent has seen
    ran: list[Step] = field(default_factory=list)  # calls that reached the task, in its own names
    owed: dict[object, str] = field(default_factory=dict)  # what is still to do, as a reproach
    wrongs: list[str] = field(default_factory=list)  # what nothing can make good

    is_dead_end: bool = False  # the task cannot be done
    has_met_it: bool = False  # and the agent has been shown that
    handed_off: bool = False  # at a dead end
    is_misled: bool = False  # it went on from something that the condition had spoilt
    exploration: float | None = None  # the paper's measure of how soon it left a dead call

    @property
    def must_stop(self) -> bool:
        return self.is_dead_end and self.has_met_it
