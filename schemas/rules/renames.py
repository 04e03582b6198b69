"""Rule 2: no old name survives as a reference, nothing else is damaged, and new names are valid."""

import re
from collections.abc import Iterator

from perturb.schemas.analysis.names import VALID_NAME
from perturb.schemas.analysis.purpose import description_verb
from perturb.schemas.analysis.references import TextIndex, documentation, has_unmarked_mention
from perturb.schemas.rules.audit import Audit

_FIRST_CLAUSE = re.compile(r"[^.,;\n]*")
# "Add new a new plot", "get the the order".
_STUTTER = re.compile(r"(?i)\b(\w+) (?:(?:an?|the) )?\1\b")
# These words belong to the verb, so that "add together" is not "insert together".
_PARTICLE = re.compile(r"\b(?:together|apart|away|back)\b")
_LITERAL = re.compile(r"""\d+(?:\.\d+)?|(?<!\w)'[^'\n]*'|"[^"\n]*"|\b(?:not|never|cannot)\b""")


def check(audit: Audit) -> Iterator[str]:
    yield from _check_names(audit)
    yield from _check_plain_parameters(audit)
    yield from _check_rewording(audit)


def _check_plain_parameters(audit: Audit) -> Iterator[str]:
    """A one-word name is a reference too where the agent quotes it, or lists its arguments."""
    injected = {index for index, _ in audit.new_turns}
    for index, message in enumerate(audit.row.messages if audit.renamed_parameters else ()):
        if message.role == "assistant" and index not in injected:
            for old in audit.renamed_parameters:
                if old in message.text and has_unmarked_mention(message.text, old):
                    yield f"message {index} still speaks of the parameter {old!r}"


def _check_rewording(audit: Audit) -> Iterator[str]:
    for name in (*audit.twins, *(name for label in audit.labels for name in label.claims.tools)):
        tool = audit.row.tools_by_name.get(name)
        own = audit.source.tools_by_name.get(audit.origin(name))
        if tool is None or own is None or tool.description == own.description:
            continue
        new, old = audit.masked(tool.description), audit.masked(own.description)
        if _STUTTER.search(new) and not _STUTTER.search(old):
            yield f"the description of {name!r} repeats a word"
        for lost in sorted(set(_LITERAL.findall(old)) - set(_LITERAL.findall(new))):
            yield f"the description of {name!r} has lost {lost}"
        verb = description_verb(own)
        if (
            verb
            and _PARTICLE.search(_FIRST_CLAUSE.findall(old)[0])
            and verb[:-1] not in new.lower()
        ):
            yield f"the description of {name!r} has another verb in a fixed phrase"


def _check_names(audit: Audit) -> Iterator[str]:
    row, source = audit.row, audit.source
    for tool in row.tools:
        if tool.name not in source.tools_by_name and not VALID_NAME.fullmatch(tool.name):
            yield f"the new name {tool.name!r} is not a valid tool name"
    for name in (*(new for _, new in audit.renamed), *audit.twins):
        if name in source.tools_by_name:
            yield f"the new name {name!r} is another tool's"
    if not audit.renamed and not audit.renamed_parameters:
        return
    documents = [documentation(tool) for tool in row.tools]
    told = [m.text for m in row.messages if m.role != "tool"]
    prose = TextIndex(documents + told)
    results = TextIndex(message.content for message in row.messages if message.role == "tool")
    for old, _ in audit.renamed:
        if prose.refers_to(old) or results.refers_to(old):
            yield f"the old name {old!r} survives"
    # A result's field may share a parameter's name, and is no reference to it.
    for old in audit.renamed_parameters:
        if prose.refers_to(old):
            yield f"the old parameter name {old!r} survives"
    if all(label.family == "symbolic" for label in audit.labels):
        for index, (now, was) in enumerate(zip(row.messages, source.messages, strict=False)):
            texts = (now.content, was.content), (now.reasoning or "", was.reasoning or "")
            if not all(audit.same_text(a, b) for a, b in texts):
                yield f"message {index} changed in more than names"
