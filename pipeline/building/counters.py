"""What blocks and units count, and how the counts add up."""

from msgspec import Struct, field

from perturb.pipeline.dataset.manifest import Shard

# What is counted, then by what: ("read",), ("repair", "tools_inferred"), ("skip", name, reason).
# Each of the manifest's `Counts` is counted under its own name.
Key = tuple[str, ...]


class Counters(Struct):
    """`examples` holds the first reject of each kind, and `first_unseen_id` a record's id."""

    counts: dict[Key, int] = field(default_factory=dict)
    shards: list[Shard] = field(default_factory=list)
    rejected_files: list[str] = field(default_factory=list)
    examples: dict[str, str] = field(default_factory=dict)
    fields_seen: set[str] = field(default_factory=set)
    first_unseen_id: str = ""

    def add(self, *key: str, count: int = 1) -> None:
        self.counts[key] = self.counts.get(key, 0) + count

    def total(self, *key: str) -> int:
        return self.counts.get(key, 0)

    def breakdown(self, *prefix: str) -> dict[str, int]:
        """The counts one level under `prefix`, largest first."""
        found = [(key[-1], n) for key, n in self.counts.items() if key[:-1] == prefix and n]
        return dict(sorted(found, key=lambda item: (-item[1], item[0])))

    def extend(self, later: "Counters") -> None:
        """Add those of a later block or unit."""
        for key, count in later.counts.items():
            self.add(*key, count=count)
        self.shards += later.shards
        self.rejected_files += later.rejected_files
        self.fields_seen |= later.fields_seen
        self.first_unseen_id = self.first_unseen_id or later.first_unseen_id
        self.examples = later.examples | self.examples
