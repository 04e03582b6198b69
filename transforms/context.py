"""What a transform may draw on besides the row: wording, settings, and the row's own style."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cache
from random import Random
from typing import Literal, NamedTuple, Protocol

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


class Situation(NamedTuple):
    """Where a perturbation happens, in a row or a live episode, so that one function serves both.

    `language` is the user's. `system` is set once an injected error has come from one.
    `own_envelope` is how the row's tools wrap their real errors, where that is known.
    """

    language: Language
    style: ResultStyle
    level: Level
    rng: Random
    context: Context
    system: str = ""
    own_envelope: ErrorEnvelope | None = None

    @property
    def tool_language(self) -> str:
        """Services write English, except to a Chinese user."""
        return "zh" if self.language == "zh" else "en"

    def tool_line(self, bank: str, **slots: str | None) -> str:
        return self.context.wording.line(bank, self.tool_language, self.rng, **slots)

    def user_line(self, bank: str, **slots: str | None) -> str:
        return self.context.wording.line(bank, self.language, self.rng, **slots)


def situation_of(row: Trajectory, level: Level, rng: Random, context: Context) -> Situation:
    system = next((p.claims.envelope for p in row.perturbations if p.claims.envelope), "")
    style, known = result_style(row), context.error_envelopes
    called = (row.tools_by_name[step.call.name].source_name for step in row.steps)
    envelope = envelope_of(style.error) or next(filter(None, map(known.get, called)), None)
    return Situation(habits(row).language, style, level, rng, context, system, envelope)
