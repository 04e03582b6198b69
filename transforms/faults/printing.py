"""Puts an error into the envelope and the JSON spacing of the row that it strikes."""

import re
from collections.abc import Mapping
from typing import TypeVar

from perturb.schemas import jsontext
from perturb.schemas.analysis.names import is_plain_word
from perturb.transforms.faults.envelopes import envelope_of
from perturb.transforms.faults.slots import fill
from perturb.transforms.faults.systems import BuiltInFault, Notice, System
from perturb.transforms.scene import Scene

Entry = TypeVar("Entry", BuiltInFault, Notice)

_IN_JSON = '{"error": "{message}"}'
_IN_TEXT = ("Error: {message}", "{message}")
_USUAL_STATUS = {"retry": 503, "verify": 500, "switch": 502, "stop": 403}


def printed(entry: Entry, system: System, slots: Mapping[str, str], scene: Scene) -> str:
    """One of the entry's results, with its slots still open."""
    text = scene.rng.choice(entry.results)
    line = entry.message or text
    # A tool that answers in JSON catches what its client raises. A framework's text is outside it.
    is_caught = scene.style.spacing and not system.speaks_json and system.kind != "framework"
    if scene.own_envelope:
        text = _wrapped(line, entry, scene.own_envelope.template)
    elif entry not in (*system.fault, *system.notice):
        own = envelope_of(system.fault[0].results[0]) if system.speaks_json else None
        in_json = system.speaks_json or is_caught
        other = _IN_JSON if in_json else scene.rng.choice(_IN_TEXT)
        if jsontext.container(line) is None:
            text = _wrapped(line, entry, own.template if own else other)
    elif is_caught:
        text = _wrapped(text, entry, _IN_JSON)
    is_value = isinstance(entry, Notice) and entry.about == "value"
    is_value |= isinstance(entry, BuiltInFault) and entry.reaction == "fix"
    for name in ("tool",) if is_value else ("tool", "old", "new"):
        if is_plain_word(slots.get(name, "")):
            text = _in_backticks(text, name)
    parsed = jsontext.container(text)
    return scene.style.dumps(parsed) if scene.style.spacing and parsed else text


def _wrapped(message: str, entry: Entry, envelope: str) -> str:
    status = entry.status or (400 if isinstance(entry, Notice) else _USUAL_STATUS[entry.reaction])
    codes = {"status": str(status), "code": entry.name, "CODE": entry.name.upper()}
    return fill(envelope, codes | {"message": message})


def _in_backticks(text: str, slot: str) -> str:
    """Backticks let a later rename find a name that is a plain word. They replace other quotes."""
    quotes = "'|\\\\\"|`" if jsontext.container(text) else "'|\"|`"
    return re.sub(rf"({quotes})?\{{{slot}\}}(?(1)\1)", f"`{{{slot}}}`", text)
