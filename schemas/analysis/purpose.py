"""What a tool is for, as far as its name and description tell."""

import re
from functools import cache, lru_cache
from itertools import pairwise, takewhile
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from perturb.schemas import jsontext
from perturb.schemas.analysis.names import name_words, singular
from perturb.schemas.analysis.vocabulary import pattern, phrases, word_set
from perturb.schemas.caching import cached_on_object
from perturb.schemas.model import Tool, ToolCall

# `handoff` passes the user to a person, and `delegate` to a team or agent that may not be one.
Kind = Literal["ordinary", "scratchpad", "handoff", "delegate", "finish", "general", "mental"]

_JOINTS = ("and", "or", "then")
_REMOTE = {"url", "host", "repo", "bucket", "id", "method", "endpoint", "api", "http", "upload"}
# "Fetch a job and acknowledge it": whatever the word is, its object shows it to be a verb.
_SECOND_VERB = re.compile(r"\b(?:and|or|then|also) ([a-z]{3,}) (?:it|them|the|an?)\b")


class Purpose(Struct, frozen=True):
    """`find_user_id_by_email` has the verb "find" and the object ("user", "id")."""

    verb: str | None
    object: tuple[str, ...]
    subject: tuple[str, ...]  # the object's telling words, in the singular
    kind: Kind
    reads: bool

    @property
    def is_service(self) -> bool:
        """False for a tool that is the agent's own way to think or stop, and cannot fail."""
        return self.kind not in ("scratchpad", "finish")

    @property
    def does_task(self) -> bool:
        return self.is_service and self.kind not in ("handoff", "delegate")


@cache
def known_verbs() -> frozenset[str]:
    return frozenset().union(*(word_set("verbs", k) for k in ("read", "write", "always_write")))


@cached_on_object
def purpose(tool: Tool) -> Purpose:
    about = _purpose(tool.source_name, tool.description)
    return about if tool.read_only is None else replace(about, reads=tool.read_only)


@lru_cache(maxsize=4096)  # renamed tools and twins are new objects with the same purpose
def _purpose(name: str, description: str) -> Purpose:
    tool, words = Tool(name, description), name_words(name)
    at = _verb_index(words)
    verb = None if at is None else words[at]
    things = _object(words, at)
    subject = tuple(singular(word) for word in things if word not in word_set("tools", "generic"))
    kind = _kind(words, tool.description)
    reads = kind == "scratchpad" or _reads(tool, words, verb or description_verb(tool))
    return Purpose(verb, things, subject, kind, reads)


def is_read_only(tool: Tool, call: ToolCall) -> bool:
    """Whether repeating `call` is known to be harmless. Anything doubtful counts as a write."""
    if tool.read_only is not None:
        return tool.read_only
    about = purpose(tool)
    texts = (value for value in jsontext.scalars(call.arguments) if isinstance(value, str))
    return about.reads and not (
        about.is_service and any(map(pattern("write_request").search, texts))
    )


def is_known_write(tool: Tool) -> bool:
    """Whether the tool surely changes something, and is not merely not known to read."""
    verb = purpose(tool).verb or description_verb(tool)
    is_write_verb = verb is not None and verb not in word_set("verbs", "read")
    return is_write_verb if tool.read_only is None else not tool.read_only


@cached_on_object
def works_locally(tool: Tool) -> Literal["shell", "files"] | None:
    """What a tool with no service behind it works on, as its parameters tell."""
    names = {" ".join(name_words(name)) for name in tool.properties}
    words = {word for name in names for word in name.split()}
    if not _REMOTE.isdisjoint([*words, *name_words(tool.source_name)]):
        return None
    if not words.isdisjoint(("path", "filepath", "filename", "directory")) or "file name" in names:
        return "files"
    runs = {"run", "test"} <= {*map(singular, name_words(tool.source_name))}
    is_shell = purpose(tool).kind == "general" and names & {"command", "cmd", "code", "script"}
    return "shell" if runs or is_shell or names == {"cmd"} else None


