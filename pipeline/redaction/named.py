"""Finds the values that a name announces. Settings, code and tables are read here."""

import re
from collections.abc import Iterable, Iterator

from perturb.pipeline.redaction import secrecy
from perturb.pipeline.redaction.names import (
    CODE,
    Name,
    is_pin,
    kinds_by_name,
    names_in,
    value_of,
)
from perturb.pipeline.redaction.prose import told_after, told_before
from perturb.pipeline.redaction.secrecy import (
    fits,
    is_complex,
    is_mixed,
    is_number,
    is_random,
    is_unlike_an_id,
    pattern,
)

_SETTING_END = re.compile(r"[ \t]*(?:\Z|[\r\n\"'`#<&]|\.(?:\s|\Z)|;\w*[=\"]|;\w+ \w+=| \w+=)")
_PHRASE = re.compile(r"[a-z]{2,15}(?: [a-z]{2,15}){3,11}(?=\.?(?:[\r\n\"]|\Z))")
_OPENS_PAIR = re.compile(r"""(?:[(\[]\s?["'][^"']*|["']--?[\w-]*)\Z""")
_NEXT_ITEM = re.compile(r"""["'],\s{0,20}(?=["'])""")
_SLUG = re.compile(r"(?:[a-z]+[_-])+v?\d+|[A-Z]+-[\d-]+")
_WHOLE_LINE = re.compile(r"""(?![^\s"']{0,60}[;&,][A-Za-z_]{3,20}=)[^\s"']{8,60}+(?![^\s"])""")
_INSERT = re.compile(
    r"""[\w\s,`"]{0,400}\)\s*VALUES\s*((?:\((?:'[^']*+'|[^()']|\(\))*+\)[,\s]*)++)""", re.I
)
_ROW = re.compile(r"\(((?:'[^']*+'|[^()']|\(\))*+)\)")
_CELL = re.compile(r"'[^']*+'|[^,'\s][^,']*+")
_LONGEST_HEADER = 400


def named_values(text: str, words: Iterable[str]) -> Iterator[str]:
    taken = range(0)
    for name in names_in(text, words):
        if name.start in taken or not name.kind:
            continue
        yield from _column_values(name)
        sign = pattern("assigned").match(text, name.end)
        assigned = [*_assigned(name, sign)] if sign else []
        taken = range(sign.end(), sign.end() + len(assigned[0])) if sign and assigned else range(0)
        is_set = bool(sign and sign["sign"])
        yield from (
            assigned or [*told_after(name, is_set)] or (() if is_set else told_before(name))
        )


def _assigned(name: Name, sign: re.Match[str]) -> Iterator[str]:
    """`password = ...` in any language of settings or code. A list gives each of its items."""
    text = name.text
    if sign["sign"] and name.kind == "password":
        # Where a password has its line to itself, no character in it ends it.
        whole = _WHOLE_LINE.match(text, sign.end())
        if whole and is_complex(whole[0]) and not secrecy.is_something_else(whole[0], True):
            yield whole[0]
    if sign["pair"] and (sign["rest"] or not _OPENS_PAIR.search(name.lead)):
        return
    match = pattern("value").match(text, sign.end())
    while match:
        if _is_assigned(name, sign, match):
            yield value_of(match)
        elif name.kind == "password" and sign["sign"] and not (match["quoted"] or sign["rest"]):
            phrase = _PHRASE.match(text, sign.end())
            if phrase and secrecy.is_uncommon_words(phrase[0]):
                yield phrase[0]
        comma = _NEXT_ITEM.match(text, match.end()) if sign["many"] else None
        match = pattern("value").match(text, comma.end()) if comma else None


