"""Drafts a faults file from the errors in a user's logs, and from what the agent did next."""

import glob
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal

import tomli_w
from msgspec import Struct, field
from msgspec.structs import replace

from perturb.data import read_toml
from perturb.pipeline.building.settings import BuildSettings
from perturb.pipeline.redaction.redactor import Redactor, without_credentials
from perturb.pipeline.text import plural
from perturb.schemas import jsontext
from perturb.schemas.analysis.evidence import argument_values, mentions
from perturb.schemas.analysis.purpose import is_read_only, purpose
from perturb.schemas.analysis.results import is_error
from perturb.schemas.model import Source, Step, Trajectory

Move = Literal[
    "repeated the call, which worked",
    "repeated the call, which failed",
    "checked whether the write had happened",
    "changed the arguments",
    "gave the same values to another tool",
    "went on with another tool",
    "handed off",
    "spoke to the user",
    "did nothing more",
]

QUOTED = "<value>"
_VARYING = re.compile(r"(?<![\w.:@-])[\w.:-]*?[\d@][\w.:@-]*")  # ids, amounts, addresses and times
# It may be a key that nothing names. If it is a request's id, another will do as well.
_OPAQUE = r"(?<![A-Za-z0-9])(?=[A-Za-z]*+\d)[A-Za-z0-9]{20,}"
_STATUS = re.compile(r"(?i)(?:\A|http\S*|status|code|error)\W{0,3}([45]\d\d)\b")
_LONGEST_KEY = 300
# These bound the memory, whatever the size of the logs.
_MOST_GROUPS = 5000
_MOST_TEXTS = 8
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


class ErrorGroup(Struct):
    """Errors that differ only in their values. `quoting` counts those that repeat an argument.

    `texts` are fit for a draft, and `wordings` gives the one for each error as it was logged.
    """

    count: int = 0
    quoting: int = 0
    texts: Counter[str] = field(default_factory=Counter)
    wordings: dict[str, str] = field(default_factory=dict)
    tools: Counter[str] = field(default_factory=Counter)
    moves: Counter[Move] = field(default_factory=Counter)


class LoggedErrors(Struct):
    groups: dict[str, ErrorGroup] = field(default_factory=dict)
    records: int = 0
    rejected: int = 0
    errors: int = 0

    def add(self, source: Source) -> None:
        """Errors are grouped as they were logged, and kept without their private values."""
        trajectory = source.original or source.trajectory  # not the errors that we injected
        for index, step in enumerate(trajectory.steps):
            if not is_error(step.result or ""):
                continue
            self.errors += 1
            text = _with_tool_slot(step)
            quoted = _quoted_values(step)
            key = _without_values(text, quoted)
            if key not in self.groups and len(self.groups) >= _MOST_GROUPS:
                continue
            group = self.groups.setdefault(key, ErrorGroup())
            group.count += 1
            group.quoting += bool(quoted)
            group.tools[step.call.name] += 1
            group.moves[_next_move(trajectory, step)] += 1
            if text not in group.wordings and len(group.wordings) < _MOST_TEXTS:
                group.wordings[text] = _shareable(source, index)
            if text in group.wordings:
                group.texts[group.wordings[text]] += 1


def find_errors(inputs: Sequence[str], settings: BuildSettings) -> LoggedErrors:
    """Failed runs are read too, as they hold the most errors."""
    found, reader = LoggedErrors(), replace(settings.reader, include_failed=True, redactor=None)
    for entry in reader.entries_in(settings.discover(inputs).files):
        found.rejected += entry.error is not None
        if entry.source:
            found.records += 1
            found.add(entry.source)
    return found


def _shareable(source: Source, index: int) -> str:
    """The whole record is searched, as only another turn may show that a value is private."""
    clean = Redactor().redacted(source)
    step = (clean.original or clean.trajectory).steps[index]
    text = _with_tool_slot(step)
    # A call's values may be names and addresses, which no pattern finds.
    for value in sorted(_quoted_values(step), key=len, reverse=True):
        text = re.sub(rf"(?i)(?<![\w{{<]){re.escape(value)}(?!\w)", QUOTED, text)
    return without_credentials(Redactor((_OPAQUE,), personal=False).redacted(text))


def _with_tool_slot(step: Step) -> str:
    return re.sub(rf"\b{re.escape(step.call.name)}\b", "{tool}", step.result or "")


def _quoted_values(step: Step) -> list[str]:
    values = map(jsontext.scalar_text, argument_values(step))
    return [value for value in values if len(value) > 3 and mentions(step.result or "", value)]


def _without_values(text: str, quoted: list[str]) -> str:
    for value in quoted:
        text = text.replace(value, "0")
    status = _STATUS.search(text)  # tells two errors apart, where any other number does not
    return (status[1] if status else "") + _VARYING.sub("0", text)[:_LONGEST_KEY]


def _next_move(trajectory: Trajectory, failed: Step) -> Move:
    """What the agent did before the user next spoke."""
    later = list(_calls_after(trajectory, failed))
    if not later:
        rest = trajectory.messages[failed.turn + 1 :]
        spoke = any(message.role == "assistant" for message in rest)
        return "spoke to the user" if spoke else "did nothing more"
    in_turn = [step for step in later if step.turn == later[0].turn]
    for step in in_turn:
        if (step.call.name, step.call.arguments) == (failed.call.name, failed.call.arguments):
            if step.result is None or is_error(step.result):
                return "repeated the call, which failed"
            return "repeated the call, which worked"
    step, tools = in_turn[0], trajectory.tools_by_name
    tool, values, own = tools[step.call.name], argument_values(step), argument_values(failed)
    if step.call.name == failed.call.name:
        return "changed the arguments"
    if purpose(tool).kind == "handoff":
        return "handed off"
    reads = is_read_only(tool, step.call)
    was_read = is_read_only(tools[failed.call.name], failed.call)
    if values and all(value in own for value in values):
        if reads and not was_read:
            return "checked whether the write had happened"
        if reads == was_read and len(values) == len(own):
            return "gave the same values to another tool"
    return "went on with another tool"


def _calls_after(trajectory: Trajectory, failed: Step) -> Iterator[Step]:
    messages = trajectory.messages
    users = (i for i in range(failed.turn, len(messages)) if messages[i].role == "user")
    end = next(users, len(messages))
    for step in trajectory.steps:
        tool = trajectory.tools_by_name[step.call.name]
        if failed.turn < step.turn < end and purpose(tool).is_service:
            yield step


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
