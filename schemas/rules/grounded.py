"""Rule 3: whatever a turn uses or says was visible before it."""

import re
from collections.abc import Iterator
from itertools import accumulate, pairwise

from msgspec.structs import replace

from perturb.schemas import jsontext
from perturb.schemas.analysis.causes import shows_fix, shows_form
from perturb.schemas.analysis.evidence import argument_values, evidence, mentions, value_tokens
from perturb.schemas.analysis.habits import split_thought
from perturb.schemas.analysis.references import documentation
from perturb.schemas.analysis.vocabulary import pattern
from perturb.schemas.model import Message, Step
from perturb.schemas.rules.audit import Audit, Chain

_MOST_ATTEMPTS = 3
_ENDING = 40
_DIGITS = re.compile(r"\d+")


def check(audit: Audit) -> Iterator[str]:
    for step in audit.strays:
        yield f"the call in message {step.turn} is neither the source's nor a retry"
    fatal = {
        index
        for label in audit.with_fault("fatal", "unknown_outcome")
        for index in label.claims.failed
    }
    for chain in audit.chains:
        last = chain.attempts[-1]
        if last.answer in audit.lost and last.answer not in fatal:
            yield f"the agent goes on without the result that failed in message {last.answer}"
        elif last.answer not in audit.failed and not _keeps_facts(audit, chain):
            yield f"the result in message {last.answer} has lost facts"
        if len(chain.attempts) > _MOST_ATTEMPTS:
            yield f"the call in message {last.turn} is tried more than {_MOST_ATTEMPTS} times"
    turns = [index for index, message in enumerate(audit.row.messages) if message.role != "tool"]
    following = dict(pairwise(turns))
    for failed, retry in audit.retries():
        if following[audit.checks.get(failed.answer or 0, [failed])[-1].turn] != retry.turn:
            yield f"the agent does not react at once to message {failed.answer}"
    yield from _check_arguments(audit)
    yield from _check_speech(audit)
    yield from _check_claims(audit)
    yield from _check_corrections(audit)
    yield from _check_doubts(audit)
    yield from _check_mends(audit)


def _keeps_facts(audit: Audit, chain: Chain) -> bool:
    result = chain.attempts[-1].result
    wanted = [step.result for step in chain.sources]
    if wanted == [result]:
        return True
    if result is None or None in wanted:
        return False
    shown = audit.masked("\n".join([result, *_facts(result)]))
    at = 0
    for fact in dict.fromkeys(fact for text in wanted for fact in _facts(text or "")):
        # Facts mostly keep their order, so searching on from the last reads the result only once.
        masked = audit.masked(fact)
        if (found := shown.find(masked, at)) >= 0:
            at = found
        elif masked not in shown:
            return False
    return True


def _facts(result: str) -> list[str]:
    parsed = jsontext.container(result)
    if parsed is None:
        return [result]
    return [jsontext.scalar_text(value) for value in jsontext.scalars(parsed)]


def _check_arguments(audit: Audit) -> Iterator[str]:
    row = audit.row
    places = {message.content: i for i, message in reversed(list(enumerate(row.messages)))}
    kept = (
        places.get(m.content, len(row.messages)) if m.content else -1 for m in audit.source.messages
    )
    latest = [-1, *accumulate(kept, max)]
    mended = {label.claims.new for label in audit.with_fault("rejected", "stale")}
    for chain in audit.chains:
        step = chain.attempts[0]
        if latest[chain.sources[0].turn] < step.turn:
            continue  # all that the source's call could see is still there, word for word
        for value in (value for value in argument_values(step) if value not in mended):
            if not evidence(row).seen_before(value, step.turn) and evidence(
                audit.source
            ).seen_before(value, chain.sources[0].turn):
                yield f"nothing before message {step.turn} supports the argument {value!r} any more"


def _check_speech(audit: Audit) -> Iterator[str]:
    row = audit.row
    for index, message in audit.new_turns:
        tokens = value_tokens(message.text)
        unseen = [token for token in tokens if not evidence(row).seen_before(token, index)]
        if not unseen:
            continue
        listed = [(tool.name, tool.description, tool.parameters) for tool in row.tools]
        # A turn of the source that gained a sentence still says what it said.
        kept = [m.text for m in audit.source.messages if _is_part_of(m, message)]
        arguments = [step.call.arguments for step in row.steps if step.turn < index]
        arguments += [s.call.arguments for _, s in audit.mends() if s.turn == index]
        # A respelt value may follow from a rule, which `_check_claims` holds it to.
        told = [p.claims.new for p in audit.with_fault("value") if index > (p.position or 0)]
        known = "\n".join([jsontext.dumps([listed, arguments]), *kept, *told])
        for token in unseen:
            if not mentions(known, token):
                yield f"message {index} says {token!r}, which was not visible before it"