def _is_assigned(name: Name, sign: re.Match[str], match: re.Match[str]) -> bool:
    value, kind, is_quoted = value_of(match), name.kind, bool(match["quoted"])
    ends_line = bool(_SETTING_END.match(name.text, match.start() + len(value)))
    is_literal = is_quoted or (
        name.is_setting and sign["sign"] == "=" and not sign["space"] and ends_line
    )
    if secrecy.is_something_else(value, not is_literal) or value.lower() in kinds_by_name():
        return False
    if not is_literal and (match["bare"].endswith(":") or _is_variable(value, sign, ends_line)):
        return False
    if kind == "vague":
        if name.word == "auth" and name.is_setting:
            return fits("mixed", value)
        if (
            is_complex(value)
            and not CODE.search(value)
            and value.count("#") < 2
            and ":" not in value
        ):
            return True
        is_long = not name.is_bare and is_random(value, 32) and "-" not in value
        return is_long or (is_random(value) if name.is_setting else is_unlike_an_id(value))
    if kind == "pin":
        return is_pin(name, value) or (fits("mixed", value) and is_quoted)
    is_loose = (
        sign["listed"] or re.search("[A-Za-z]", sign["rest"]) or "\n" in (sign["space"] or "")
    )
    if is_mixed(value, 4):
        if is_loose and (pattern("variable").match(value) or not fits("mixed", value)):
            return False
        least = 10 if is_loose else 6 if name.word == "secret" else 12 if name.is_bare else 8
        if kind == "password" or is_random(value, least):
            return secrecy.is_varied(value) or kind == "password"
        is_slug = (
            _SLUG.fullmatch(value) and not name.is_setting and "api" not in name.lead[-5:].lower()
        )
        is_plural = name.written.endswith("s") and name.is_bare
        return is_mixed(value, least) and secrecy.is_varied(value) and not (is_slug or is_plural)
    # What is left is words or digits alone, which need the surest of places.
    is_secret = (name.word == "secret" or len(value) >= 16) and (
        not name.is_bare or (is_quoted and name.word == "secret" and len(value) > 9)
    )
    if is_loose or not (kind == "password" or is_secret) or (name.is_everyday and not is_quoted):
        return False
    if is_quoted and kind == "password" and sign["sign"] == "=" and value[-1].isdigit():
        return True  # a passphrase may be made of any words
    if is_quoted and " " in value and is_complex(value.replace(" ", "")):
        return value.count(" ") < 3
    is_item = value.islower() and name.text.startswith((",", ";", "}"), match.start() + len(value))
    is_alone = is_quoted or name.is_setting or ends_line or (is_item and sign["sign"] == ":")
    is_name = pattern("variable").match(value) and (value.isupper() or re.search("[_.]", value))
    return is_number(value) or bool(is_alone and not is_name and secrecy.is_uncommon_words(value))


def _is_variable(value: str, sign: re.Match[str], ends_line: bool) -> bool:
    """`password = db_password` is code, and `password: topsecret` is not."""
    if (
        value.isalpha()
        and value.islower()
        and (sign["sign"] == ":" or not sign["space"])
        and ends_line
    ):
        return False
    is_identifier = re.fullmatch(r"[a-z]+(?:_[a-z]+)+\d?|[a-z]+[A-Z][a-z]{2,}", value)
    return bool(is_identifier or pattern("variable").match(value)) and not is_random(value)


def _column_values(name: Name) -> Iterator[str]:
    """The cells below a table's heading, or those of an SQL `INSERT`."""
    text, kind = name.text, name.kind
    if insert := _INSERT.match(text, name.end):
        columns = text[max(0, name.start - _LONGEST_HEADER) : name.start].rpartition("(")[2]
        for row in _ROW.findall(insert[1]):
            cells = _CELL.findall(row)[columns.count(",") :]
            yield from (
                cell[1:-1] for cell in cells[:1] if cell[0] == "'" and fits(kind, cell[1:-1])
            )
    after = text[name.end : name.end + _LONGEST_HEADER]
    if not re.match(r" *[,;|\t\r\n]|  ", after) or "\n" not in after:
        return
    before = re.split(r'[\n"]', text[max(0, name.start - _LONGEST_HEADER) : name.start])[-1]
    header = before + text[name.start : name.end] + after.partition("\n")[0]
    mark = next((mark for mark in "|\t,;" if mark in header), "  ")
    split = re.compile(" {2,}" if mark == "  " else re.escape(mark)).split
    titles = split(header.strip("\r"))
    if sum(bool(title.strip()) for title in titles) < 2 or not all(
        re.fullmatch(r" *(?:[A-Za-z_][\w -]{0,24})?\s*", t) for t in titles
    ):
        return
    column, position = len(split(before)) - 1, name.end + after.index("\n") + 1
    for line in re.compile(r"[^\n]+").finditer(text, position):
        cells = split(line[0])
        if not line[0].strip("|+-=: \r"):
            continue
        if len(cells) < len(titles) or name.word in cells[column].lower().split():
            return
        value = cells[column].strip(" `'\"\r").partition('"')[0]
        if not fits("mixed" if kind == "password" else kind, value):
            if not value or (kind == "password" and fits(kind, value)):
                continue
            return
        yield value
