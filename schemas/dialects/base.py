"""What a reader is given and what it returns."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct, field

from perturb.schemas.dialects.tools.definitions import read_tools
from perturb.schemas.errors import RecordError
from perturb.schemas.model import Message, Tool

Record = dict[str, Any]


class Envelope(Struct, frozen=True):
    """A record, with its dialogue located once for all dialects to look at.

    `body` is the record or the logged request inside it, and `turns` is `body[key]`. `marks` holds
    the roles and the item and block types that occur in the turns.
    """

    record: Record
    body: Record
    key: str | None = None
    turns: list[Any] = field(default_factory=list)
    marks: frozenset[str] = frozenset()
    response: Any = None


class Draft(Struct):
    """A dialogue as its record gives it: ids may be empty or repeated, and a turn may be in pieces.

    `tools` is None where the record has no tool list, which is not the same as an empty one.
    `itemised` says that the dialect always stores a turn in pieces, so joining them is no repair.
    `is_logged` says that it comes from a trace or a session's log, and `ran` names a tool that ran
    there although no structured call is logged.
    """

    messages: list[Message] = field(default_factory=list)
    tools: tuple[Tool, ...] | None = None
    metadata: Record = field(default_factory=dict)
    repairs: set[str] = field(default_factory=set)
    itemised: bool = False
    is_logged: bool = False
    ran: str = ""

    def declare(self, definitions: Any) -> None:
        """Add a tool list. A name that an earlier list declared keeps that definition."""
        if (found := read_tools(definitions, self.repairs)) is None:
            return
        if self.tools:
            known = {tool.name for tool in self.tools}
            self.tools += tuple(tool for tool in found if tool.name not in known)
        else:
            self.tools = found


class Layout(Struct, frozen=True):
    """`matches` runs on every record, so it only looks at keys and marks."""

    name: str
    matches: Callable[[Envelope], bool]
    read: Callable[[Envelope], Draft]


class Markup(Struct, frozen=True):
    """A way to write tools and calls as text, in any layout. `lift` moves them out of the text."""

    name: str
    matches: Callable[[Draft], bool]
    lift: Callable[[Draft], None]


def other_fields(record: Record, *used: str | None) -> Record:
    return {key: value for key, value in record.items() if key not in used}


def first_present(record: Record, *keys: str) -> Any:
    """The value of the first of `keys` that is not null. Parquet fills absent keys with nulls."""
    for key in keys:
        if (value := record.get(key)) is not None:
            return value
    return None


def dig(value: Any, *keys: str | int) -> Any:
    """What stands at a path of keys and indexes, or None where the path leads nowhere."""
    for key in keys:
        if isinstance(key, int):
            value = value[key] if isinstance(value, list) and value[key:] else None
        else:
            value = value.get(key) if isinstance(value, dict) else None
    return value


def as_object(value: Any, what: str) -> Record:
    if not isinstance(value, dict):
        raise RecordError("bad_messages", f"{what} is not an object")
    return value


def as_objects(value: Any, what: str) -> list[Record]:
    """A list of objects; null counts as an empty one."""
    if value is None:
        return []
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        raise RecordError("bad_messages", f"{what} is not a list of objects")
    return value


def as_text(value: Any, what: str) -> str:
    """Text; null counts as empty."""
    if value is None:
        return ""
    if not isinstance(value, str):
        raise RecordError("bad_messages", f"{what} is not text")
    return value


def unsupported(what: object) -> RecordError:
    return RecordError("unsupported_content", f"a row cannot hold {str(what)[:80]}")
