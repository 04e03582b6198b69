"""Draws the error that a tool returns. All of a row's built-in errors come from one system."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from random import Random
from typing import Any, Literal, NamedTuple

from msgspec.structs import replace

from perturb.schemas import jsontext
from perturb.schemas.analysis.causes import shows_cause, shows_fix
from perturb.schemas.analysis.habits import is_one_api
from perturb.schemas.analysis.purpose import purpose, works_locally
from perturb.schemas.analysis.vocabulary import word_set
from perturb.schemas.claims import Claims
from perturb.schemas.model import Tool
from perturb.transforms.context import Situation
from perturb.transforms.editing.tool_uses import ToolUse
from perturb.transforms.faults.model import Cause, Fault, Reaction, Subject, Wanted
from perturb.transforms.faults.printing import Entry, fill, printed, request_slots, tool_slots
from perturb.transforms.faults.systems import BuiltInFault, Notice, System, systems
from perturb.transforms.language.forms import Mend

DECLINED, UNAPPROVED = "declined", "unapproved"  # name a denial by the user, and by a reviewer
_SHORT = 80
_WEIGHT_OF_SHORT = {1: 6, 2: 3, 3: 1}
_SHARE_OF_RULES = {1: 0.0, 2: 0.3, 3: 0.6}  # the other rejections name the wanted value
_SHARE_OF_PLAIN_NOTICES = 0.5
# If only denials came in a service's own words, a model would take every such error for one.
_SHARE_OF_PLAIN_OUTAGES = 0.3
_PASSING = (
    BuiltInFault(name="rate_limit", results=(), reaction="retry", cause="rate_limit", status=429),
    BuiltInFault(name="overloaded", results=(), reaction="retry", cause="overloaded", status=503),
    BuiltInFault(name="unavailable", results=(), reaction="retry", cause="unavailable", status=503),
)
_REJECTED = BuiltInFault(name="invalid_argument", results=(), reaction="fix", status=400)
_STALE = BuiltInFault(name="conflict", results=(), reaction="reread", status=409)
_DENIED = BuiltInFault(name="denied", results=(), reaction="stop", cause="denied", status=403)


class Failure(NamedTuple):
    """An error as drawn. `system` is empty for a user's own, and `reaction` for a notice."""

    name: str
    reaction: Reaction | Literal[""]
    cause: Cause | None
    system: str
    template: str
    slots: dict[str, str]
    rng: Random

    @property
    def is_own(self) -> bool:
        return not self.system

    @property
    def shown_cause(self) -> Cause | None:
        """The cause, if the error's own words show it, or the user's faults file gives it."""
        is_shown = self.is_own or shows_cause(self.template, self.cause or "")
        return self.cause if is_shown else None

    def result(self) -> str:
        """The error's text. Each time it is the same, but for a request's id."""
        return fill(self.template, request_slots(self.rng) | self.slots)

    def results(self, use: ToolUse) -> list[str]:
        return [self.result() for _ in use.steps]

    def claims(self, **more: Any) -> Claims:
        """What a label says of this error. Later transforms read the system from it."""
        return Claims(
            cause=self.cause or "",
            envelope=self.system,
            error=self.name,
            reaction=self.reaction,
            verbatim=self.is_own,
            **more,
        )


def draw_failure(wanted: Wanted, use: ToolUse, situation: Situation) -> Failure:
    """An error after which `wanted` is right.

    A read is also retried after an error that leaves its outcome open, and an agent with no
    other tool also stops at one that is dead.
    """
    failure = draw_failure_from((), wanted, use, situation)
    assert failure  # every system has every reaction
    return failure


