"""What the readers of traces share."""

from collections.abc import Callable
from typing import Any, Literal

from msgspec import Struct, field

from perturb.schemas import jsontext
from perturb.schemas.dialects.base import Draft, Record
from perturb.schemas.errors import RecordError

# Claude Code marks the events that a fork copied so. The input stage marks any log's in that way.
FORKED = "forkedFrom"
COPIED = "copied_turns_unlearned"
FAILED = {"status": "error"}


class Conversation(Struct, frozen=True):
    """One agent's part of a trace, or why it cannot be read. `record` is what a reject stores."""

    dialect: str
    record: Any
    outcome: Draft | RecordError


class Operation(Struct, kw_only=True):
    """A span, observation or run. The payloads are as logged, in any provider's form.

    An `agent` sums up a whole run, so it is read only where no `model` call was logged. `spare` is
    a second copy of the request and the response, for when the first cannot be read. `loss` says
    why there is no request that can be trusted.
    """

    kind: Literal["model", "agent", "tool", "other"] = "other"
    id: str = ""
    parent: str = ""
    start: Any = None
    name: str = ""
    request: Any = None
    response: Any = None
    system: Any = None
    tools: Any = None
    finish_reason: Any = None
    call_id: Any = None  # of a tool, whose `request` is its arguments
    spare: tuple[Any, Any] | None = None
    loss: str = ""
    failed: bool = False
    metadata: Record = field(default_factory=dict)


class SpanFormat(Struct, frozen=True):
    """`trace_of` gives the id of a span's trace, and None for anything but a span of this format.

    `join` makes one record of the several that an export may hold for a span.
    """

    name: str
    trace_of: Callable[[Record], str | None]
    read: Callable[[Record], Operation]
    join: Callable[[list[Record]], list[Record]] = list


class LogFormat(Struct, frozen=True):
    """A log with one event a line.

    `session_id` is given by an event that may open a session, and `parent_id` by one that names the
    session that this one came from. `turn` is what a fork's copy of an event has in common with it:
    whether it is a reply, an id that no other reply has if there is one, and its content.
    """

    name: str
    is_event: Callable[[Record], bool]
    session_id: Callable[[Record], Any]
    parent_id: Callable[[Record], Any]
    turn: Callable[[Record], tuple[bool, Any, Any] | None]
    read: Callable[[list[Record]], list[Draft | RecordError]]


def decoded(value: Any) -> Any:
    """Tracing systems store most structured values as JSON text."""
    if isinstance(value, str) and (parsed := jsontext.container(value)) is not None:
        return parsed
    return value


def fields_of(value: Any) -> Record:
    """An object that may be JSON text. Anything else has no fields."""
    return value if isinstance(value := decoded(value), dict) else {}


def items_of(value: Any) -> list[Record]:
    """The objects of a list that may be JSON text."""
    listed = value if isinstance(value := decoded(value), list) else []
    return [item for item in listed if isinstance(item, dict)]


def known(**fields: Any) -> Record:
    return {key: value for key, value in fields.items() if value not in (None, "", [], {})}


def own_rows(outcomes: list[Draft | RecordError]) -> list[Draft | RecordError]:
    """Without the rows of a fork that only repeat its parent, where they are learned."""
    own = [
        one
        for one in outcomes
        if isinstance(one, RecordError)
        or COPIED not in one.repairs
        or any(message.role == "assistant" and message.weight != 0 for message in one.messages)
    ]
    if outcomes and not own:
        return [RecordError("no_assistant_turn", "the session only repeats another's replies")]
    return own


def attempt(read: Callable[..., Draft], *arguments: Any) -> Draft | RecordError:
    """One unreadable agent does not cost the others in its trace."""
    try:
        return read(*arguments)
    except RecordError as error:
        return error
