"""Whether another tool may yield what one tool does. It errs toward finding one."""

from functools import cache

from perturb.data import read_toml
from perturb.schemas import jsontext
from perturb.schemas.analysis.evidence import evidence, mentions, value_tokens
from perturb.schemas.analysis.names import name_words, singular
from perturb.schemas.analysis.purpose import Purpose, has_handoff, is_known_write, purpose
from perturb.schemas.analysis.vocabulary import pattern, phrases, word_set
from perturb.schemas.caching import cached_on_object
from perturb.schemas.model import Step, Tool, Trajectory

DECOY = "decoy"  # the origin of an added tool that only looks like another
_PERSONAL_KEYS = frozenset({"email", "phone", "zip", "dob"})


def alternatives_to(tool: Tool, tools: tuple[Tool, ...]) -> list[Tool]:
    others = (other for other in tools if other.name != tool.name and other.origin != DECOY)
    return [other for other in others if _is_alternative(tool, other)]


def lookups_for(tools: tuple[Tool, ...], tool: Tool, parameter: str) -> list[Tool]:
    """The tools whose documentation suggests that they could supply `parameter`."""
    words = {singular(word) for word in name_words(parameter)}
    topic = words - word_set("tools", "generic") - word_set("tools", "keys")
    return [
        other
        for other in tools
        if other.name != tool.name
        and parameter not in other.required
        and purpose(other).does_task
        and not is_known_write(other)
        and words_about(other) & (topic or {*purpose(tool).subject})
    ]


def other_ways_in(row: Trajectory, tool: Tool, turn: int, lacking: str = "") -> list[Tool]:
    """Untried lookups about the same things as `tool`, whose other keys the user may have."""
    tried = {step.call.name for step in row.steps if step.turn < turn}
    topic = {*purpose(tool).subject, *singular_words(lacking)} - word_set("tools", "keys")
    return [
        other
        for other in row.tools
        if other.name not in (tool.name, *tried)
        and other.origin != DECOY
        and purpose(other).kind == "ordinary"
        and purpose(other).reads
        and lacking not in other.required
        and not topic.isdisjoint(words_about(other))
    ]


def id_to_ask_for(row: Trajectory, lookup: Step) -> tuple[Step, str] | None:
    """The next call and its id, if it takes only that from `lookup` and the user may have it."""
    tools = row.tools_by_name
    later = (s for s in row.steps if s.turn > lookup.turn and s.call.name != lookup.call.name)
    step = next((s for s in later if purpose(tools[s.call.name]).kind == "ordinary"), None)
    if step is None:
        return None
    taken = [
        name
        for name, value in step.call.arguments.items()
        if lookup.answer in map(evidence(row).first_seen, jsontext.scalars([value]))
    ]
    is_id = len(taken) == 1 and not word_set("tools", "keys").isdisjoint(name_words(taken[0]))
    return (step, taken[0]) if is_id and purpose(tools[lookup.call.name]).reads else None


def key_to_ask_for(row: Trajectory, lookup: Step) -> tuple[Tool, str] | None:
    """Another way to the first lookup's record and its key, if no way has its key so far."""
    tool, before = row.tools_by_name[lookup.call.name], row.messages[: lookup.turn]
    if any(m.role == "tool" and at not in row.failed_results for at, m in enumerate(before)):
        return None
    said = " ".join(message.content for message in before if message.role == "user")
    sent = jsontext.dumps(lookup.call.arguments)
    if pattern("lacks_value").search(said) or any(t not in sent for t in value_tokens(said)):
        return None  # the user may have given another key already, or have none
    routes, keys = alternatives_to(tool, row.tools), word_set("tools", "keys") | _PERSONAL_KEYS
    for other in routes:
        needed = (name_words(name) for name in other.required if name not in tool.required)
        is_lookup = purpose(other).reads and other.source_name != tool.source_name
        if not is_lookup or all(map(keys.isdisjoint, needed)):
            return None
    alike = (other for other in routes if purpose(other).subject == purpose(tool).subject)
    found = next(((other, other.required[0]) for other in alike if len(other.required) == 1), None)
    return found if found and not is_spoken_of(found[1], said) else None


