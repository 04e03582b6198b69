"""Writes the errors found in a user's logs as a faults file for them to edit."""

import glob
import re
from collections import Counter

import tomli_w
from msgspec import Struct

from perturb.data import read_toml
from perturb.pipeline.building.logged_errors import QUOTED, ErrorGroup, LoggedErrors, Move
from perturb.pipeline.text import plural

_WORDING = "faults/draft.toml"
_MOST_ENTRIES = 100
_MOST_RESULTS = 3
_WORDED = ("denied", "reread", "stop", "switch", "verify", "retry")
_REACTIONS: dict[Move, str] = {
    "repeated the call, which worked": "retry",
    "checked whether the write had happened": "verify",
    "changed the arguments": "fix",
    "gave the same values to another tool": "switch",
    "handed off": "hand_off",
}


class DraftFault(Struct):
    """With a `doubt`, the entry is a comment, which has no effect until it is edited."""

    name: str
    group: ErrorGroup
    reaction: str
    doubt: str | None

    def as_toml(self) -> str:
        group = self.group
        texts = [text for text, _ in group.texts.most_common()]
        denial = {"reaction": "stop", "cause": "denied"}
        table = {
            "name": self.name,
            "results": ([t for t in texts if QUOTED not in t] or texts)[:_MOST_RESULTS],
            **(denial if self.reaction == "denied" else {"reaction": self.reaction}),
            "tools": [glob.escape(name) for name, _ in group.tools.most_common()],
            "weight": group.count,
        }
        entry = ["[[fault]]", *tomli_w.dumps(table).rstrip("\n").split("\n")]
        notes = [f"Seen {plural(group.count, 'time')}. Next, the agent:"]
        notes += [f"  {move} ({count:,})" for move, count in group.moves.most_common()]
        if self.doubt:
            notes, entry = [*notes, f"Left out: {self.doubt}.", *entry], []
        return "\n".join([*(f"# {note}" for note in notes), *entry])


def draft_faults(found: LoggedErrors) -> list[DraftFault]:
    """The most frequent errors, each with the reaction that its words or its sequel suggest."""
    groups = sorted(found.groups.values(), key=lambda group: -group.count)[:_MOST_ENTRIES]
    names: Counter[str] = Counter()
    faults = []
    for group in groups:
        text = group.texts.most_common(1)[0][0]
        name = _name_of(text)
        names[name] += 1
        name += f"_{names[name]}" if names[name] > 1 else ""
        faults.append(DraftFault(name, group, *_suggest(group, text)))
    return faults


def draft_text(faults: list[DraftFault]) -> str:
    heading = read_toml(_WORDING)["heading"].strip()
    return "\n\n".join([heading, *(f.as_toml() for f in faults)]) + "\n"


def _name_of(text: str) -> str:
    filler = read_toml(_WORDING)["filler"].split()
    words = re.findall(r"\b[a-z]+\b", text.lower().replace("_", " "))
    return "_".join([word for word in dict.fromkeys(words) if word not in filler][:4]) or "error"


def _suggest(group: ErrorGroup, text: str) -> tuple[str, str | None]:
    """The error's own words come first, because the logged agent may have reacted wrongly."""
    worded = next((r for r in _WORDED if re.search(read_toml(_WORDING)[r], text)), None)
    move = group.moves.most_common(1)[0][0]
    done = _REACTIONS.get(move)
    if worded in ("stop", "switch") and done in ("retry", "hand_off"):
        worded = done  # it did pass, or this team passes such cases on
    reaction = worded or done or "stop"
    if 2 * group.quoting > group.count:
        return reaction, "it quotes its own call's values, which would be wrong in another row"
    if reaction == "fix":
        return reaction, "it must tell how to mend any call, with {parameter} and {new}"
    if not worded and done != "retry":
        return reaction, "it may be the right answer to that call, and not a fault of the service"
    return reaction, None
