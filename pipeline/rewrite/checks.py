"""Judges one reply. A wrong row teaches a wrong habit, so what is in doubt falls back."""

from perturb.pipeline.rewrite.prompts import Reply, Request, examples_for
from perturb.pipeline.rewrite.prose_checks import prose_fault
from perturb.schemas.analysis.alternatives import synonymous
from perturb.schemas.analysis.names import VALID_NAME, name_words, singular
from perturb.schemas.analysis.purpose import Purpose, known_verbs, purpose
from perturb.schemas.analysis.vocabulary import word_set
from perturb.schemas.model import Tool

_QUOTES = ('""', "“”", "''", "``")
_MOST_WORDS = 5


def judge(request: Request, reply: Reply) -> Reply:
    """The text to use: the model's, or the built-in one with the reason why."""
    old, new = request.text.strip(), reply.text.strip()
    if (ends := new[:1] + new[-1:]) in _QUOTES and not set(ends) & set(new[1:-1] + old[:1]):
        new = new[1:-1].strip()
    if reply.fault or not new:
        fault: str | None = reply.fault or "empty"
    elif new == old:
        fault = "unchanged"
    elif request.kind == "name":
        fault = name_fault(old, new)
    else:
        shown = [one["rewrite"] for one in examples_for(request) if one["text"] != old]
        fault = prose_fault(old, new, request.keep, shown)
    return Reply(request.text if fault else request.text.replace(old, new, 1), fault)


def name_fault(old: str, new: str) -> str | None:
    before, after = name_words(old), name_words(new)
    if not VALID_NAME.fullmatch(new) or not new[0].isalpha():
        return "not_a_name"
    if len(after) > max(len(before), min(len(before) + 1, _MOST_WORDS)):
        return "length"
    if after == before:
        return "unchanged"
    if [c for c in new if c.isdigit()] != [c for c in old if c.isdigit()]:
        return "added_value"
    was, now = purpose(Tool(old)), purpose(Tool(new))
    if not _same_action(was, now):
        return "verb"
    mine = [singular(word) for word in before if word != was.verb]
    theirs = [singular(word) for word in after if word != now.verb]
    added = [word for word in theirs if not any(synonymous(word, own) for own in mine)]
    if any(word in known_verbs() for word in added):
        return "verb"
    # In order, as `usd_to_eur` is not `eur_to_usd`. Only a word such as "info" may come or go.
    generic, rest = word_set("tools", "generic"), iter(theirs)
    kept = all(any(synonymous(own, word) for word in rest) for own in mine if own not in generic)
    return None if kept and theirs and generic.issuperset(added) else "meaning"


def _same_action(was: Purpose, now: Purpose) -> bool:
    if (was.reads, was.kind) != (now.reads, now.kind):
        return False
    if was.verb is None or now.verb is None:
        return was.verb == now.verb
    # Any reading verb will do for another, but `cancel` is not `book`.
    return was.reads or synonymous(was.verb, now.verb)