def draw_failure_from(
    causes: Collection[str], wanted: Wanted, use: ToolUse, situation: Situation
) -> Failure | None:
    """The same for one of `causes`. None if the user's faults or the row's system have none."""
    if own := situation.context.own_faults(wanted, use.tool):
        own = [fault for fault in own if not causes or fault.cause in causes]
        return _own_failure(own, use, situation) if own else None
    also = "switch" if wanted == "stop" else "verify" if wanted == "retry" and use.reads else ""
    unsuited = _unsuited(wanted, use)
    if is_one_api(situation.row):
        unsuited += ("billing",)  # a house does not bill itself

    def fitting(faults: Sequence[BuiltInFault]) -> list[BuiltInFault]:
        right = (fault for fault in faults if fault.reaction in (wanted, also))
        suited = (fault for fault in right if fault.cause not in unsuited)
        sent = jsontext.dumps(use.step.call.arguments)
        return [f for f in suited if f.needs in sent and (not causes or f.cause in causes)]

    system = _system(use.tool, situation, lambda system: fitting(system.fault))
    is_remote = purpose(use.tool).kind != "mental" and not works_locally(use.tool)
    plain = fitting(_PASSING) if is_remote and not situation.context.test_wording else []
    if plain and situation.rng.random() < _SHARE_OF_PLAIN_OUTAGES:
        fault = situation.rng.choice(plain)
        return _worded(fault, f"passing.{fault.cause}", use, situation, system=system)
    faults = fitting(system.fault)
    if not faults:
        return None
    # A lock may be met after the first of several writes. A hand-off or a calculator takes none.
    if use.writes_several or not purpose(use.tool).does_task or purpose(use.tool).kind == "mental":
        faults = [fault for fault in faults if fault.cause != "conflict"] or faults
    return _failure(_pick(faults, situation), system, use, situation)


def draw_notice(
    about: Subject, use: ToolUse, situation: Situation, old: str, new: str, parameter: str = ""
) -> Failure:
    """The error that retires `old` for `new`. Only a value has a `parameter`."""
    slots = {"old": old, "new": new, "parameter": parameter}

    def notices(system: System) -> list[Notice]:
        return [notice for notice in system.notice if notice.about == about]

    def suits_level(system: System) -> bool:
        lengths = {len(notice.results[0]) <= _SHORT for notice in notices(system)}
        return not lengths.isdisjoint({1: [True], 2: [True, False], 3: [False]}[situation.level])

    is_free = about != "parameter" and not situation.context.test_wording
    if is_free and situation.rng.random() < _SHARE_OF_PLAIN_NOTICES:
        return _worded(Notice(about=about, results=()), f"retired.{about}", use, situation, slots)
    system = _system(use.tool, situation, suits_level)
    # A client library or a proxy has no notices, and passes on those of the service behind it.
    built_in = notices(system) or notices(_new_system(use.tool, situation, notices))
    return _failure(_pick(built_in, situation), system, use, situation, slots)


def states_rule(situation: Situation) -> bool:
    """Whether a row's rejection must keep to the rule. A house does not suggest customers' ids."""
    return situation.level >= (2 if is_one_api(situation.row) else 3)


def draw_rejection(
    mend: Mend, use: ToolUse, situation: Situation, is_rule: bool = False, taken: Sequence[Any] = ()
) -> Failure | None:
    """The error that tells how to make `mend`.

    None if the user's own faults cannot tell it, or if it would rule out a value `taken` later.
    """
    old, new = jsontext.scalar_text(mend.old), jsontext.scalar_text(mend.new)
    slots = {"parameter": mend.parameter, "old": old, "new": new}
    if own := situation.context.own_faults("fix", use.tool):

        def tells(text: str) -> bool:
            has_slots = mend.old is not None or "{old}" not in text
            return has_slots and shows_fix(fill(text, slots), old, new)

        faults = [replace(fault, results=(*filter(tells, fault.results),)) for fault in own]
        faults = [fault for fault in faults if fault.results]
        return _own_failure(faults, use, situation, slots) if faults else None
    is_rule |= mend.kind in ("date", "mask", "choice", "limit", "missing", "path")
    is_rule = is_rule or situation.rng.random() < _SHARE_OF_RULES[situation.level]
    slots |= {"prefix": new.removesuffix(old), "choices": ", ".join(mend.choices)}
    slots["mask"] = re.sub(r"\d", "X", new)
    forms = [mend] if is_rule else [mend._replace(kind="value"), mend]
    kind = next((form.kind for form in forms if all(map(form.admits, taken))), None)
    return _worded(_REJECTED, f"rejected.{kind}", use, situation, slots) if kind else None


def draw_stale(use: ToolUse, situation: Situation, is_text_gone: bool = False) -> Failure:
    """The error that says that what `use` writes has changed since it was read."""
    if own := situation.context.own_faults("reread", use.tool):
        return _own_failure(own, use, situation)
    what = "text" if is_text_gone else "file" if works_locally(use.tool) else "record"
    return _worded(_STALE, f"stale.{what}", use, situation)