def has_handoff(tools: tuple[Tool, ...]) -> bool:
    return any(purpose(tool).kind == "handoff" for tool in tools)


def description_verb(tool: Tool) -> str | None:
    """The known verb that opens the description, in its base form."""
    first = tool.description.lstrip().partition(" ")[0].lower()
    return next((verb for verb in (first, singular(first)) if verb in known_verbs()), None)


def _verb_index(words: tuple[str, ...]) -> int | None:
    found = [index for index, word in enumerate(words) if word in known_verbs()]
    found = [index for index in found if words[index - 1 : index] != ("to",)]  # `rsvp_to_invite`
    if len(found) > 1 and words[found[0]] in word_set("verbs", "also_nouns"):
        second = words[found[1]]
        if second not in word_set("verbs", "also_nouns") or second == "search":
            return found[1]
    return found[0] if found else None


def _object(words: tuple[str, ...], verb_index: int | None) -> tuple[str, ...]:
    rest = words if verb_index is None else words[verb_index + 1 :] or words[:verb_index]
    if rest[:1] in (("up",), ("for",)):
        rest = rest[1:]
    prepositions = word_set("tools", "prepositions")
    return rest[: next((i for i, word in enumerate(rest) if word in prepositions), len(rest))]


def _has_phrase(words: tuple[str, ...], table: str, key: str) -> bool:
    spaced = f" {' '.join(words)} "
    return any(f" {phrase} " in spaced for phrase in phrases(table, key))


def _kind(words: tuple[str, ...], description: str) -> Kind:
    present, spaced = {*words, *map(singular, words)}, " ".join(words)
    if words and set(words) - {"tool", "sequential"} <= word_set("tools", "scratchpad"):
        return "scratchpad"
    if spaced in phrases("tools", "finish"):
        return "finish"
    passes_on = _has_phrase(words, "tools", "handoff") and not present & word_set("tools", "money")
    if passes_on or (
        present & word_set("tools", "handoff_verbs") and present & word_set("tools", "people")
    ):
        told = present.union(re.findall(r"[a-z]+|人工", description.lower()))
        return "handoff" if told & word_set("tools", "people") else "delegate"
    if _has_phrase(words, "tools", "general") or pattern("general_tool").search(description):
        return "general"
    is_mental = present & word_set("tools", "mental") or spaced in ("add", "add numbers")
    return "mental" if is_mental and not present & word_set("tools", "needs_data") else "ordinary"


def _reads(tool: Tool, words: tuple[str, ...], verb: str | None) -> bool:
    read = word_set("verbs", "read")
    # `find_and_book_table` has a second verb.
    more = [words[i + 1] for i, word in enumerate(words[:-1]) if word in _JOINTS]
    return (
        verb in read
        and all(word in read or word not in known_verbs() for word in more)
        and word_set("verbs", "always_write").isdisjoint(words)
        and not _has_phrase(words, "verbs", "write_phrases")
        and (verb != "convert" or not word_set("tools", "convertible").isdisjoint(words))
        and not pattern("side_effect").search(tool.description)
        and not _may_do_more(words, tool.description)
    )


def _may_do_more(words: tuple[str, ...], description: str) -> bool:
    """Whether a reader has a second action that is not clearly a read, as `list_and_flush` has."""
    read, harmless = word_set("verbs", "read"), word_set("languages", "english")
    # After a preposition, as in `find_user_by_name_and_zip`, a joint only lists keys.
    head = takewhile(lambda word: word not in word_set("tools", "prepositions"), words)
    named = [after for word, after in pairwise(head) if word in _JOINTS]
    described = map(singular, _SECOND_VERB.findall(description))
    told = [word for word in described if word not in (*harmless, "return", "provide", "display")]
    return any(word not in read for word in (*named, *told))
