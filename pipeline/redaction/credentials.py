"""Finds tokens, keys and passwords. What they look like is in data/credentials.toml."""

import re
from base64 import b64decode
from collections.abc import Iterator, Sequence
from contextlib import suppress

from perturb.pipeline.redaction.decoding import decoded
from perturb.pipeline.redaction.named import named_values
from perturb.pipeline.redaction.names import kinds_by_name, names_in
from perturb.pipeline.redaction.prefilter import TOKEN, marked_words
from perturb.pipeline.redaction.secrecy import fits, is_complex, is_mixed, is_random, pattern
from perturb.pipeline.redaction.unnamed import prefix_of, ruled_values, tokens

_CORE = re.compile(r"[^\W_](?:.*[^\W_])?", re.DOTALL)
_ASKING = re.compile(r"[^.!?。？]*+[?？]")
_BASE64 = re.compile(r"(?<![\w+/])[A-Za-z0-9+/]{16,20000}+")
# The scripts that are written without spaces, and a typesetter's dashes, quotes and dots.
_UNSPACED = re.compile("[\u0e00-\u109f\u1780-\u17ff\u2012-\u2027\u2e80-\ud7ff\uff00-\uffef]+")
_QUESTION = 200
_MOST_LOOKED_UP = 32


def suspects(texts: Sequence[str]) -> dict[str, set[str]]:
    """Those of a row's texts that may hold a credential or ask for one, with their marks."""
    if not (words := marked_words("\n".join(texts))):
        return {}
    if len(words) > _MOST_LOOKED_UP:
        return {text: marks for text in texts if (marks := _marks_in(text))}
    found = {text: [marks for word, marks in words.items() if word in text] for text in texts}
    return {text: set().union(*marks) for text, marks in found.items() if marks}


def find_credentials(text: str, marks: set[str] | None = None) -> list[str]:
    """The decoded values, in a fixed order. `marks` are the prefilter's, if it saw the text."""
    if not (marks := marks or _marks_in(text)):
        return []
    found: list[str] = []
    # In a link, `%26` is part of a value and `&` is its end, so it is read both ways.
    readings = [decoded(text), *([decoded(text, links=False)] if "%" in text else ())]
    for reading in dict.fromkeys(readings):
        shaped = dict.fromkeys(tokens(reading) if TOKEN in marks else ())
        named = named_values(reading, sorted(marks & kinds_by_name().keys()))
        found += (*shaped, *(value for value in named if value.partition("/")[0] not in shaped))
        found += ruled_values(reading, marks)
    found = [run for value in found for run in _without_prose(value, readings[0])]
    found += (
        filter(_hides_one, _BASE64.findall(text))
        if "base" in marks and "base64" in text.lower()
        else ()
    )
    found += [password for value in found for password in _basic_password(value)]
    return [core for core in dict.fromkeys(map(_core, found)) if len(core) > 2]


def find_answer(question: str, answer: str) -> list[str]:
    """A bare value, where the turn or the call before it asked for a credential."""
    question = decoded(question[-_QUESTION:])
    question = "".join(_ASKING.findall(question)) or question
    names = names_in(question, _marks_in(question) & kinds_by_name().keys())
    if not (kinds := {name.kind for name in names} - {"", "vague"}):
        return []
    answer = decoded(answer)
    match = pattern("answer").match(answer) or pattern("fetched").search(answer)
    value = match["value"] if match else ""
    is_due = "password" in kinds or ("key" in kinds and (is_random(value) or is_complex(value)))
    is_found = (is_due and fits("mixed", value)) or ("pin" in kinds and fits("pin", value))
    return [_core(value)] if is_found else []


def _marks_in(text: str) -> set[str]:
    return {mark for marks in marked_words(text).values() for mark in marks}


def _without_prose(value: str, text: str) -> list[str]:
    """Words may touch a value. It stays whole in quotes or a link, or if no part would do alone."""
    runs, own = _UNSPACED.split(value), re.escape(value)
    if len(runs) == 1 or re.search(rf"""["'`“‘「]{own}["'`”’」]|:{own}@""", text):
        return [value]
    parts = [run for run in runs if is_mixed(run, 5) and re.search("[A-Za-z]", run)]
    return parts or re.split("[。，；]", value)[:1]


def _core(value: str) -> str:
    """No stand-in changes punctuation, so it does not matter whether a `!` ends the sentence."""
    core = _CORE.search(value := decoded(value))
    return core[0] if core and not (value[0] == "$" and prefix_of(value)) else value * bool(core)


def _hides_one(encoded: str) -> bool:
    try:
        return bool(find_credentials(b64decode(encoded + "==").decode()))
    except ValueError:
        return False


def _basic_password(value: str) -> Iterator[str]:
    """The password in a Basic header, which the row may also hold in the clear."""
    with suppress(ValueError):
        password = b64decode(value + "==").decode("ascii").partition(":")[2]
        if password.isprintable() and fits("mixed", password):
            yield password
