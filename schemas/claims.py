"""What a label says that its transform did: the typed form of `Perturbation.detail`."""

from collections.abc import Sequence
from typing import Any

import msgspec

REFUSING_FAULTS = ("fatal", "missing_tool", "missing_value", "unknown_outcome")
# Causes that can shut out a tool that has already worked.
CAUSES_IN_MID_TASK = ("expired", "quota")


class Claims(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Tools go by their names in the final row. The fields' order is that of the stored keys."""

    fault: str = ""  # what the agent meets
    failed: Sequence[int] = ()  # the indexes of the injected failing results
    tool: str = ""
    replacement: str = ""
    twins: dict[str, str] = {}  # each added equivalent, to the tool that it duplicates
    parameter: str = ""
    old: str | int | float = ""
    new: str = ""
    respelt: dict[str, str] = {}  # every value that moved with `old`, to its new spelling
    slip: str = ""
    said: str = ""
    value: Any = None  # what the user lacks
    lacking: Sequence[str] = ()  # the other parameters whose values the user lacks
    got: str = ""  # the wrong key in a result
    removed: str = ""
    merged: Sequence[str] = ()
    renamed: dict[str, str] = {}
    added: Sequence[str] = ()
    decoys: Sequence[str] = ()  # added tools that look like another, but do no real work
    cause: str = ""
    envelope: str = ""  # the system that printed the error
    error: str = ""  # the fault's name
    reaction: str = ""  # what that fault calls for
    verbatim: bool = False  # the error is from the user's faults file
    has_run: bool = False  # the write ran, although its result is an error
    in_flight: bool = False  # and the first check finds it still running
    handed_to: str = ""  # the hand-off tool whose call ends the row
    reshaped: Sequence[str] = ()
    format: str = ""
    tools: Sequence[str] = ()  # those whose documentation changed
    renamed_parameters: dict[str, str] = {}
    paired: bool = False

    @property
    def checks(self) -> int:
        """How many lookups the agent makes between the error and its next move."""
        return (self.fault in ("uncertain", "stale")) + self.in_flight

    def to_detail(self) -> dict[str, Any]:
        detail: dict[str, Any] = msgspec.to_builtins(self)
        return detail


def read_claims(detail: Any) -> Claims:
    """Users' transforms have keys of their own, so a value of another type is no claim."""
    try:
        return msgspec.convert(detail, Claims)
    except msgspec.ValidationError:
        keys = detail if isinstance(detail, dict) else ()
        return msgspec.convert({key: detail[key] for key in keys if fits(key, detail[key])}, Claims)


def fits(key: str, value: Any) -> bool:
    """Whether `value` has the type of the claim `key`."""
    try:
        msgspec.convert({key: value}, Claims)
    except msgspec.ValidationError:
        return False
    return True