def draw_denial(use: ToolUse, situation: Situation, is_agreed: bool) -> Failure:
    """The error that forbids `use`. A user who may have agreed to it does not then decline it."""
    if own := situation.context.own_faults("denied", use.tool):
        return _own_failure(own, use, situation)
    may_be_asked = works_locally(use.tool) or not (use.reads or is_agreed)
    is_user = may_be_asked and situation.rng.random() < 0.4
    is_reviewed = not use.reads and situation.rng.random() < 0.3  # nobody signs off a lookup
    bank = "user" if is_user else "review" if is_reviewed else "policy"
    failure = _worded(_DENIED, f"denied.{bank}", use, situation)
    return failure._replace(name={"user": DECLINED, "review": UNAPPROVED}.get(bank, failure.name))


def _own_failure(
    faults: Sequence[Fault], use: ToolUse, situation: Situation, slots: Mapping[str, str] = {}
) -> Failure:
    (fault,) = situation.rng.choices(faults, [fault.weight for fault in faults])
    text, filled = situation.rng.choice(fault.results), {**tool_slots(use.tool, ""), **slots}
    return Failure(fault.name, fault.reaction, fault.cause, "", text, filled, situation.rng)


def _worded(
    fault: Entry,
    bank: str,
    use: ToolUse,
    situation: Situation,
    slots: Mapping[str, str] = {},
    system: System | None = None,
) -> Failure:
    """`fault` with a line of `bank`, as the row's system would print it."""
    system, own = system or _system(use.tool, situation, bool), situation.own_envelope
    kept = {name: f"{{{name}}}" for name in (*tool_slots(use.tool, ""), *slots, "hex")}
    code = fault.name if situation.style.spacing and not own else None
    line = situation.line(bank, own.language if own else "en", code=code, **kept)
    return _failure(replace(fault, results=(line,)), system, use, situation, slots)


def _failure(
    entry: Entry, system: System, use: ToolUse, situation: Situation, slots: Mapping[str, str] = {}
) -> Failure:
    filled, rng = {**tool_slots(use.tool, system.name), **slots}, situation.rng
    text = printed(entry, system, filled, situation)
    return Failure(entry.name, entry.reaction, entry.cause, system.name, text, filled, rng)


def _unsuited(wanted: Wanted, use: ToolUse) -> tuple[Cause, ...]:
    """A lookup takes no lock, and an agent must not go round what someone has turned off."""
    if wanted == "retry" and use.reads and len(use.steps) > 1:
        return ("conflict", "rate_limit", "overloaded")  # they would call for fewer at a time
    return ("disabled",) if wanted == "switch" else ("conflict",) if use.reads else ()


def _system(tool: Tool, situation: Situation, has_error: Callable[[System], object]) -> System:
    """The row's system, or else a new one that has the error wanted."""
    own = (system for system in _systems_for(tool, situation) if system.name == situation.system)
    return next(own, None) or _new_system(tool, situation, has_error)


def _new_system(tool: Tool, situation: Situation, has_error: Callable[[System], object]) -> System:
    known = _systems_for(tool, situation)
    # The order never depends on the kind of error, so the system says nothing about it.
    order = situation.rng.sample(known, len(known))
    plausible = [system for system in order if _is_plausible(system, tool, situation)] or known
    return next(filter(has_error, plausible), plausible[0])


def _systems_for(tool: Tool, situation: Situation) -> list[System]:
    known = systems(situation.context.split, situation.context.test_wording)
    place = works_locally(tool)
    return [system for system in known if system.place == place] or [*known]


def _is_plausible(system: System, tool: Tool, situation: Situation) -> bool:
    own, style = situation.own_envelope, situation.style
    if system.language != (own.language if own else "en"):
        return False
    if purpose(tool).kind == "mental" and system.language == "en":
        # A calculator has no backend of its own. Of what stands round it, proxies have no notices.
        return system.kind == "framework" and bool(system.notice)
    if system.kind == "vendor" and is_one_api(situation.row):
        return False  # one house's own API does not answer in another company's words
    if system.kind == "database":
        return not word_set("tools", "stored").isdisjoint(purpose(tool).subject)
    return bool(own or style.spacing or not style.has_results or not system.speaks_json)


def _pick(entries: Sequence[Entry], situation: Situation) -> Entry:
    """Real errors are mostly short. The higher the level, the more long ones there are."""
    short = _WEIGHT_OF_SHORT[situation.level]
    weights = [short if len(entry.results[0]) <= _SHORT else 1 for entry in entries]
    return situation.rng.choices(entries, weights)[0]
