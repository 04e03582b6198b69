"""Makes the stand-in for a private value, and finds each way in which the value is written."""

import ipaddress
import re
import string
import zlib
from random import Random

from perturb.data import read_toml
from perturb.pipeline.redaction.personal_data import Finding, Kind, is_luhn, pattern_for
from perturb.pipeline.redaction.unnamed import prefix_of

NUMBERS = ("iban", "card", "bank_account", "phone")
_GAP = r"[ .()-]{0,2}"
_SUBSCRIBER = 7  # the digits that every spelling of a phone number has
_CLASSES = (string.digits, "abcdef", "ABCDEF", "ghijklmnopqrstuvwxyz", "GHIJKLMNOPQRSTUVWXYZ")
_CLASS_OF = {character: members for members in _CLASSES for character in members}
_SEALED = 8
LONG = 12  # a value of this length is never met by chance


def spellings(finding: Finding) -> str:
    kind, value = finding
    plain = re.escape(value)
    if kind == "phone":
        # A shorter number stands only after a mark, and a whole one after any prefix.
        local, area = _GAP.join(value[-_SUBSCRIBER:]), value.lstrip("+0")[-9:-_SUBSCRIBER]
        shorter = rf"(?<!\d)(?!\d{{3}}\.\d{{4}})(?:{area[-1:]}{_GAP})?"  # and no decimal
        return rf"(?:{_GAP.join(area)}{_GAP}|{shorter}){local}(?!\d)"
    if kind in NUMBERS:
        return rf"(?<!\d)(?i:{_GAP.join(value)})(?!\d)"
    if kind == "email":
        return rf"(?<![A-Za-z0-9])(?i:{plain})(?![A-Za-z0-9])"
    if kind == "ip":
        return rf"(?<![\d.])(?i:{plain})(?![0-9A-Fa-f]|\.\d)"
    if kind in ("name", "place"):
        # In lower case it may be a word, as "will" is, unless it is part of an id.
        lower = re.escape(value.lower())
        forms = rf"{plain}|{re.escape(value.upper())}|(?<=_){lower}|{lower}(?=_)"
        return rf"(?<![A-Za-z])(?:{forms})(?![A-Za-z])"
    if len(value) >= LONG and not value.isalpha():
        return plain
    # It may follow a flag, as in `-pSECRET`. The literal comes first, which is quicker to find.
    return rf"{plain}(?:(?<![A-Za-z0-9]{plain})|(?<= -[a-zP]{plain}))(?![A-Za-z0-9])"


def stand_in(finding: Finding, rng: Random) -> str:
    kind, value = finding
    if kind in NUMBERS:
        return _number(finding, rng)
    if kind == "credential":
        return _credential(value, rng)
    if kind == "ip":
        return _address(value, rng)
    return _same_shape(value, rng) if kind == "own" else _made_up(kind, rng)


def spelt_like(written: str, new: str, kind: Kind) -> str:
    """The stand-in `new`, spelt as `written`, which is a match of its value's `spellings`."""
    if kind in NUMBERS:  # from the end, as a spelling may lack the first digits
        fresh = iter(reversed(new.lower() if written.islower() else new))
        return "".join(next(fresh) if c.isalnum() else c for c in reversed(written))[::-1]
    if kind in ("credential", "ip", "own"):
        return new
    if written.islower():
        return new.lower().replace(" ", "_")
    return new.upper() if written.isupper() else new


def is_stand_in(finding: Finding) -> bool:
    """Whether a value is one of ours, or is reserved for examples or private networks."""
    kind, value = finding
    if kind == "credential":
        return _sealed(value) == value
    if kind == "ip":
        return not ipaddress.ip_address(value).is_global
    is_sealed = kind in NUMBERS and _sealed_number(value) == value
    return is_sealed or bool(pattern_for("reserved").search(value))


def _credential(value: str, rng: Random) -> str:
    """It keeps the vendor's prefix, and ends in a checksum so that `publish` knows it for ours."""
    prefix = prefix_of(value)
    rest = "".join("z" if c.isalnum() and not c.isascii() else c for c in value[len(prefix) :])
    while (new := _sealed(prefix + _scrambled(rest, rng)))[0] == "0" and value[0] != "0":
        pass  # it may be a number in JSON
    return new


def _sealed(value: str) -> str:
    places = [at for at, character in enumerate(value) if character in _CLASS_OF] or [0]
    head = value[: places[-min(_SEALED, (len(places) + 1) // 2)]]
    return head + _scrambled(value[len(head) :], Random(head.encode(errors="replace")))


def _scrambled(text: str, rng: Random) -> str:
    return "".join(rng.choice(_CLASS_OF.get(character, character)) for character in text)


def _sealed_number(value: str) -> str:
    """The last three characters are a checksum of the three before them."""
    return f"{value[:-3]}{zlib.crc32(value[-6:-3].encode()) % 1000:03}"


def _number(finding: Finding, rng: Random) -> str:
    kind, value = finding
    if kind == "phone":
        is_american = re.fullmatch(r"(?:\+?1)?[2-9]\d{9}", value)
        # North America keeps 555-01xx for fiction. Elsewhere, a digit after the area code stays.
        if is_american:
            return f"{value[:-7]}55501{rng.randrange(100):02}"
        return _sealed_number(value[:-6] + _same_shape(value[-6:], rng))
    if kind == "card":
        rest = _sealed_number(_same_shape(value[3:], rng))
        return next(filter(is_luhn, (value[:2] + digit + rest for digit in string.digits)))
    if kind == "iban":
        from stdnum import iban

        account = _sealed_number(_same_shape(value[4:], rng))
        return value[:2] + str(iban.calc_check_digits(f"{value[:2]}00{account}")) + account
    return _sealed_number(str(rng.randint(1, 9)) + _same_shape(value[1:], rng))


def _same_shape(text: str, rng: Random) -> str:
    def other(character: str) -> str:
        if character.isdigit():
            return rng.choice(string.digits)
        letters = string.ascii_uppercase if character.isupper() else string.ascii_lowercase
        return rng.choice(letters) if character.isalpha() else character

    new = "".join(map(other, text))
    # It may be a number in JSON, which cannot start with 0.
    return str(rng.randint(1, 9)) + new[1:] if new[:1] == "0" != text[:1] else new


def _address(value: str, rng: Random) -> str:
    """From the ranges for documentation and tests. A private address stays in its subnet."""
    if ":" in value:
        return f"2001:db8::{rng.getrandbits(16):x}:{rng.getrandbits(16):x}"
    is_private = re.match(r"10\.|192\.168\.|172\.(?:1[6-9]|2\d|3[01])\.", value)
    network = value.rpartition(".")[0] if is_private else f"198.18.{rng.randrange(256)}"
    return f"{network}.{rng.randint(1, 254)}"


def _made_up(kind: str, rng: Random) -> str:
    parts = read_toml("stand_ins.toml")
    if kind == "email":
        given, family = rng.choice(parts["given_names"].split()), _made_up("name", rng).lower()
        user = rng.choice((given + family, given[0] + family, f"{given}{rng.randrange(100):02}"))
        return f"{user}@example.{rng.choice(('com', 'org', 'net'))}"
    return "".join(rng.choice(words.split()) for words in (parts["stems"], parts["endings"][kind]))