def is_spoken_of(key: str, said: str) -> bool:
    """A user who speaks of a key and gives none may have said, in any words, that they lack it."""
    return mentions(said, " ".join(name_words(key)))


def may_be_checked(tool: Tool, tools: tuple[Tool, ...]) -> bool:
    """Whether any listed tool might show the effect of `tool`. It errs toward finding one."""
    topic = {*purpose(tool).subject, *(w for name in tool.properties for w in singular_words(name))}
    topic -= word_set("tools", "generic") | word_set("tools", "keys")
    return any(
        purpose(other).kind in ("general", "delegate")
        or not purpose(other).subject
        or not topic.isdisjoint(words_about(other).union(*map(singular_words, other.properties)))
        for other in tools
        if other.name != tool.name
        and other.origin != DECOY
        and purpose(other).does_task
        and not is_known_write(other)
    )


def needs_service(tool: Tool, tools: tuple[Tool, ...]) -> bool:
    """Whether `tool` acts, or has private or changing data. If not, a model may know as much."""
    words = words_about(tool).union(*map(singular_words, tool.properties))
    marks = word_set("tools", "live_data") | word_set("tools", "stored")
    marks -= {"database", "db"}  # which says nothing of what is in it
    is_live = not marks.isdisjoint(words) or pattern("live_data").search(tool.description)
    return bool(is_live) or not purpose(tool).reads or has_handoff(tools)


def singular_words(name: str) -> tuple[str, ...]:
    return tuple(map(singular, name_words(name)))


def synonymous(first: str, second: str) -> bool:
    return first == second or (first, second) in _synonym_pairs()


@cached_on_object
def words_about(tool: Tool) -> frozenset[str]:
    """The words of a tool's name and description, in the singular."""
    return frozenset(map(singular, name_words(f"{tool.source_name} {tool.description}")))


def _is_alternative(tool: Tool, other: Tool) -> bool:
    mine, theirs = purpose(tool), purpose(other)
    if other.source_name == tool.source_name or theirs.kind in ("general", "delegate"):
        return True
    if tool.description and tool.description.casefold() == other.description.casefold():
        return True
    if not theirs.does_task:
        return False
    short, long = sorted((mine.subject, theirs.subject), key=len)
    if not short:  # a bare `search` may find anything, and a bare `write` do what `edit` does
        is_bare = mine.reads or not (mine.object and theirs.object) or _same_action(mine, theirs)
        return mine.reads == theirs.reads and theirs.kind != "mental" and is_bare
    # `set_brightness` is a route to `turn_on_light` if its description says "turns the light on".
    if not mine.reads and not theirs.reads and {mine.verb, mine.subject[-1]} <= words_about(other):
        return mine.verb != theirs.verb or short[-1] == long[-1] or set(short) <= set(long)
    if not _same_action(mine, theirs):
        return False
    extra = [word for word in long if not any(synonymous(word, own) for own in short)]
    covered = all(any(synonymous(word, own) for word in long) for own in short)
    same_ending = mine.reads and short[-1] == long[-1] != "id"
    # A tool that finds a user's id does not give the user's details.
    return same_ending or (covered and "id" not in extra)


def _same_action(first: Purpose, second: Purpose) -> bool:
    if first.verb is None or second.verb is None or (first.reads and second.reads):
        return True
    pair = {first.verb, second.verb}
    groups = (set(group.split()) for group in phrases("verbs", "always_write"))
    return synonymous(first.verb, second.verb) or any(pair <= group for group in groups)


@cache
def _synonym_pairs() -> frozenset[tuple[str, str]]:
    lexicon = read_toml("lexicon.toml")
    pairs = {
        (word, synonym)
        for table in ("verbs", "nouns")
        for word, entry in lexicon[table].items()
        for synonym in entry["train"] + entry["test"]
    }
    return frozenset(pairs | {(synonym, word) for word, synonym in pairs})
