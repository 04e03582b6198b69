"""Finds the values that a name such as `password` announces in settings, code, tables or prose."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

from perturb.data import read_toml
from perturb.pipeline.redaction import secrecy
from perturb.pipeline.redaction.secrecy import (
    fits,
    is_complex,
    is_mixed,
    is_number,
    is_random,
    is_unlike_an_id,
    pattern,
)
from perturb.schemas.dialects.literals import end_of

_LEAD, _SENTENCE = 40, 140
_START = re.compile(
    r"(?<![^\s:：=(*\u2e80-\ud7ff\uff00-\uffef])[^\s:：=(\u2e80-\u300b\u300d-\ud7ff\uff00-\uffef]"
)
_RUN = re.compile(r"\A[A-Za-z0-9+]*")
_IDENTIFIER = re.compile(r"(?<![\w.-])[\w.-]*+\Z", re.ASCII)
_CLAUSE_END = re.compile(r"[.,!]?(?: \w{2,4})?(?:\Z|[\n\"])|[.,!] | and ")
_SETTING_END = re.compile(r"[ \t]*(?:\Z|[\r\n\"'`#<&]|\.(?:\s|\Z)|;\w*[=\"]|;\w+ \w+=| \w+=)")
_PHRASE = re.compile(r"[a-z]{2,15}(?: [a-z]{2,15}){3,11}(?=\.?(?:[\r\n\"]|\Z))")
_OPENS_PAIR = re.compile(r"""(?:[(\[]\s?["'][^"']*|["']--?[\w-]*)\Z""")
_NEXT_ITEM = re.compile(r"""["'],\s{0,20}(?=["'])""")
_IN_CODE = re.compile(r'[\w"@/}]|[.(-]\w', re.ASCII)
_SPACED = re.compile(r"\d{3} \d{3}\b|\d(?: \d){3,7}\b")
_ENDING = re.compile(r"[a-zà-\u052f]{0,6}")
_LABEL = re.compile(r"[A-Za-z_-]{2,30}=[^=]")  # its own value comes next
_CODE = re.compile(r"[()\[\]{}<>]|\w\.[a-z]{2}")
_SENTENCE_END = re.compile(r"[.!?;]\s|[\n。]")
_SOFTWARE = re.compile(r"[A-Za-z]+\d\Z|[A-Za-z]*\d+(?:[A-Z][a-z]{3,})+\Z")  # urllib3, X509Store
_SLUG = re.compile(r"(?:[a-z]+[_-])+v?\d+|[A-Z]+-[\d-]+")
_INSERT = re.compile(
    r"""[\w\s,`"]{0,400}\)\s*VALUES\s*((?:\((?:'[^']*+'|[^()']|\(\))*+\)[,\s]*)++)""", re.I
)
_ROW = re.compile(r"\(((?:'[^']*+'|[^()']|\(\))*+)\)")
_CELL = re.compile(r"'[^']*+'|[^,'\s][^,']*+")
_DELIMITED = re.compile(r"""(?<=[\s"'`=])[^\s"'`=]{8,}(?=[\s"'`])|\A[^\s"'`=]{8,}(?=\s)""")
_WHOLE_LINE = re.compile(r"""(?![^\s"']{0,60}[;&,][A-Za-z_]{3,20}=)[^\s"']{8,60}+(?![^\s"])""")
_ASIDE = re.compile(r"\A, [^,.]{1,40},(?= (?:is|was):? )")
_IS = ("is", "ist", "lautet", "es", "est", "é", "è")
_LONGEST_HEADER = 400


class Name(NamedTuple):
    word: str
    start: int
    end: int


class _Place(NamedTuple):
    """A name in its text. `lead` is what stands just before it."""

    text: str
    name: Name
    kind: str
    lead: str

    @property
    def written(self) -> str:
        """With the rest of its identifier: `DB_PASS`, `--api-key`."""
        return f"{_IDENTIFIER.findall(self.lead)[0]}{self.text[self.name.start : self.name.end]}"

    @property
    def is_setting(self) -> bool:
        return self.written.rpartition(".")[2].isupper() or self.written.startswith("-")

    @property
    def is_bare(self) -> bool:
        return (
            self.written.lower() in (self.name.word, f"{self.name.word}s") and not self.is_setting
        )

    @property
    def is_everyday(self) -> bool:
        is_french = self.lead.endswith("de ")
        return self.is_bare and self.name.word in _words("everyday") and not is_french


@cache
def kinds_by_name() -> dict[str, str]:
    table = read_toml("credentials.toml")["names"]
    return {word: kind for kind, words in table.items() for word in words.split()}


@cache
def _words(name: str) -> frozenset[str]:
    return frozenset(read_toml("credentials.toml")["words"][name].split())


@cache
def _harmless() -> dict[str, re.Pattern[str]]:
    start = "(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))"
    table = read_toml("credentials.toml")["harmless"]
    return {name: re.compile(rf"{start}(?ix:{words})[ _.-]?\Z") for name, words in table.items()}


def names_in(text: str, words: Iterable[str]) -> Iterator[Name]:
    """Where these stand as words, or as parts of `dbPass` or `DB_PASS`."""
    lower = text.replace("İ", "I").lower()  # the one letter whose lower case is longer
    for word in words:
        start = -1
        while (start := lower.find(word, start + 1)) >= 0:
            end = start + len(word)
            if word.isascii():
                is_short = word in _words("short")
                end += lower[end : end + 1] == "s" and not is_short
                if _is_inside_word(text, end) or (is_short and _is_inside_word(text, start)):
                    continue
                if len(word) < 6 and is_random(_run_around(text, start), 12):
                    continue  # letters that an id holds by chance
            else:
                end = end_of(_ENDING, lower, end) if word[-1] < "\u0530" else end  # of its case
            yield Name(word, start, end)


def _run_around(text: str, at: int) -> str:
    before = text[max(0, at - _LEAD) : at][::-1]
    return str(_RUN.findall(before)[0][::-1] + _RUN.findall(text[at : at + _LEAD])[0])


def _is_inside_word(text: str, at: int) -> bool:
    pair = text[max(at - 1, 0) : at + 1]
    is_letters = len(pair) == 2 and at > 0 and pair.isascii() and pair.isalpha()
    return is_letters and not (pair[0].islower() and pair[1].isupper())


def kind_of(text: str, name: Name) -> str | None:
    """None for a page token, a password's length and the like."""
    kind, lead = kinds_by_name()[name.word], text[max(0, name.start - _LEAD) : name.start]
    if pattern("about").match(text, name.end):
        return None
    if (harmless := _harmless().get(name.word)) and harmless.search(lead[-20:]):
        return None
    return "key" if kind == "vague" and pattern("certain").search(lead[-16:]) else kind


def named_values(text: str, words: Iterable[str]) -> Iterator[str]:
    taken = range(0)
    for name in names_in(text, words):
        if name.start in taken or not (kind := kind_of(text, name)):
            continue
        place = _Place(text, name, kind, text[max(0, name.start - _LEAD) : name.start])
        yield from _column(text, name, kind)
        sign = pattern("assigned").match(text, name.end)
        assigned = [*_assigned(place, sign)] if sign else []
        taken = range(sign.end(), sign.end() + len(assigned[0])) if sign and assigned else range(0)
        is_set = bool(sign and sign["sign"])
        yield from assigned or [*_told(place, is_set)] or (() if is_set else _before(place))


def _value_of(match: re.Match[str]) -> str:
    if match["quoted"]:
        return match["quoted"].strip()
    value = match["bare"].rstrip(".,:;*")
    return value if re.search(r"[(\[{]", value) else value.rstrip(")]}").rstrip(".")


def _assigned(place: _Place, sign: re.Match[str]) -> Iterator[str]:
    """`password = ...` in any language of settings or code. A list gives each of its items."""
    text = place.text
    if sign["sign"] and place.kind == "password":
        # Where a password has its line to itself, no character in it ends it.
        whole = _WHOLE_LINE.match(text, sign.end())
        if whole and is_complex(whole[0]) and not secrecy.is_something_else(whole[0], True):
            yield whole[0]
    if sign["pair"] and (sign["rest"] or not _OPENS_PAIR.search(place.lead)):
        return
    match = pattern("value").match(text, sign.end())
    while match:
        if _is_assigned(place, sign, match):
            yield _value_of(match)
        elif place.kind == "password" and sign["sign"] and not (match["quoted"] or sign["rest"]):
            phrase = _PHRASE.match(text, sign.end())
            if phrase and secrecy.is_uncommon_words(phrase[0]):
                yield phrase[0]
        comma = _NEXT_ITEM.match(text, match.end()) if sign["many"] else None
        match = pattern("value").match(text, comma.end()) if comma else None


def _is_assigned(place: _Place, sign: re.Match[str], match: re.Match[str]) -> bool:
    value, kind, is_quoted = _value_of(match), place.kind, bool(match["quoted"])
    ends_line = bool(_SETTING_END.match(place.text, match.start() + len(value)))
    is_literal = is_quoted or (
        place.is_setting and sign["sign"] == "=" and not sign["space"] and ends_line
    )
    if secrecy.is_something_else(value, not is_literal) or value.lower() in kinds_by_name():
        return False
    if not is_literal and (match["bare"].endswith(":") or _is_variable(value, sign, ends_line)):
        return False
    if kind == "vague":
        if place.name.word == "auth" and place.is_setting:
            return fits("mixed", value)
        if (
            is_complex(value)
            and not _CODE.search(value)
            and value.count("#") < 2
            and ":" not in value
        ):
            return True
        is_long = not place.is_bare and is_random(value, 32) and "-" not in value
        return is_long or (is_random(value) if place.is_setting else is_unlike_an_id(value))
    if kind == "pin":
        return _is_pin(place, value) or (fits("mixed", value) and is_quoted)
    is_loose = (
        sign["listed"] or re.search("[A-Za-z]", sign["rest"]) or "\n" in (sign["space"] or "")
    )
    if is_mixed(value, 4):
        if is_loose and (pattern("variable").match(value) or not fits("mixed", value)):
            return False
        least = 10 if is_loose else 6 if place.name.word == "secret" else 12 if place.is_bare else 8
        if kind == "password" or is_random(value, least):
            return secrecy.is_varied(value) or kind == "password"
        is_slug = (
            _SLUG.fullmatch(value) and not place.is_setting and "api" not in place.lead[-5:].lower()
        )
        is_plural = place.written.endswith("s") and place.is_bare
        return is_mixed(value, least) and secrecy.is_varied(value) and not (is_slug or is_plural)
    # What is left is words or digits alone, which need the surest of places.
    is_secret = (place.name.word == "secret" or len(value) >= 16) and (
        not place.is_bare or (is_quoted and place.name.word == "secret" and len(value) > 9)
    )
    if is_loose or not (kind == "password" or is_secret) or (place.is_everyday and not is_quoted):
        return False
    if is_quoted and kind == "password" and sign["sign"] == "=" and value[-1].isdigit():
        return True  # a passphrase may be made of any words
    if is_quoted and " " in value and is_complex(value.replace(" ", "")):
        return value.count(" ") < 3
    is_item = value.islower() and place.text.startswith((",", ";", "}"), match.start() + len(value))
    is_alone = is_quoted or place.is_setting or ends_line or (is_item and sign["sign"] == ":")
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


def _is_pin(place: _Place, value: str) -> bool:
    near = max(0, place.name.start - _SENTENCE), place.name.end + _SENTENCE
    is_postal = (
        len(value) == 6 and "pin" in place.name.word and pattern("postal").search(place.text, *near)
    )
    is_long_enough = len(value) > 3 or place.name.word.startswith("cv")
    return fits("pin", value) and is_long_enough and not is_postal


def _told(place: _Place, is_set: bool) -> Iterator[str]:
    """In prose. The further a value is from its name, the more it must look like a credential.

    `is_set` says that the name was given a value, and that this was no credential.
    """
    text, position = place.text, place.name.end
    if place.name.word.isascii() and _IN_CODE.match(text, position):
        return
    for start in _START.finditer(text, position, position + _SENTENCE):
        if start.start() < position or _LABEL.match(text, start.start()):
            continue
        if not (match := pattern("value").match(text, start.start())):
            continue
        value, gap = _value_of(match), text[place.name.end : start.start()]
        gap = gap if "`" not in gap else re.sub(r"```\w*", "", gap)
        if '",' in gap or gap.strip().count("\n") > (0 if is_set and gap.strip() != ":" else 2):
            return
        if value.lower().rstrip(":=") == place.name.word:  # which has its own turn
            return
        position = match.end()
        if (value.isalpha() and len(value) < 5) or secrecy.is_something_else(value, True):
            continue
        if place.kind == "pin" and (spaced := _SPACED.match(text, start.start())):
            value = spaced[0]
        is_next = len(gap) < 4 and not (gap.isascii() and gap.strip(" *("))
        is_linked = is_next or pattern("told").search(gap[-24:])
        is_apart = (
            is_set or pattern("other_subject").search(_ASIDE.sub("", gap)) or "\n" in gap.rstrip()
        )
        if (is_linked and not is_apart and _is_told(place, value, gap, match)) or _is_near(
            place, value, gap
        ):
            yield value


def _before(place: _Place) -> Iterator[str]:
    """Earlier in its line, a value must leave no doubt."""
    start = max(0, place.name.start - _SENTENCE)
    line = re.split(r'\n|",', place.text[start : place.name.start])[-1]
    for match in _DELIMITED.finditer(line, line.lower().rfind(place.name.word) + 1):
        value = match[0].rstrip(".,")
        if not (is_complex(value) if place.kind == "password" else is_unlike_an_id(value)):
            continue
        is_free = not pattern("labelled").search(line, 0, match.start()) or is_complex(value)
        if is_free and place.kind in ("password", "key") and not _CODE.search(value):
            yield from [value] * fits("mixed", value)


def _is_near(place: _Place, value: str, gap: str) -> bool:
    """With no word to link them, a value counts unless something else claims it."""
    if is_complex(value):
        is_due = place.kind in ("password", "key") or place.name.word in ("login", "auth")
        return is_due and not _CODE.search(value)
    is_foreign = not place.name.word.startswith(("pass", "pw")) and gap == " on "
    if pattern("labelled").search(gap[-24:]) and not is_foreign:
        return False
    is_same_sentence = not _SENTENCE_END.search(gap.strip() if gap[:1] == ":" else gap)
    if place.kind == "key":
        return is_unlike_an_id(value) or (is_same_sentence and _is_key(value, 24))
    if place.name.word in ("login", "auth"):
        return len(gap) < 12 and _is_key(value, 24) and "-" not in value
    is_plain = value.isalnum() and not value.isupper() and not pattern("variable").match(value)
    is_due = place.kind == "password" and not place.is_everyday and len(gap) < 60
    return (
        is_due
        and is_same_sentence
        and is_plain
        and fits("mixed", value)
        and not _SOFTWARE.match(value)
    )


def _is_key(value: str, least: int) -> bool:
    return is_random(value, least) and not _CODE.search(value)


def _is_told(place: _Place, value: str, gap: str, match: re.Match[str]) -> bool:
    is_close = len(gap) < 8
    if place.kind == "vague":
        return is_unlike_an_id(value) or (len(value) == 32 and is_random(value) and gap != " ")
    if place.kind == "key":
        return (
            is_random(value, 12)
            or is_complex(value)
            or (is_close and fits("mixed", value) and len(value) > 11)
        )
    if place.kind == "pin":
        is_mine = len(gap) < 12 or place.is_setting or "my " in place.lead.lower() + gap
        return is_mine and _is_pin(place, value)
    if place.is_everyday:
        is_sure = (
            fits("mixed", value) and not value.isupper()
            if gap.strip() or place.lead.endswith(", ")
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
    is_mine = bool(pattern("mine").search(place.lead)) and (verb in _IS or gap == " to ")
    return bool(
        (gap == " " and place.written.startswith("-"))
        or (gap.strip() and len(re.split("[.-]", value)) > 2)
        or (match["quoted"] and gap.strip(" :") in (*_IS, "", "to", "was", "will be"))
        or (is_mine and _CLAUSE_END.match(place.text, match.start() + len(value)))
    )


def _column(text: str, name: Name, kind: str) -> Iterator[str]:
    """The cells below a table's heading, or those of an SQL `INSERT`."""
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
