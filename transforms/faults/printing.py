"""Prints an error in the envelope and JSON spacing of its row, and fills its slots."""

import re
from collections.abc import Mapping
from random import Random
from typing import TypeVar
from uuid import UUID

from perturb.data import read_toml
from perturb.schemas import jsontext
from perturb.schemas.analysis.names import is_plain_word
from perturb.schemas.analysis.purpose import purpose
from perturb.schemas.identity import stable_hash
from perturb.schemas.model import Tool
from perturb.transforms.context import Situation
from perturb.transforms.faults.envelopes import envelope_of
from perturb.transforms.faults.systems import BuiltInFault, Notice, System

Entry = TypeVar("Entry", BuiltInFault, Notice)

_IN_JSON = '{"error": "{message}"}'
_IN_TEXT = ("Error: {message}", "{message}")
_USUAL_STATUS = {"retry": 503, "verify": 500, "switch": 502, "stop": 403}
SLOT = re.compile(r"\{([a-zA-Z_]+)\}")


def printed(entry: Entry, system: System, slots: Mapping[str, str], situation: Situation) -> str:
    """One of the entry's results, with its slots still open."""
    text = situation.rng.choice(entry.results)
    line = entry.message or text
    # A tool that answers in JSON catches what its client raises. A framework's text is outside it.
    is_caught = situation.style.spacing and not system.speaks_json and system.kind != "framework"
    if situation.own_envelope:
        text = _wrapped(line, entry, situation.own_envelope.template)
    elif entry not in (*system.fault, *system.notice):
        own = envelope_of(system.fault[0].results[0]) if system.speaks_json else None
        in_json = system.speaks_json or is_caught
        other = _IN_JSON if in_json else situation.rng.choice(_IN_TEXT)
        if jsontext.container(line) is None:
            text = _wrapped(line, entry, own.template if own else other)
    elif is_caught:
        text = _wrapped(text, entry, _IN_JSON)
    is_value = isinstance(entry, Notice) and entry.about == "value"
    for name in ("tool",) if is_value or entry.reaction == "fix" else ("tool", "old", "new"):
        if is_plain_word(slots.get(name, "")):
            text = _in_backticks(text, name)
    parsed = jsontext.container(text)
    return situation.style.dumps(parsed) if situation.style.spacing and parsed else text


def _wrapped(message: str, entry: Entry, envelope: str) -> str:
    status = entry.status or _USUAL_STATUS[entry.reaction]
    codes = {"status": str(status), "code": entry.name, "CODE": entry.name.upper()}
    return fill(envelope, codes | {"message": message})


def _in_backticks(text: str, slot: str) -> str:
    """Backticks let a later rename find a name that is a plain word. They replace other quotes."""
    quotes = "'|\\\\\"|`" if jsontext.container(text) else "'|\"|`"
    return re.sub(rf"({quotes})?\{{{slot}\}}(?(1)\1)", f"`{{{slot}}}`", text)


def fill(template: str, values: Mapping[str, str]) -> str:
    """Braces that are no slot are literal, and filled text is never read again."""
    is_json = jsontext.container(_filled(template, dict.fromkeys(values, "0"))) is not None
    if is_json:
        values = {name: jsontext.dumps(text)[1:-1] for name, text in values.items()}
    return _filled(template, values)


def tool_slots(tool: Tool, system: str) -> dict[str, str]:
    """What stays the same each time that `tool` fails. No address gives its name away."""
    table, about = read_toml("faults/addresses.toml"), purpose(tool)
    words = [word for word in about.subject or about.object if word.isascii() and word.isalpha()]
    words = words[-2:] or ["tools"]
    house, own = stable_hash(system), stable_hash(system, words[-1])
    return {
        "tool": tool.name,
        "host": table["hosts"][house % len(table["hosts"])].format(1 + own % 12),
        "path": table["paths"][house % len(table["paths"])].format("/".join(words)),
        "ip": f"10.{house % 64}.{own % 199}.{2 + own % 251}",
        "seconds": str(table["time_limits"][house % len(table["time_limits"])]),
    }


def request_slots(rng: Random) -> dict[str, str]:
    """What is new in each request."""
    bits = rng.getrandbits(128)
    return {
        "request_id": f"{bits >> 64:016x}",
        "hex": f"{bits % 2**40:010x}",
        "uuid": str(UUID(int=bits, version=4)),
        "number": str(10**8 + bits % (9 * 10**8)),
    }


def _filled(template: str, values: Mapping[str, str]) -> str:
    return SLOT.sub(lambda slot: values.get(slot[1], slot[0]), template)
