"""Fills the forms of forms.toml with values that are drawn at random."""

import re
import string
import tomllib
from pathlib import Path
from random import Random

FORMS = {
    name: text.strip().split("\n")
    for name, text in tomllib.loads(
        Path(__file__).with_name("forms.toml").read_text("utf-8")
    ).items()
}
_WORDS = "maple harbor violet tundra falcon copper meadow walnut pepper glacier".split()  # noqa: SIM905


def _drawn(slot, rng):
    def some(characters, count):
        return "".join(rng.choices(characters, k=count))

    mixed, hexadecimal = string.ascii_letters + string.digits, "0123456789abcdef"
    word, number = rng.choice(_WORDS), str(rng.randrange(10, 9999))
    return {
        "": "",
        "p": rng.choice([word.title(), some(mixed, 5)]) + rng.choice("!#$%&*@") + "Zq" + number,
        "a": rng.choice([word + number, word.title() + number, "k7" + some(mixed, 9)]),
        "w": word + rng.choice(_WORDS),
        "k": some(mixed, 36),
        "h": some(hexadecimal, 32),
        "u": "-".join(some(hexadecimal, count) for count in (8, 4, 4, 4, 12)),
        "b": some(mixed, 10) + some(mixed + "+/", 29) + "Q",
        "n": str(rng.randrange(100_000, 999_999)),
        "C": some(string.ascii_uppercase + "234567", 15) + "4",
    }[slot]


def filled(form, seed=0):
    """The text, and the values in it."""
    rng, values = Random(f"{form}{seed}"), []

    def fill(slot):
        values.append(_drawn(slot[1], rng))
        return values[-1]

    return re.sub("‹(.?)›", fill, form).replace("⏎", "\n"), [*filter(None, values)]
