"""What a transform may draw on besides the row: wording, settings, and the row's own style."""

from collections.abc import Iterable
from copy import copy
from fnmatch import fnmatchcase
from functools import cache, cached_property
from random import Random
from typing import Literal, Protocol

from msgspec import Struct, field

from perturb.schemas.analysis.habits import Language, habits
from perturb.schemas.analysis.results import ResultStyle, result_style
from perturb.schemas.model import Split, Tool, Trajectory
from perturb.transforms.faults.envelopes import ErrorEnvelope, envelope_of
from perturb.transforms.faults.model import Fault, Faults, Wanted
from perturb.transforms.language.lexicon import Lexicon
from perturb.transforms.language.wording import Wording
from perturb.transforms.lookups import Lookup

Level = Literal[1, 2, 3]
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


class Situation:
    """Where a perturbation happens, in a row or a live episode, so that one function serves both.

    The row's manner is read only when asked for, as a rename needs none of it.
    """

    def __init__(self, row: Trajectory, level: Level, rng: Random, context: Context) -> None:
        self.row, self.level, self.rng, self.context = row, level, rng, context

    @cached_property
    def language(self) -> Language:
        """The user's."""
        return habits(self.row).language

    @property
    def tool_language(self) -> str:
        """Services write English, except to a Chinese user."""
        return "zh" if self.language == "zh" else "en"

    @cached_property
    def style(self) -> ResultStyle:
        return result_style(self.row)

    @property
    def system(self) -> str:
        """Set once an injected error has come from one."""
        return next((p.claims.envelope for p in self.row.perturbations if p.claims.envelope), "")

    @cached_property
    def own_envelope(self) -> ErrorEnvelope | None:
        """How the row's tools wrap their real errors, where that is known."""
        row, known = self.row, self.context.error_envelopes
        learnt = (known.get(row.tools_by_name[step.call.name].source_name) for step in row.steps)
        return envelope_of(result_style(row).error) or next(filter(None, learnt), None)

    def seeded(self, seed: int) -> "Situation":
        """The same, with chance of its own that falls alike each time."""
        other = copy(self)
        other.rng = Random(seed)
        return other

    def line(self, bank: str, language: str, **slots: str | None) -> str:
        return self.context.wording.line(bank, language, self.rng, **slots)

    def tool_line(self, bank: str, **slots: str | None) -> str:
        return self.line(bank, self.tool_language, **slots)

    def user_line(self, bank: str, **slots: str | None) -> str:
        return self.line(bank, self.language, **slots)