def _is_part_of(own: Message, message: Message) -> bool:
    endings = [part[-_ENDING:] for part in split_thought(own) if part]
    return own.role == "assistant" and bool(endings) and all(e in message.text for e in endings)


def _check_claims(audit: Audit) -> Iterator[str]:
    """The fix that the agent makes must be the one that it was told of."""
    messages = audit.row.messages
    for label in audit.with_fault("retired", "value", "parameter"):
        fix = label.claims.replacement if label.claims.fault == "retired" else label.claims.new
        notices = [messages[index].content for index in label.claims.failed]
        is_value = label.claims.fault == "value"
        if not all(fix in n or (is_value and shows_fix(n, label.claims.old, fix)) for n in notices):
            yield f"the notice does not name {fix!r}"
    for label in audit.with_fault("vague"):
        at, said = label.position or 0, label.claims.said
        if [m.role for m in messages[at : at + 3]] != ["user", "assistant", "user"]:
            yield "the agent does not ask for the missing value"
        elif evidence(audit.row).first_seen(said) != at + 2:
            yield f"{said!r} does not first appear in the user's answer"


def _check_corrections(audit: Audit) -> Iterator[str]:
    """Where the user gave a parameter several values, a correction says which one it replaces."""
    for label in audit.with_fault("corrected"):
        at, slip, said = label.position or 0, label.claims.slip, label.claims.said
        spoken = "\n".join(m.content for m in audit.row.messages[: at + 1] if m.role == "user")
        if slip not in spoken or spoken.rfind(said) <= spoken.find(slip):
            yield f"the user does not correct {slip!r} to {said!r}"
        given = {
            jsontext.dumps(value)
            for step in audit.source.steps
            if (value := step.call.arguments.get(label.claims.parameter)) is not None
            and evidence(audit.row).seen_before(value, at + 1)
        }
        if len(given) > 1 and spoken.count(slip) < 2:
            yield f"the correction to {said!r} does not say which value it replaces"


def _check_doubts(audit: Audit) -> Iterator[str]:
    """A result is doubted only where it cannot be the answer to its call."""
    doubted = {at: p.claims.got for p in audit.labels if p.claims.got for at in p.claims.failed}
    for chain in audit.chains:
        tool = audit.source.tools_by_name[chain.sources[0].call.name]
        for step in (step for step in chain.attempts if step.answer in doubted):
            result = step.result or ""
            if pattern("loose_lookup").search(documentation(tool)):
                yield f"the tool's description allows the doubted result in message {step.answer}"
            elif all(mentions(result, value) for value in argument_values(step)):
                yield f"the doubted result in message {step.answer} holds all that was asked for"


def _check_mends(audit: Audit) -> Iterator[str]:
    """A rejected call is fair, and the next changes only what the error tells it to."""
    row = audit.row
    for failed, retry in audit.mends():
        sent, mended = (dict(jsontext.leaves(step.call.arguments)) for step in (failed, retry))
        changed = [path for path in sent | mended if sent.get(path) != mended.get(path)]
        if len(changed) != 1 or changed[0] not in mended or failed.call.name != retry.call.name:
            yield f"message {retry.turn} does not mend exactly one argument"
            continue
        old, new = sent.get(changed[0]), jsontext.scalar_text(mended[changed[0]])
        if checks := audit.checks.get(failed.answer or 0):
            now = checks[-1].result or ""
            if new not in now or str(old) in now or not evidence(row).seen_before(old, failed.turn):
                yield f"the text in message {retry.turn} is not what the lookups show"
            continue
        if not shows_fix(failed.result or "", old, new):
            yield f"the error in message {failed.answer} does not tell how to get {new!r}"
        if isinstance(old, str):
            tool = row.tools_by_name[failed.call.name]
            # Rewording may add notes on every tool, which say nothing of this value.
            tool = replace(tool, description=audit.source_tool(tool).description)
            is_date = sorted(_DIGITS.findall(old)) == sorted(_DIGITS.findall(new)) and "/" in old
            is_fair = is_date or evidence(row).seen_before(old, failed.turn)
            is_fair &= not shows_form(row, tool, str(changed[0][-1]), failed.turn, new)
        else:
            is_fair = not evidence(audit.source).seen_before(new, _source_turn(audit, failed))
        if not is_fair:
            yield f"the rejected call in message {failed.turn} is not a fair one"


def _source_turn(audit: Audit, step: Step) -> int:
    return next(chain.sources[0].turn for chain in audit.chains if step in chain.attempts)
