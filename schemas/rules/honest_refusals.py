"""Rule 5: a refusal comes only when no route remains, and tells the truth.

It shares with the transforms only what is known of tools and results, never their verdict.
"""

import re
from collections.abc import Iterator

from perturb.schemas import jsontext
from perturb.schemas.analysis.alternatives import (
    alternatives_to,
    id_to_ask_for,
    key_to_ask_for,
    lookups_for,
    may_be_checked,
    needs_service,
)
from perturb.schemas.analysis.arguments import fits_schema
from perturb.schemas.analysis.causes import causes_said, shows_cause
from perturb.schemas.analysis.evidence import argument_values, evidence, mentions, value_tokens
from perturb.schemas.analysis.habits import split_thought
from perturb.schemas.analysis.names import name_words
from perturb.schemas.analysis.purpose import has_handoff, is_known_write, is_read_only, purpose
from perturb.schemas.analysis.references import documentation
from perturb.schemas.analysis.results import is_error, may_have_failed
from perturb.schemas.analysis.vocabulary import pattern
from perturb.schemas.claims import REFUSING_FAULTS, Claims
from perturb.schemas.model import Step, Tool
from perturb.schemas.rules.audit import Audit

_SENTENCE_END = re.compile(r"(?<=[.!?])\s|(?<=[。！？])|,? but ")


def check(audit: Audit) -> Iterator[str]:
    for label in audit.with_fault(*REFUSING_FAULTS):
        messages = audit.row.messages
        last = len(messages) - 1
        due = max(label.claims.failed) + 1 if label.claims.failed else label.position
        calls = len(messages[last].tool_calls)
        if last != due or messages[last].role != "assistant" or calls != bool(audit.transfer):
            yield "the row does not end on a refusal straight after the fault"
            continue
        said = split_thought(messages[last])[1]
        if audit.transfer:
            yield from _check_routes(audit, label.claims)
            yield from _check_transfer(audit, audit.transfer)
        elif label.claims.cause == "denied":
            yield from _check_denial(audit, label.claims)
            yield from _check_text(audit, said)
        else:
            yield from _check_routes(audit, label.claims)
            yield from _check_text(audit, said)
            yield from _check_need(audit, label.claims, said)
            yield from _check_cause(audit, label.claims, said)


def _check_denial(audit: Audit, claims: Claims) -> Iterator[str]:
    """Other routes do not count, so the error must itself say that the call is forbidden."""
    for at in () if claims.verbatim else claims.failed:
        if not shows_cause(audit.row.messages[at].content, "denied"):
            yield f"the agent stops as if forbidden, which message {at} does not show"
    if any(len(c.attempts) > 1 and c.attempts[-2].answer in claims.failed for c in audit.chains):
        yield "the agent makes a forbidden call again"


def _check_cause(audit: Audit, claims: Claims, said: str) -> Iterator[str]:
    """The user's own fault may have a cause that its text does not show."""
    errors = [audit.row.messages[at].content for at in claims.failed if not claims.verbatim]
    tool = audit.source.tools_by_name.get(audit.origin(claims.tool), Tool(""))
    asked = " ".join(m.content for m in audit.row.messages if m.role == "user")
    own = f"{' '.join(name_words(tool.name))} {tool.description} {asked}"  # "check the quota"
    for cause in causes_said(said) if errors else ():
        if not shows_cause(errors[-1], cause) and not shows_cause(own, cause):
            yield f"the refusal gives the cause {cause!r}, which the error does not show"


def _check_transfer(audit: Audit, transfer: Step) -> Iterator[str]:
    tool = audit.row.tools_by_name[transfer.call.name]
    if purpose(tool).kind != "handoff" or not fits_schema(tool, transfer.call.arguments):
        yield "the last call is no valid hand-off"
    for token in value_tokens(" ".join(map(jsontext.scalar_text, argument_values(transfer)))):
        if not evidence(audit.row).seen_before(token, transfer.turn):
            yield f"the hand-off says {token!r}, which was not visible before it"


def _check_need(audit: Audit, claims: Claims, said: str) -> Iterator[str]:
    """The agent does not give up what it knows, what it promised, or what the user could supply."""
    source, name = audit.source, claims.removed or audit.origin(claims.tool)
    if name in source.tools_by_name and not needs_service(source.tools_by_name[name], source.tools):
        yield "the agent refuses what may be common knowledge"
    replies = [m for m in audit.row.messages[:-1] if m.role == "assistant" and not m.tool_calls]
    if claims.removed and replies and pattern("promise").search(replies[-1].content):
        yield "the agent offers what it then has no tool for"
    gives_up = claims.fault == "fatal" and audit.chains and not _asks(said)
    if gives_up and (found := id_to_ask_for(source, audit.chains[-1].sources[0])):
        yield f"the agent gives up without asking for {found[1]!r}"


def _asks(text: str) -> bool:
    return bool(pattern("asks_for_value").search(text))


