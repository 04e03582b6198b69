"""Errors from a recipe's `wording` files, which were the way to give them before faults files."""

import msgspec

from perturb.schemas import jsontext
from perturb.transforms.context import Situation
from perturb.transforms.editing.tool_uses import ToolUse
from perturb.transforms.faults.model import Subject
from perturb.transforms.faults.systems import BuiltInFault, Notice
from perturb.transforms.language.phrases import is_quotable
from perturb.transforms.language.wording import retired_banks


def worded_faults(use: ToolUse, situation: Situation) -> list[BuiltInFault]:
    """One fault for each of the user's families of error lines."""
    slots = {"tool": "{tool}", "argument": argument_of(use) and "{argument}"}
    faults = []
    for bank, terms in retired_banks().items():
        if "fault" in terms:
            # Other than a time limit, it is a wait, which the agent's prompt retry must not ignore.
            seconds = "{seconds}" if terms["fault"]["cause"] == "timeout" else "2"
            for line in _lines(bank, situation, seconds=seconds, **slots):
                table = {"name": bank.removeprefix("error."), "results": [line], **terms["fault"]}
                faults.append(msgspec.convert(table, BuiltInFault))
    return faults


def worded_notices(about: Subject, situation: Situation) -> list[Notice]:
    bank = f"notice.{about}.{'explicit' if situation.level == 1 else 'hint'}"
    slots = {name: f"{{{name}}}" for name in ("tool", "old", "new", "parameter")}
    lines = _lines(bank, situation, replacement="{new}", **slots)
    return [Notice(about=about, results=(line,)) for line in lines]


def worded_advice(fault: BuiltInFault, use: ToolUse, situation: Situation) -> list[str]:
    """The user's sentences that follow an error: that a write did not run, and what to do."""
    banks = [] if use.reads or fault.reaction == "verify" else ["error.not_executed"]
    if situation.level == 1 and fault.reaction in ("switch", "stop"):
        banks.append("error.permanent_hint")
    elif situation.level == 1 and (use.reads or fault.reaction == "retry"):
        is_crowded = fault.cause in ("rate_limit", "overloaded")
        banks.append("error.wait_hint" if is_crowded else "error.retry_hint")
    return [situation.rng.choice(lines) for bank in banks if (lines := _lines(bank, situation))]


def argument_of(use: ToolUse) -> str | None:
    """An argument that an error can quote. Parallel calls share their error, and so have none."""
    given = use.step.call.arguments.items() if len(use.steps) == 1 else ()
    quotable = (f"{k}={jsontext.scalar_text(v)}" for k, v in given if is_quotable(k, v))
    return next(quotable, None)


def _lines(bank: str, situation: Situation, **slots: str | None) -> list[str]:
    wording = situation.context.wording
    lines = wording.own_lines(bank, situation.tool_language, situation.rng, **slots)
    return lines or wording.own_lines(bank, "en", situation.rng, **slots)
