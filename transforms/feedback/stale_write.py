"""A record changed since it was read, and the agent reads it again before it writes."""

from msgspec.structs import replace

from perturb.schemas import jsontext
from perturb.schemas.analysis.names import name_words
from perturb.schemas.analysis.purpose import works_locally
from perturb.schemas.identity import stable_hash
from perturb.schemas.model import Step, Trajectory
from perturb.transforms.base import BuiltInTransform, Skip
from perturb.transforms.context import Situation
from perturb.transforms.editing.messages import fail_and_call_again, insert_call, set_results
from perturb.transforms.editing.recovering import as_first_sent
from perturb.transforms.editing.speech import Voice
from perturb.transforms.editing.tool_uses import ToolUse, pick_use_to_retry
from perturb.transforms.editing.write_checks import Check, find_read, is_lone_write
from perturb.transforms.faults.drawing import draw_stale
from perturb.transforms.language.forms import Mend

_STAMPS = ("version", "revision", "rev", "etag", "sha")


class StaleWrite(BuiltInTransform, frozen=True):
    """The record gains a `version`, a `revision` or a `rev`, by level, which has gone up.

    Nothing else in it has changed, so the source's write is still the right one. In a file, the
    text to replace may have been reformatted, and the agent takes it from the second read.
    """

    name = "stale_write"
    family = "feedback"
    summary = "A record changed since it was read; the agent reads it again, and then writes."

    def perturb(self, trajectory: Trajectory, situation: Situation) -> Trajectory | Skip:
        if any(p.claims.reshaped or p.claims.checks for p in trajectory.perturbations):
            return Skip("the source's lookups have already been changed")

        def suits(use: ToolUse) -> bool:
            return can_be_stale(use) and find_read(trajectory, use.step) is not None

        why_not = "no write follows a lookup of its record"
        use = pick_use_to_retry(trajectory, situation, suits, why_not, "reread")
        if isinstance(use, Skip):
            return use
        turn, check = use.step.turn, find_read(trajectory, use.step)
        assert check
        voice = Voice(trajectory, use.tool, use.step.call, turn, situation)
        mend = _reformatted(trajectory, use, check) if works_locally(use.tool) else None
        if situation.context.own_faults("reread", use.tool) or situation.rng.random() < 0.5:
            mend = None
        error = draw_stale(use, situation, is_text_gone=mend is not None)
        claims = error.claims(fault="stale", failed=[turn + 1], tool=use.tool.name)
        reads = [check.lookup] if mend else _reads_like(trajectory, check.lookup)
        if mend:
            texts = [check.if_not_run.replace(mend.new, mend.old)]
            claims = replace(claims, parameter=mend.parameter, old=mend.old, new=mend.new)
        else:
            texts = [_stamped(s, s.result or "", 2 * (s.turn > turn), situation) for s in reads]
        if texts != [step.result for step in reads]:
            claims = replace(claims, reshaped=[check.lookup.call.name])
        row, again = set_results(trajectory, reads, texts), voice.before_call("write_again", turn)
        errors = error.results(use)
        row = fail_and_call_again(row, use.steps, errors, again, situation)[0]
        look = voice.before_call("reread", turn, None, errors[0])
        look = replace(look, tool_calls=(check.lookup.call,))
        fresh = _stamped(check.lookup, check.if_not_run, 1, situation)
        row = insert_call(row, turn + 2, look, fresh, situation)
        write = next(step for step in row.steps if step.turn == turn + 4)
        if check.if_run and fresh != check.if_not_run:  # the write returns the record too
            row = set_results(row, [write], [_stamped(check.lookup, check.if_run, 2, situation)])
            claims = replace(claims, reshaped=[*claims.reshaped, use.tool.name])
        return self._label(as_first_sent(row, turn, mend) if mend else row, claims)


def can_be_stale(use: ToolUse) -> bool:
    """A write that names the version that it changes could not be sent again as it is."""
    words = {word for name in use.step.call.arguments for word in name_words(name)}
    return is_lone_write(use) and words.isdisjoint(_STAMPS)


def _reads_like(row: Trajectory, lookup: Step) -> list[Step]:
    steps = (step for step in row.steps if step.call.name == lookup.call.name and step.result)
    return [step for step in steps if step.answer not in row.failed_results]


def _stamped(lookup: Step, result: str, changes: int, situation: Situation) -> str:
    record = jsontext.container(result)
    if not isinstance(record, dict) or not record.keys().isdisjoint((*_STAMPS, "error")):
        return result
    version = 1 + stable_hash(jsontext.dumps(lookup.call.arguments)) % 12 + changes
    return situation.style.dumps(record | {_STAMPS[situation.level - 1]: version}, result)


def _reformatted(row: Trajectory, use: ToolUse, check: Check) -> Mend | None:
    """The text that an edit replaces, before a formatter ran, if only a read shows it."""
    read, shown = check.if_not_run, check.lookup.answer
    for name, text in use.step.call.arguments.items():
        if not isinstance(text, str) or name in check.lookup.call.arguments:
            continue
        old = text.replace(" = ", "=") if " = " in text else text.replace('"', "'")
        others = (m.text for at, m in enumerate(row.messages[: use.step.turn + 1]) if at != shown)
        is_only_there = read.count(text) == 1 and not any(text in other for other in others)
        if is_only_there and old not in read and jsontext.container(read) is None:
            return Mend(name, old, text)
    return None
