"""An agent's turn with what only a live model has: it may be cut, lost or malformed."""

from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import asdict

from perturb.schemas import jsontext
from perturb.schemas.model import Message, ToolCall

Cause = Literal["content_filter", "server_error"]
MALFORMED = "malformed_call"


class LiveTurn(Message, frozen=True):
    """`is_cut` if it met the token limit. The `echoes` are fields that its provider needs back.

    The first of them is the message's, and then one follows for each call.
    """

    is_cut: bool = False
    echoes: tuple[dict[str, Any], ...] = ()


class NoReply(Struct, frozen=True):
    """A turn that its server withheld or lost, which says nothing of the agent.

    `said` is the server's account, safe to show.
    """

    cause: Cause
    said: str


def is_cut(turn: Message) -> bool:
    return isinstance(turn, LiveTurn) and turn.is_cut


def live_turn(turn: Message, cut: bool, echoes: tuple[dict[str, Any], ...] = ()) -> Message:
    if not cut and not any(echoes):
        return turn
    return LiveTurn(**asdict(turn), is_cut=cut, echoes=echoes)


def malformed_call(text: str) -> ToolCall:
    """Stands for a call that cannot be read, so that it is answered and scored like any other."""
    return ToolCall("", MALFORMED, {"text": text})


def read_call(function: Any, text: str) -> ToolCall:
    """`function` is what `text` was parsed to: a name and its arguments, if all went well."""
    fields = function if isinstance(function, dict) else {}
    name, arguments = fields.get("name"), fields.get("arguments", {})
    if not (name and isinstance(name, str) and isinstance(arguments, dict)):
        return malformed_call(text)
    try:
        jsontext.utf8([name, arguments])  # half an emoji or a huge number could not be stored
    except TypeError:
        return malformed_call(text)
    return ToolCall("", name, arguments)