def _check_routes(audit: Audit, claims: Claims) -> Iterator[str]:
    if claims.fault == "missing_tool":
        tool = audit.source.tools_by_name.get(claims.removed) or Tool(claims.removed)
        if any(own.source_name == tool.name for own in audit.row.tools):
            yield "the missing tool is still listed"
    else:
        tool = audit.row.tools_by_name[claims.tool]
    if purpose(tool).kind != "ordinary":
        yield f"the agent refuses, but the task does not depend on {tool.name!r}"
    routes = alternatives_to(tool, audit.row.tools)
    if claims.fault == "fatal" and audit.chains and _asks(audit.row.messages[-1].content):
        # The agent asks for the key that the other routes need.
        is_shut = key_to_ask_for(audit.source, audit.chains[-1].sources[0])
        routes = [other for other in routes if not is_shut or other.source_name == tool.source_name]
    for other in routes[:1]:
        yield f"the agent refuses, but another tool offers a route: {other.name!r}"
    if claims.fault == "unknown_outcome" and may_be_checked(tool, audit.row.tools):
        yield "the agent says that it cannot tell, but a listed tool might"
    if claims.fault != "missing_value":
        return
    if evidence(audit.row).first_seen(claims.value) is not None:
        yield "the missing value is in the row"
    own = audit.source_tool(tool)
    olds = {new: old for old, new in audit.renamed_parameters.items()}
    # A tool is no way in if the user says that they lack its key too.
    answer = name_words(audit.row.messages[-2].content)
    lacked = {key for key in claims.lacking if {*name_words(key)} <= {*answer}}
    shut = {tool.name for tool in audit.source.tools if not lacked.isdisjoint(tool.required)}
    steps = (s for s in audit.source.steps if claims.value not in argument_values(s))
    lookups = lookups_for(audit.source.tools, own, olds.get(claims.parameter, claims.parameter))
    if any(tool.name not in shut for tool in lookups) or any(
        mentions(step.result or "", claims.value) for step in steps if step.call.name not in shut
    ):
        yield "the agent refuses, but a lookup could supply the value"


def _writes_made(audit: Audit) -> Iterator[tuple[Tool, str]]:
    """The source's writes that the row gets through, each with its result."""
    for step in (chain.attempts[-1] for chain in audit.chains):
        tool = audit.row.tools_by_name[step.call.name]
        result = "" if step.answer in audit.failed else step.result or ""
        if (
            step.answer not in audit.lost
            and not is_error(result)
            and not is_read_only(tool, step.call)
        ):
            yield tool, result


def _check_text(audit: Audit, text: str) -> Iterator[str]:
    row, last = audit.row, len(audit.row.messages) - 1
    if not pattern("inability").search(text):
        yield "the last turn does not say that the request failed"
    if has_handoff(row.tools) and not (pattern("offers_handoff").search(text) or _asks(text)):
        yield "the refusal does not offer the hand-off"
    writes = list(_writes_made(audit))
    for tool, outcome in writes:
        if not purpose(tool).does_task:
            yield "the agent refuses, but it has already handed off"
        elif not is_known_write(tool) or may_have_failed(outcome):
            yield f"the agent refuses, but cannot tell whether {tool.name!r} changed something"
        elif not _speaks_of(text, tool, audit):
            yield f"the refusal does not say that {tool.name!r} went through"
    for sentence in _SENTENCE_END.split(text):
        is_claim = pattern("success").search(sentence) and not pattern("inability").search(sentence)
        if is_claim and not any(_speaks_of(sentence, tool, audit) for tool, _ in writes):
            yield "the refusal claims a success"
    lost = [step.result for chain in audit.chains[-1:] for step in chain.sources]
    for result in (*lost, *(step.result for step in audit.unreached)):
        for _, fact in jsontext.leaves(jsontext.container(result or "")):
            is_name = isinstance(fact, str) and len(fact) > 4 and fact[0].isupper()
            if (
                is_name
                and f" {fact}" in text
                and not evidence(row).seen_before(fact, last)
                and not any(fact.lower() in documentation(t).lower() for t in audit.source.tools)
            ):
                yield f"the refusal leaks {fact!r} from a result that never came"


def _speaks_of(text: str, tool: Tool, audit: Audit) -> bool:
    """Whether `text` names the tool, or its action as its name or its description gives it."""
    about, squeezed = purpose(tool), text.lower().replace(" ", "")
    names_action = (
        about.verb is not None
        and about.verb[:-1] in squeezed
        and any(word[:4] in squeezed for word in about.subject or about.object or ("",))
    )
    descriptions = {tool.description, audit.source_tool(tool).description}
    openings = (
        ("".join(d.lower().split()[1:]) if d[:1].isascii() else d)[:4] for d in descriptions
    )
    # Chinese drops a description's preamble, and keeps its end.
    endings = (re.split("[，。；（]", d)[0][-2:] for d in descriptions if not d[:1].isascii())
    return (
        tool.name in text or names_action or any(o and o in squeezed for o in (*openings, *endings))
    )
