"""Judges one reply. A wrong row teaches a wrong habit, so what is in doubt falls back.

The checks see words, not sense. They err toward the built-in wording, which is always right.
"""

import re
from collections import Counter
from functools import cache

from perturb.data import read_toml
from perturb.pipeline.rewrite.prompts import Reply, Request, examples_for
from perturb.schemas.analysis.alternatives import synonymous
from perturb.schemas.analysis.evidence import mentions, value_tokens
from perturb.schemas.analysis.habits import language_of
from perturb.schemas.analysis.names import VALID_NAME, name_words, singular
from perturb.schemas.analysis.purpose import Purpose, known_verbs, purpose
from perturb.schemas.analysis.vocabulary import word_set
from perturb.schemas.model import Tool

_QUOTES = ('""', "“”", "''", "``")
_MOST_WORDS = 5
_SHORTEST, _LONGEST, _SLACK = 0.75, 1.5, 12
_LEAST_KEPT, _MOST_NEW = 0.6, 0.4
_ALWAYS_NEW = 2  # words; or a short line could hardly change
_QUOTED = re.compile(r"`([^`]+)`|\"([^\"]+)\"|“([^”]+)”|(?<!\w)'([^']+)'(?!\w)")
_SIGNS = re.compile(r"[^\w\s.,;!?'\"’“”()，。；！？、（）—–-]|[\n\r\t]")
_CLOSED = re.compile(r"[.!?。！？][\"”')）]?$")
_CLAUSE_END = re.compile(r"[,;:.!?](?:\s|$)|[，。；：！？—]|\b(?:but|so|and)\b")
_PROPER_NOUN = re.compile(r"(?<=[a-z,] )[A-Z][A-Za-z]+")
_WORD = re.compile(r"[^\W\d_\u4e00-\u9fff]+|[\u4e00-\u9fff]")
_ENDING = re.compile(r"(?:e?s|ed|ing)$")
_STEM = 4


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


def prose_fault(old: str, new: str, keep: tuple[str, ...], examples: list[str]) -> str | None:
    """Why a rewritten sentence cannot stand for the built-in one."""
    quoted = ["".join(groups) for groups in _QUOTED.findall(old)]
    values = [v for v in dict.fromkeys([*keep, *quoted, *value_tokens(old)]) if v in old]
    return (
        _form_fault(old, new)
        or _value_fault(old, new, values)
        or _sense_fault(old.replace("’", "'"), new.replace("’", "'"), values)
        or _borrowing(old, new, examples)
    )


def _form_fault(old: str, new: str) -> str | None:
    if _added("preamble", old, new):
        return "preamble"
    if Counter(_SIGNS.findall(new)) - Counter(_SIGNS.findall(old)) - Counter(":："):
        return "markup"
    if language_of(new) != language_of(old):
        return "language"
    if not _SHORTEST * len(old) <= len(new) <= _LONGEST * len(old) + _SLACK:
        return "length"
    if _CLOSED.search(old) and not _CLOSED.search(new):
        return "cut_off"
    return "question" if _asks(old) != _asks(new) else None


def _value_fault(old: str, new: str, values: list[str]) -> str | None:
    if any(v not in new or (mentions(old, v) and not mentions(new, v)) for v in values):
        return "lost_value"
    if _added("quantity", new, old):
        return "lost_value"
    nouns = [noun for noun in _PROPER_NOUN.findall(new) if not mentions(old, noun)]
    if nouns or set(value_tokens(new)) - set(value_tokens(old)) or _added("quantity", old, new):
        return "added_value"
    # "From A to B" and "from B to A" hold the same words.
    return "value_order" if sorted(values, key=old.find) != sorted(values, key=new.find) else None


def _sense_fault(old: str, new: str, values: list[str]) -> str | None:
    was, now = _actions(old, values), _actions(new, values)
    same = [(value, value) for value in values] + [(was[v], now[v]) for v in was.keys() & now]
    if len(_found("negation", old)) != len(_found("negation", new)) or any(
        _is_denied(mine, old) != _is_denied(theirs, new) for mine, theirs in same
    ):
        return "negation"
    if _differs(old, new, "speaker", "listener"):
        return "speaker"
    if not (_covers(was, now) and _covers(now, was)):
        return "verb"
    if _differs(old, new, "lasting", "passing", "done", "earlier", "later", "required", "optional"):
        return "meaning"
    before, after = _stems(old, values), _stems(new, values)
    shared = (before & after).total()
    most_new = max(_MOST_NEW * after.total(), _ALWAYS_NEW)
    if shared < _LEAST_KEPT * before.total() or after.total() - shared > most_new:
        return "meaning"
    return None


def _borrowing(old: str, new: str, examples: list[str]) -> str | None:
    """A small model splices the prompt's examples into its reply."""
    added = _stems(new, []).keys() - _stems(old, [])
    least = 4 if language_of(old) == "zh" else 2  # a Chinese word is about two characters
    borrows = any(len(added.intersection(_stems(one, []))) >= least for one in examples)
    return "copied_example" if borrows else None


def _asks(text: str) -> bool:
    return "?" in text or "？" in text


def _is_denied(value: str, text: str) -> bool:
    """Whether a negation comes before `value` in its clause, as in "it is A, not B"."""
    return bool(_found("negation", _CLAUSE_END.split(text.partition(value)[0])[-1]))


def _actions(text: str, values: list[str]) -> dict[str, str]:
    """The verbs that change something, each with the form that it has in `text`."""
    writes, found = known_verbs() - word_set("verbs", "read"), {}
    for word in _words(text, values):
        stem = _ENDING.sub("", word.lower())
        forms = word.lower(), stem, stem + "e", stem[:-1] if stem[-2:-1] == stem[-1:] else stem
        verb = next((form for form in forms if form in writes), None)
        if verb and not _pattern("everyday").fullmatch(verb):
            found[verb] = word
    return found


def _covers(verbs: dict[str, str], others: dict[str, str]) -> bool:
    return all(any(synonymous(verb, other) for verb in verbs) for other in others)


def _stems(text: str, values: list[str]) -> Counter[str]:
    return Counter(word[:_STEM].lower() for word in _words(text, values))


def _words(text: str, values: list[str]) -> list[str]:
    for value in sorted(values, key=len, reverse=True):
        text = re.sub(rf"(?<![A-Za-z]){re.escape(value)}(?![A-Za-z])", " ", text)
    words = _WORD.findall(_pattern("negation").sub(" ", text))
    return [word for word in words if not _pattern("filler").fullmatch(word)]


def _differs(old: str, new: str, *names: str) -> bool:
    return any(bool(_found(name, old)) != bool(_found(name, new)) for name in names)


def _added(name: str, old: str, new: str) -> bool:
    return bool(set(_found(name, new)) - set(_found(name, old)))


def _found(name: str, text: str) -> list[str]:
    return [match[0].lower() for match in _pattern(name).finditer(text)]


@cache
def _pattern(name: str) -> re.Pattern[str]:
    return re.compile(read_toml("prompts.toml")["checks"][name], re.IGNORECASE | re.VERBOSE)
