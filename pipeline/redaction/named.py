"""Finds the values that a name announces. Settings and code are read here."""

import re
from collections.abc import Iterable, Iterator

from perturb.pipeline.redaction import secrecy
from perturb.pipeline.redaction.names import (
    CODE,
    Place,
    is_pin,
    kind_of,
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
from perturb.pipeline.redaction.tables import column_values

_SETTING_END = re.compile(r"[ \t]*(?:\Z|[\r\n\"'`#<&]|\.(?:\s|\Z)|;\w*[=\"]|;\w+ \w+=| \w+=)")
_PHRASE = re.compile(r"[a-z]{2,15}(?: [a-z]{2,15}){3,11}(?=\.?(?:[\r\n\"]|\Z))")
_OPENS_PAIR = re.compile(r"""(?:[(\[]\s?["'][^"']*|["']--?[\w-]*)\Z""")
_NEXT_ITEM = re.compile(r"""["'],\s{0,20}(?=["'])""")
_SLUG = re.compile(r"(?:[a-z]+[_-])+v?\d+|[A-Z]+-[\d-]+")
_WHOLE_LINE = re.compile(r"""(?![^\s"']{0,60}[;&,][A-Za-z_]{3,20}=)[^\s"']{8,60}+(?![^\s"])""")


def named_values(text: str, words: Iterable[str]) -> Iterator[str]:
    taken = range(0)
    for name in names_in(text, words):
        if name.start in taken or not (kind := kind_of(text, name)):
            continue
        place = Place(text, name, kind)
        yield from column_values(text, name, kind)
        sign = pattern("assigned").match(text, name.end)
        assigned = [*_assigned(place, sign)] if sign else []
        taken = range(sign.end(), sign.end() + len(assigned[0])) if sign and assigned else range(0)
        is_set = bool(sign and sign["sign"])
        yield from (
            assigned or [*told_after(place, is_set)] or (() if is_set else told_before(place))
        )


def _assigned(place: Place, sign: re.Match[str]) -> Iterator[str]:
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
            yield value_of(match)
        elif place.kind == "password" and sign["sign"] and not (match["quoted"] or sign["rest"]):
            phrase = _PHRASE.match(text, sign.end())
            if phrase and secrecy.is_uncommon_words(phrase[0]):
                yield phrase[0]
        comma = _NEXT_ITEM.match(text, match.end()) if sign["many"] else None
        match = pattern("value").match(text, comma.end()) if comma else None


def _is_assigned(place: Place, sign: re.Match[str], match: re.Match[str]) -> bool:
    value, kind, is_quoted = value_of(match), place.kind, bool(match["quoted"])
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
            and not CODE.search(value)
            and value.count("#") < 2
            and ":" not in value
        ):
            return True
        is_long = not place.is_bare and is_random(value, 32) and "-" not in value
        return is_long or (is_random(value) if place.is_setting else is_unlike_an_id(value))
    if kind == "pin":
        return is_pin(place, value) or (fits("mixed", value) and is_quoted)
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
