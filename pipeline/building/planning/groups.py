"""Fits the splitter to a sample of the inputs: which ids mean something, and what each side gets.

The sample of a small input is all of it. In a large one, the many groups that the sample misses
go by their hash.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, takewhile

from msgspec import Struct
from msgspec.structs import replace

from perturb.pipeline.building.planning.index import SampledRecord
from perturb.pipeline.building.planning.material import head_entries
from perturb.pipeline.building.settings import BuildSettings
from perturb.pipeline.building.splits import Splitter, fraction_of, openings
from perturb.pipeline.building.unseen_ids import ids_in
from perturb.pipeline.inputs.fields import SOURCE_ID, run_fields
from perturb.pipeline.inputs.files import MB, InputFile
from perturb.pipeline.inputs.reader import Entry
from perturb.pipeline.inputs.relatives import Groups
from perturb.schemas.analysis.evidence import value_tokens
from perturb.schemas.analysis.purpose import is_known_write
from perturb.schemas.model import Message, Tool

_MOST_BYTES = 64 * MB
_NEARLY_ALL = 0.9
# A request that names nothing and leads to no call is small talk, if more dialogues than this go
# on from it. A longer one gets more room, as it may be a task whose trials have a simulated user.
_GREETING_BYTES, _MOST_AFTER_GREETING, _MOST_TRIALS = 20, 2, 16
# Links beyond a record's own group can chain unrelated records, so they stop at the size of the
# test split, or in a small input at this many.
_ALWAYS_LINKED = 16
_TOLERANCE = 0.1
_FEWEST_TO_HOLD_OUT = 5


class Seen(Struct):
    """An accepted record. `rows` is 0 if it must not count toward the sizes of the splits."""

    entry: Entry
    file: InputFile
    source_id: str
    rows: int = 1


def with_splitter(
    settings: BuildSettings,
    sample: Sequence[SampledRecord],
    unsampled: Sequence[InputFile] = (),
) -> BuildSettings:
    """`unsampled` are the files, if the sample is not all of them.

    Their heads are read too, as the turns of a conversation are neighbours that a sample parts.
    """
    reader, seen, left = replace(settings.reader, redactor=None), [], _MOST_BYTES
    for record in sample:
        record.kept = record.accepted(reader)
        seen += [Seen(e, record.file, e.source.source_id) for e in record.kept if e.source]
        if (left := left - record.raw.size) < 0:
            break
    for file, heads in head_entries(unsampled, reader):
        seen += [Seen(e, file, e.source.source_id, rows=0) for e in heads if e.source]
    seen.sort(key=lambda one: one.source_id)  # so that the order of the records plays no part
    distinct = list({one.source_id: one for one in reversed(seen)}.values())
    splitter, tasks = _with_fields(settings.splitter, seen, distinct)
    if reader.group_by != SOURCE_ID:
        splitter = _balanced(splitter, tasks, distinct if settings.options.dedup else seen)
    return replace(settings, splitter=splitter)


def _with_fields(
    splitter: Splitter, seen: Sequence[Seen], distinct: Sequence[Seen]
) -> tuple[Splitter, list[str]]:
    """The splitter, and those of its fields that are seen to name tasks."""
    kinds = {path: kind for one in seen for path, kind, _ in run_fields(one.entry.metadata)}
    marks = {"split", *(path for path in kinds if kinds[path] == "split")}
    splitter = replace(splitter, marks=tuple(sorted(marks)))
    ranks = ("task", "conversation", "trace")
    paths = [path for rank in ranks for path in sorted(kinds) if kinds[path] == rank]
    # A bare `id` may be a line number, which other files repeat.
    uses = Counter(
        (path, group, one.file.name if path == "id" else "")
        for one in distinct
        for path, group in splitter.ids(one.entry, [*paths, "id"])
    )
    # An id tells nothing if the records without it could not fill half of the test split.
    most = max((1 - splitter.test_size / 2) * len(distinct), 1)
    constant = frozenset((path, group) for (path, group, _), n in uses.items() if n > most)
    repeated = {use[0] for use, n in uses.items() if 1 < n <= most}
    # Of two names for a task, the one with fewer values is more likely a category.
    values = Counter(path for path, _, _ in uses)
    paths.sort(key=lambda path: (ranks.index(kinds[path]), kinds[path] == "task" and -values[path]))
    # An id that each run has to itself would hide that two runs had the same request.
    fields = [path for path in (*paths, "id") if path in repeated]
    fields += [path for path in paths if kinds[path] == "task" and path not in repeated]
    splitter = replace(
        splitter,
        fields=tuple(fields),
        constant_ids=constant,
        too_common=frozenset(_common_openings(distinct)),
        # As with a lone `train.jsonl`, there is then no split to keep.
        is_all_train=all(splitter.told(one.entry, None) == "train" for one in seen),
    )
    return splitter, [path for path in fields if kinds.get(path) == "task" and path in repeated]


def _common_openings(distinct: Sequence[Seen]) -> Iterator[int]:
    chains = [(tuple(openings(one.entry.logged)), one.entry.logged) for one in distinct]
    continued = {group for groups, _ in chains for group in groups[:-1]}
    sizes = Counter(group for groups, _ in chains for group in groups)
    dialogues, allowed = defaultdict[int, set[int]](set), dict[int, int]()
    for groups, messages in chains:
        if groups[-1] in continued:  # an earlier turn of another record
            continue
        allowed |= dict(zip(groups, _small_talk(messages), strict=False))
        for depth, group in enumerate(groups):
            dialogues[group].add(groups[-1])
            if sizes[group] > _NEARLY_ALL * len(chains):  # beyond the request, they may be forks
                allowed[group] = 1 if depth < 2 else allowed.get(group, _MOST_TRIALS)
    return (group for group, most in allowed.items() if len(dialogues[group]) > most)


def _small_talk(messages: Sequence[Message]) -> Iterator[int]:
    """For each opening that may be small talk, how many dialogues can share it as their task."""
    before_call = takewhile(lambda message: not message.tool_calls, messages)
    *said, _ = [message.content for message in before_call if message.role == "user"] or [""]
    limit = _MOST_AFTER_GREETING
    for number, text in enumerate(said):
        if value_tokens(text):
            return
        if len(text.encode(errors="replace")) > _GREETING_BYTES:
            limit = _MOST_TRIALS
        yield from [limit] * (1 if number else 2)  # the second opening adds the system prompt


def _balanced(splitter: Splitter, tasks: Sequence[str], seen: Sequence[Seen]) -> Splitter:
    """Moves the groups whose hash is nearest the cut, until the sizes are near `test_size`."""
    groups = [splitter.group(one.entry)[1] for one in seen]
    roots = _linked(splitter, tasks, seen, groups)
    is_test = {root: splitter.is_test(root) for root in roots.values()}
    given: dict[int, bool] = {}  # a group follows those of its records that name their split
    for one, group in zip(seen, groups, strict=True):
        if told := splitter.told(one.entry, one.file.split):
            given[roots[group]] = given.get(roots[group]) or told == "test"
    sizes = Counter[int]()
    for one, group in zip(seen, groups, strict=True):
        if one.rows and roots[group] not in given:
            sizes[roots[group]] += one.rows
    is_test |= given
    target = splitter.test_size * sizes.total()
    excess = sum(size for root, size in sizes.items() if is_test[root]) - target
    for root in sorted(sizes, key=lambda root: abs(fraction_of(root) - splitter.test_size)):
        # The groups of a named field keep their side, so that adding records moves none.
        if splitter.group_by or abs(excess) <= _TOLERANCE * min(target, sizes.total() - target):
            break
        if abs(after := excess + sizes[root] * (-1 if is_test[root] else 1)) < abs(excess):
            is_test[root], excess = not is_test[root], after
    sides = {is_test[root] for root in chain(sizes, given)}
    can_spare = len(sizes) > 1 and sizes.total() >= _FEWEST_TO_HOLD_OUT
    if sizes and 0 < splitter.test_size < 1 and len(sides) == 1 and (can_spare or True in sides):
        is_test[min(sizes, key=lambda root: (sizes[root], root))] ^= True
    moved = (group for group, root in roots.items() if is_test[root] != splitter.is_test(group))
    return replace(splitter, moved=frozenset(moved))


def _linked(
    splitter: Splitter, tasks: Sequence[str], seen: Sequence[Seen], groups: Sequence[int]
) -> dict[int, int]:
    """Maps each group to one that stands for all that share an id, a request or a write."""
    linked, sizes = Groups[int](), Counter(groups)
    largest = max(splitter.test_size * len(seen), min(len(seen) / 2, _ALWAYS_LINKED))
    sharing = defaultdict[object, list[int]](list)
    for one, group in zip(seen, groups, strict=True):
        if splitter.group_by in one.entry.fields:
            continue
        ids = list(splitter.ids(one.entry, splitter.fields))
        links: list[object] = [one.source_id, *ids]
        if not any(path in tasks for path, _ in ids):  # two tasks may open alike
            links += [splitter.opening(one.entry), *_writes(one.entry)]
        for link in links:
            sharing[link].append(group)
    for first, *others in sharing.values():
        for group in others if len(others) < largest else ():  # more are a category
            old, new = linked.of(first), linked.of(group)
            if old != new and sizes[old] + sizes[new] <= largest:
                linked.join(old, new)
                sizes[old] += sizes[new]
    return {group: linked.of(group) for group in groups}


def _writes(entry: Entry) -> Iterator[str]:
    """A simulated user words each trial anew, but the trials change the same thing alike."""
    for call in (call for message in entry.logged for call in message.tool_calls):
        if any(ids_in(call)) and is_known_write(Tool(call.name)):
            yield json.dumps([call.name, call.arguments], sort_keys=True)
