"""The entries of a faults file (docs/guides/faults.md)."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

Reaction = Literal["retry", "verify", "fix", "reread", "switch", "stop", "hand_off"]
# A hand-off is one way to stop. A denial is a stop too, but holds beside another route.
Wanted = Literal["retry", "verify", "fix", "reread", "switch", "stop", "denied"]
Cause = Literal[
    "rate_limit",
    "overloaded",
    "unavailable",
    "conflict",
    "connection",
    "timeout",
    "server_error",
    "retired",
    "disabled",
    "unknown_host",
    "certificate",
    "broken",
    "credentials",
    "expired",
    "permission",
    "quota",
    "billing",
    "suspended",
    "blocked",
    "denied",
]
Subject = Literal["tool", "parameter", "value"]
Text = Annotated[str, Meta(min_length=1)]


class Fault(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Errors that call for one reaction. With no `tools`, any tool may return them."""

    name: Text
    results: Annotated[tuple[Text, ...], Meta(min_length=1)]
    reaction: Reaction
    tools: tuple[Text, ...] = ()
    weight: Annotated[float, Meta(gt=0, le=1e9)] = 1.0
    cause: Cause | None = None

    @property
    def wanted(self) -> Wanted:
        if self.reaction == "hand_off":
            return "stop"
        return "denied" if (self.reaction, self.cause) == ("stop", "denied") else self.reaction


class Migration(Struct, frozen=True, kw_only=True):
    """A tool's real rename."""

    old: Text
    new: Text


class Faults(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The content of a user's faults files."""

    fault: tuple[Fault, ...] = ()
    migration: tuple[Migration, ...] = ()

    def new_name(self, old: str) -> str | None:
        return next((entry.new for entry in self.migration if entry.old == old), None)
