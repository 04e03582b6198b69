"""Gives each record its split, so that related records fall on one side.

A record's group and side follow from the record and the `Splitter` alone, so workers need not talk.
planning/groups.py fits the splitter to the inputs.
"""

from collections.abc import Iterator, Sequence
from itertools import islice

from msgspec import Struct

from perturb.pipeline.dataset.source_notes import OWN_SPLIT
from perturb.pipeline.inputs.fields import FIRST_REQUEST, look_up
from perturb.pipeline.inputs.named_splits import split_named
from perturb.pipeline.inputs.reader import Entry
from perturb.schemas import jsontext
from perturb.schemas.identity import stable_hash
from perturb.schemas.model import Message, Split

_MOST_STEPS = 8


class Splitter(Struct, frozen=True, kw_only=True):
    """A group is known by a hash: that of the first of `fields` that a record has, or its opening.

    `constant_ids` tell no records apart, nor do the openings that are `too_common`, such as "Hi".
    `moved` are groups that go to the other side than their hash says. `marks` are the fields that
    may name a split.
    """

    test_size: float
    group_by: str | None = None
    fields: tuple[str, ...] = ("task_id", "conversation_id", "session_id")
    marks: tuple[str, ...] = ("split",)
    is_all_train: bool = False
    constant_ids: frozenset[tuple[str, int]] = frozenset()
    too_common: frozenset[int] = frozenset()
    moved: frozenset[int] = frozenset()

    def place(self, entry: Entry, of_file: Split | None) -> tuple[Split, str]:
        """The split of an accepted record, and what decided it."""
        if told := self.told(entry, of_file):
            return told, OWN_SPLIT
        by, group = self.group(entry)
        return ("test" if self.is_test(group) else "train"), by

    def told(self, entry: Entry, of_file: Split | None) -> Split | None:
        """Where a record and its file disagree, it is not trained on."""
        if entry.source and entry.source.split:
            return entry.source.split
        said = {split_named(look_up(entry.metadata, path)) for path in self.marks}
        if "test" in said or of_file == "test":
            return "test"
        return "train" if "train" in said and not self.is_all_train else of_file

    def group(self, entry: Entry) -> tuple[str, int]:
        if self.group_by and (value := entry.fields.get(self.group_by)) is not None:
            return self.group_by, stable_hash("split", jsontext.scalar_text(value))
        return next(self.ids(entry, self.fields), None) or (FIRST_REQUEST, self.opening(entry))

    def ids(self, entry: Entry, fields: Sequence[str]) -> Iterator[tuple[str, int]]:
        for path in fields:
            value = look_up(entry.metadata, path)
            text = jsontext.scalar_text(value) if type(value) in (str, int, float) else ""
            group = stable_hash("split", text) if text.strip() else None
            if group is not None and (path, group) not in self.constant_ids:
                yield path, group

    def opening(self, entry: Entry) -> int:
        """The shortest opening that is not too common. A longer log of the dialogue has it too."""
        for group in openings(entry.logged):
            if group not in self.too_common:
                break
        return group

    def is_test(self, group: int) -> bool:
        return (fraction_of(group) < self.test_size) != (group in self.moved)


def fraction_of(group: int) -> float:
    """As `stable_fraction` gives it, on which the splits of stored datasets rest."""
    return (group >> 11) / (1 << 53)


def openings(messages: Sequence[Message]) -> Iterator[int]:
    """Hashes of ever more of what the agent was given, from the first request on.

    The agent's own words differ between trials, and a system prompt may hold the time.
    """
    given = (message.content for message in messages if message.role in ("user", "tool"))
    group = stable_hash("split", next(given, "").strip().casefold())
    yield group
    yield (group := stable_hash(group, *(m.content for m in messages[:1] if m.role == "system")))
    for text in islice(given, _MOST_STEPS):
        yield (group := stable_hash(group, text))
