"""Finds the personal data in a text. The patterns are in data/private_values.toml."""

import ipaddress
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache
from typing import Literal, NamedTuple

from perturb.data import read_toml
from perturb.pipeline.redaction.decoding import decoded

Kind = Literal[
    "credential", "email", "iban", "card", "bank_account", "phone", "ip", "own", "name", "place"
]
_URL_USER = re.compile(r"://[^/\s\"]{0,300}@")
_LEAD = 40
_LONGEST_CACHED = 32_000
_IBAN_FIELD = re.compile(r"(\d+)!")


class Finding(NamedTuple):
    """`value` has no spaces or dashes where it is a number."""

    kind: Kind
    value: str


def find_private(text: str) -> tuple[Finding, ...]:
    """Rows share their prompts and tools, so those are searched once."""
    return (_find if len(text) < _LONGEST_CACHED else _find.__wrapped__)(text)


def is_labelled(label: str, text: str, at: int | None = None) -> bool:
    """Whether the words before this place say that a number is a total, an ISBN or the like."""
    at = len(text) if at is None else at
    return bool(pattern_for("before", label).search(text, max(0, at - _LEAD), at))


@cache
def pattern_for(*keys: str) -> re.Pattern[str]:
    table = read_toml("private_values.toml")
    return re.compile(table[keys[0]][keys[1]] if keys[1:] else table[keys[0]], re.ASCII)


@lru_cache(maxsize=512)
def _find(text: str) -> tuple[Finding, ...]:
    text = decoded(text)
    if '"value"' in text:
        text = pattern_for("pair").sub(r'"\1":', text)
    found = []
    if "@" in text:
        emails = pattern_for("email").findall(_URL_USER.sub(" ", text))
        found = [
            Finding("email", e.lower()) for e in emails if not pattern_for("not_email").search(e)
        ]
    return (*found, *_ibans(text), *_addresses(text), *_numbers(text))


def _ibans(text: str) -> Iterator[Finding]:
    position = 0
    while match := pattern_for("iban").search(text, position):
        from stdnum import numdb
        from stdnum.iso7064 import mod_97_10

        value, position = match[0].replace(" ", "").upper(), match.start() + 4
        # Words may follow, so the country's own length says where it ends.
        layout = numdb.get("iban").info(value[:2])[0][1].get("bban", "")
        length = 4 + sum(map(int, _IBAN_FIELD.findall(layout)))
        value = value[:length] if layout else match[0].split()[0].upper()
        is_whole = len(value) == length if layout else len(value) > 14 and match[0][:2].isupper()
        if is_whole and mod_97_10.is_valid(value[4:] + value[:4]):
            yield Finding("iban", value)


def _addresses(text: str) -> Iterator[Finding]:
    for match in (*pattern_for("ipv4").finditer(text), *pattern_for("ipv6").finditer(text)):
        if is_labelled("version", text, match.start()):
            continue
        value = match[0]
        with suppress(ValueError):
            address = ipaddress.ip_address(value)
            is_mask = address.version == 4 and address.is_reserved
            if not (
                address.is_loopback or is_mask or address.is_unspecified or value.endswith("::")
            ):
                yield Finding("ip", value.lower())


def _numbers(text: str) -> Iterator[Finding]:
    for match in pattern_for("digits").finditer(text):
        lead = text[max(0, match.start() - _LEAD) : match.start()]
        # A date or an amount may follow after a space, so shorter readings are tried too.
        groups = match[0].split(" ")
        for count in range(len(groups), 0, -1):
            written = " ".join(groups[:count])
            if kind := _kind_of(written, digits := re.sub(r"\D", "", written), lead):
                yield Finding(kind, "+" * written.startswith("+") + digits)
                break


def _kind_of(written: str, digits: str, lead: str) -> Kind | None:
    if len(digits) < 7 or not digits.isascii() or pattern_for("date").match(written):
        return None
    if written.startswith("+"):
        return "phone" if _is_phone(written, None) else None
    is_grouped = not re.search(r"[.()]|(?<!\d)\d{1,2}[ -]", written)
    is_other = is_labelled("quantity", lead) or is_labelled("thing", lead)
    if is_grouped and not is_other and pattern_for("card").fullmatch(digits) and is_luhn(digits):
        return "card"
    if len(digits) >= 12 and is_labelled("card", lead):
        return "card"
    if is_labelled("bank_account", lead):
        return "bank_account"
    if len(digits) <= 15 and is_labelled("phone", lead):
        return "phone"
    if is_other:
        return None
    regions = read_toml("private_values.toml")["regions"]
    is_national = digits[0] == "0" and written != digits and "." not in written[:2]
    if pattern_for("north_american").fullmatch(written) or (
        is_national and len(digits) > 9 and any(_is_phone(written, region) for region in regions)
    ):
        return "phone"
    return None


def is_luhn(digits: str) -> bool:
    from stdnum import luhn

    return luhn.is_valid(digits)


def _is_phone(written: str, region: str | None) -> bool:
    """A country code makes a possible number enough."""
    import phonenumbers

    try:
        number = phonenumbers.parse(written, region)
    except phonenumbers.NumberParseException:
        return False
    if region:
        return phonenumbers.is_valid_number(number)
    return phonenumbers.is_possible_number(number) and not re.fullmatch(r"\+\d+\.\d+", written)
