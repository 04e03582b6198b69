"""Rule 6: the history is possible.

Writes keep their order, and are repeated only once an error or a check shows that they did not run.
An error never denies what follows it, and a stated wait is not ignored.
"""

from collections.abc import Iterator
from typing import Any

from perturb.schemas import jsontext
from perturb.schemas.analysis.habits import split_thought
from perturb.schemas.analysis.purpose import is_read_only
from perturb.schemas.analysis.results import stated_wait
from perturb.schemas.analysis.vocabulary import pattern
from perturb.schemas.claims import Claims
from perturb.schemas.model import Step
from perturb.schemas.rules.audit import Audit

_REFUSED_UNRUN = ("retired", "value", "parameter", "rejected")
_LONGEST_WAIT = 2  # seconds, which pass anyway while an agent writes its next call


def check(audit: Audit) -> Iterator[str]:
    if not audit.failed:
        return
    claims = {index: label.claims for label in audit.labels for index in label.claims.failed}
    for failed, retry in audit.retries():
        said, error = claims[failed.answer or 0], _decoded(failed.result or "")
        is_checked = failed.answer in audit.checks
        if _writes(audit, failed) and not (is_checked or _shows_not_run(error, said)):
            yield f"message {retry.turn} repeats a write that may have run"
        if not said.verbatim:  # the user has chosen the reaction to their own error
            yield from _check_error(error, said, retry.turn)
    yield from _check_order(audit)
    yield from _check_checks(audit)
    yield from _check_switches(audit)


def _shows_not_run(error: str, said: Claims) -> bool:
    if pattern("not_executed").search(error) or said.fault in _REFUSED_UNRUN:
        return True
    is_open = not said.verbatim and pattern("may_have_run").search(error)
    return said.reaction in ("retry", "switch") and not is_open


def _check_error(error: str, said: Claims, turn: int) -> Iterator[str]:
    if said.fault == "transient" and stated_wait(error) > _LONGEST_WAIT:
        yield f"message {turn} retries before the stated wait is over"
    if said.fault == "broken" and pattern("no_way_round").search(error):
        yield f"message {turn} takes a way round that the error denies"


def _check_order(audit: Audit) -> Iterator[str]:
    """A write takes effect after the calls that came before it, and before those after it."""
    finals = [chain.attempts[-1] for chain in audit.chains]
    # Only a call that failed, or was made again, can be out of place.
    pairs = (
        (early, late)
        for at, (early, chain) in enumerate(zip(finals, audit.chains, strict=True))
        if early.answer in audit.lost or len(chain.attempts) > 1
        for late in finals[at + 1 :]
    )
    for early, late in pairs:
        if late.answer in audit.failed:
            continue
        if early.answer in audit.lost and _writes(audit, early):
            yield f"the result in message {late.answer} follows from a write that failed"
        elif early.turn > late.turn and (_writes(audit, early) or _writes(audit, late)):
            yield f"message {early.turn} changes the order of a write and another call"


def _check_checks(audit: Audit) -> Iterator[str]:
    """A check repeats a lookup and shows the source's state: after the write only if it ran."""
    for label in audit.with_fault("uncertain", "stale"):
        at = label.claims.failed[0] if label.claims.failed else -1
        chain = next((c for c in audit.chains if any(s.answer == at for s in c.attempts)), None)
        checks = audit.checks.get(at)
        if not checks or chain is None or any(_writes(audit, check) for check in checks):
            yield f"the agent does not look up what became of the write in message {at - 1}"
            continue
        earlier = [(s.call.name, s.call.arguments) for s in audit.row.steps if s.turn < at]
        for check in checks:
            if (check.call.name, check.call.arguments) not in earlier:
                yield f"the check in message {check.turn} repeats no lookup of the source"
        is_reshaped = any(p.claims.reshaped for p in audit.labels if p is not label)
        if not (is_reshaped or _shows_state(audit, checks[-1], chain.sources[0], label.claims)):
            yield f"the check in message {checks[-1].turn} does not show what the agent acts on"


def _shows_state(audit: Audit, check: Step, write: Step, claims: Claims) -> bool:
    shown = check.result or ""
    before = [s.result or "" for s in audit.source.steps if s.turn < write.turn]
    if not claims.has_run:
        if claims.fault == "stale":
            return any(audit.same_text(shown, s) or _changed(s, shown) == [] for s in before)
        return any(audit.same_text(shown, state) for state in before if state != write.result)
    if write.result is not None:
        return audit.same_text(shown, write.result)
    # The source ends on the write, so the record may differ only in its status or as the call asks.
    asked = jsontext.scalars(write.call.arguments)
    changes = filter(None, (_changed(state, shown) for state in before))
    return any(all(path == ("status",) or v in asked for path, v in found) for found in changes)


def _changed(old: str, new: str) -> list[tuple[jsontext.Path, Any]] | None:
    """The fields of the record `old` that have another value in `new`. None if one is gone."""
    before, after = (dict(jsontext.leaves(jsontext.container(text) or {})) for text in (old, new))
    if not before or not before.keys() <= after.keys():
        return None
    return [(path, after[path]) for path in before if after[path] != before[path]]


def _check_switches(audit: Audit) -> Iterator[str]:
    """The agent goes round no ban, and says so when it writes through another tool."""
    spoken = [at for at, message in audit.new_turns if split_thought(message)[1]]
    for label in audit.with_fault("broken"):
        claims = label.claims
        if claims.cause in ("disabled", "denied") and not claims.verbatim:
            yield f"the agent goes round what was turned off in message {label.position}"
        struck = [step for step in audit.row.steps if step.answer in claims.failed]
        if struck and _writes(audit, struck[0]) and not any(at > struck[0].turn for at in spoken):
            yield f"nobody is told that the write in message {struck[0].turn} went another way"


def _writes(audit: Audit, step: Step) -> bool:
    tool = audit.row.tools_by_name[step.call.name]
    # Rewording a description does not change what the tool does.
    return not is_read_only(audit.source_tool(tool), step.call)


def _decoded(error: str) -> str:
    """JSON may spell Chinese with escapes."""
    return jsontext.dumps(jsontext.container(error) or error)
