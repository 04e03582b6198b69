"""What a transform may draw on besides the row: wording, synonyms and the recipe's settings."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cache
from typing import Literal, Protocol

from msgspec import Struct, field

from perturb.schemas.model import Split, Tool
from perturb.transforms.borrowing import Lookup
from perturb.transforms.faults.envelopes import ErrorEnvelope
from perturb.transforms.faults.model import Fault, Faults, Wanted
from perturb.transforms.language.lexicon import Lexicon
from perturb.transforms.language.wording import Wording

TextKind = Literal["description", "name", "user", "agent"]


class Reword(Protocol):
    """Gives another wording of `text` that holds every string of `keep`, or `text` itself."""

    def __call__(self, kind: TextKind, text: str, keep: tuple[str, ...]) -> str: ...


class Context(Struct, frozen=True, kw_only=True):
    """`wording`, `lexicon` and `lookups` hold only what belongs to the row's split."""

    wording: Wording
    lexicon: Lexicon
    split: Split = "train"
    test_wording: str = ""  # a file of data/faults/tests, in place of the split's errors
    faults: Faults = field(default_factory=Faults)
    error_envelopes: dict[str, ErrorEnvelope] = field(default_factory=dict)
    protected: tuple[str, ...] = ()
    pool: tuple[Tool, ...] = ()
    recycled_ids: tuple[str, ...] = ()
    lookups: tuple[Lookup, ...] = ()
    spacy_model: str | None = None
    rewriter: Reword | None = None

    def is_protected(self, tool: Tool) -> bool:
        return bool(self.protected) and matches_any(tool.source_name, self.protected)

    def own_faults(self, wanted: Wanted | None, tool: Tool) -> list[Fault]:
        """The user's faults that replace the built-in ones on `tool`."""
        return [
            fault
            for fault in self.faults.fault
            if fault.wanted == wanted and matches_any(tool.source_name, fault.tools or ("*",))
        ]

    def reword(self, kind: TextKind, text: str, keep: Iterable[str | None] = ()) -> str:
        """Offer built-in wording to the model rewriter, if there is one."""
        if self.rewriter is None:
            return text
        return self.rewriter(kind, text, tuple(value for value in keep if value and value in text))


def matches_any(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


@cache
def default_context(split: Split = "train") -> Context:
    return Context(wording=Wording(split), lexicon=Lexicon(split), split=split)
