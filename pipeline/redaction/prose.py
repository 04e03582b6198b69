"""Finds the credential that a sentence gives before or after its name."""

import re
from collections.abc import Iterator

from perturb.pipeline.redaction import secrecy
from perturb.pipeline.redaction.names import (
    CODE,
    SENTENCE,
    Name,
    is_pin,
    value_of,
)
from perturb.pipeline.redaction.secrecy import (
    fits,
    is_complex,
    is_mixed,
    is_number,
    is_random,
    is_unlike_an_id,
    pattern,
)

_START = re.compile(
    r"(?<![^\s:：=(*\u2e80-\ud7ff\uff00-\uffef])[^\s:：=(\u2e80-\u300b\u300d-\ud7ff\uff00-\uffef]"
)
_CLAUSE_END = re.compile(r"[.,!]?(?: \w{2,4})?(?:\Z|[\n\"])|[.,!] | and ")
_IN_CODE = re.compile(r'[\w"@/}]|[.(-]\w', re.ASCII)
_SPACED = re.compile(r"\d{3} \d{3}\b|\d(?: \d){3,7}\b")
_LABEL = re.compile(r"[A-Za-z_-]{2,30}=[^=]")  # its own value comes next
_SENTENCE_END = re.compile(r"[.!?;]\s|[\n。]")
_SOFTWARE = re.compile(r"[A-Za-z]+\d\Z|[A-Za-z]*\d+(?:[A-Z][a-z]{3,})+\Z")  # urllib3, X509Store
_DELIMITED = re.compile(r"""(?<=[\s"'`=])[^\s"'`=]{8,}(?=[\s"'`])|\A[^\s"'`=]{8,}(?=\s)""")
_ASIDE = re.compile(r"\A, [^,.]{1,40},(?= (?:is|was):? )")
_IS = ("is", "ist", "lautet", "es", "est", "é", "è")


def told_after(name: Name, is_set: bool) -> Iterator[str]:
    """In prose. The further a value is from its name, the more it must look like a credential.

    `is_set` says that the name was given a value, and that this was no credential.
    """
    text, position = name.text, name.end
    if name.word.isascii() and _IN_CODE.match(text, position):
        return
    for start in _START.finditer(text, position, position + SENTENCE):
        if start.start() < position or _LABEL.match(text, start.start()):
            continue
        if not (match := pattern("value").match(text, start.start())):
            continue
        value, gap = value_of(match), text[name.end : start.start()]
        gap = gap if "`" not in gap else re.sub(r"```\w*", "", gap)
        if '",' in gap or gap.strip().count("\n") > (0 if is_set and gap.strip() != ":" else 2):
            return
        if value.lower().rstrip(":=") == name.word:  # which has its own turn
            return
        position = match.end()
        if (value.isalpha() and len(value) < 5) or secrecy.is_something_else(value, True):
            continue
        if name.kind == "pin" and (spaced := _SPACED.match(text, start.start())):
            value = spaced[0]
        is_next = len(gap) < 4 and not (gap.isascii() and gap.strip(" *("))
        is_linked = is_next or pattern("told").search(gap[-24:])
        is_apart = (
            is_set or pattern("other_subject").search(_ASIDE.sub("", gap)) or "\n" in gap.rstrip()
        )
        if (is_linked and not is_apart and _is_told(name, value, gap, match)) or _is_near(
            name, value, gap
        ):
            yield value


def told_before(name: Name) -> Iterator[str]:
    """Earlier in its line, a value must leave no doubt."""
    start = max(0, name.start - SENTENCE)
    line = re.split(r'\n|",', name.text[start : name.start])[-1]
    for match in _DELIMITED.finditer(line, line.lower().rfind(name.word) + 1):
        value = match[0].rstrip(".,")
        if not (is_complex(value) if name.kind == "password" else is_unlike_an_id(value)):
            continue
        is_free = not pattern("labelled").search(line, 0, match.start()) or is_complex(value)
        if is_free and name.kind in ("password", "key") and not CODE.search(value):
            yield from [value] * fits("mixed", value)


def _is_near(name: Name, value: str, gap: str) -> bool:
    """With no word to link them, a value counts unless something else claims it."""
    if is_complex(value):
        is_due = name.kind in ("password", "key") or name.word in ("login", "auth")
        return is_due and not CODE.search(value)
    is_foreign = not name.word.startswith(("pass", "pw")) and gap == " on "
    if pattern("labelled").search(gap[-24:]) and not is_foreign:
        return False
    is_same_sentence = not _SENTENCE_END.search(gap.strip() if gap[:1] == ":" else gap)
    if name.kind == "key":
        return is_unlike_an_id(value) or (is_same_sentence and _is_key(value, 24))
    if name.word in ("login", "auth"):
        return len(gap) < 12 and _is_key(value, 24) and "-" not in value
    is_plain = value.isalnum() and not value.isupper() and not pattern("variable").match(value)
    is_due = name.kind == "password" and not name.is_everyday and len(gap) < 60
    return (
        is_due
        and is_same_sentence
        and is_plain
        and fits("mixed", value)
        and not _SOFTWARE.match(value)
    )


def _is_key(value: str, least: int) -> bool:
    return is_random(value, least) and not CODE.search(value)


def _is_told(name: Name, value: str, gap: str, match: re.Match[str]) -> bool:
    is_close = len(gap) < 8
    if name.kind == "vague":
        return is_unlike_an_id(value) or (len(value) == 32 and is_random(value) and gap != " ")
    if name.kind == "key":
        return (
            is_random(value, 12)
            or is_complex(value)
            or (is_close and fits("mixed", value) and len(value) > 11)
        )
    if name.kind == "pin":
        is_mine = len(gap) < 12 or name.is_setting or "my " in name.lead.lower() + gap
        return is_mine and is_pin(name, value)
    if name.is_everyday:
        is_sure = (
            fits("mixed", value) and not value.isupper()
            if gap.strip() or name.lead.endswith(", ")
            else is_random(value, 8)
        )
        return (
            is_sure and "=" not in value and len(gap) < 6 and gap.strip() not in ("to", "as", "on")
        )
    if is_mixed(value, 5):
        return is_close or fits("mixed", value)
    if is_number(value):
        return is_close or len(value) > 5
    if not secrecy.is_uncommon_words(value) or pattern("variable").match(value):
        return False
    verb = gap.strip(" :").rpartition(" ")[2]
    is_mine = bool(pattern("mine").search(name.lead)) and (verb in _IS or gap == " to ")
    return bool(
        (gap == " " and name.written.startswith("-"))
        or (gap.strip() and len(re.split("[.-]", value)) > 2)
        or (match["quoted"] and gap.strip(" :") in (*_IS, "", "to", "was", "will be"))
        or (is_mine and _CLAUSE_END.match(name.text, match.start() + len(value)))
    )
