"""Reads a text through its escapes, and edits it in the places that such a reading gives."""

import html
import re
from bisect import bisect_left
from collections.abc import Iterable
from contextlib import suppress

Edit = tuple[int, int, str]

# JSON inside JSON doubles the backslashes, and a link inside a link encodes the percent sign.
_BACKSLASH = r"""\\++(?:u[0-9a-fA-F]{4}|x[2-7][0-9a-fA-F]|[nrt"'/])?"""
_COLOUR = r"(?:\x1b|\\++(?:u001[bB]|x1[bB]|033))\[[\d;]{0,20}m"  # of a terminal
_ENTITY = r"&(?:amp|quot|apos|lt|gt|nbsp|#\d{2,3}|#x[0-9a-fA-F]{2});"
_PERCENT = r"%(?:25){0,3}(?:[2-7][0-9a-fA-F]|0[9aAdD])|%[c-dC-D][0-9a-fA-F]%[89abAB][0-9a-fA-F]"
_TYPOGRAPHIC = dict.fromkeys("\u00a0\u2007\u2009\u202f", " ") | dict.fromkeys("‐‑‒–", "-")
_OUTSIDE_LINKS = re.compile("|".join((_COLOUR, _BACKSLASH, _ENTITY, *_TYPOGRAPHIC)))
_ESCAPE = re.compile(f"{_OUTSIDE_LINKS.pattern}|{_PERCENT}")
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t", "": "\\"}


def decoded(text: str, links: bool = True) -> str:
    """Each escape becomes one character, and typographic spaces and dashes become plain ones."""
    if text.isascii() and not any(mark in text for mark in "\\%&\x1b"):
        return text
    return (_ESCAPE if links else _OUTSIDE_LINKS).sub(_character, text)


def edited(text: str, edits: Iterable[Edit]) -> str:
    """The edits' places are those of `decoded(text)`. Of two that overlap, the first holds.

    A character that an edit keeps also keeps its escape, so JSON and links stay valid.
    """
    places, shifts = [], [0]
    for escape in _ESCAPE.finditer(text):
        places.append(escape.start() - shifts[-1])
        shifts.append(shifts[-1] + len(escape[0]) - 1)

    def written(start: int, end: int) -> str:
        return text[
            start + shifts[bisect_left(places, start)] : end + shifts[bisect_left(places, end)]
        ]

    pieces, position = [], 0
    for start, end, new in sorted(edits, key=lambda edit: (edit[0], -edit[1])):
        if start < position:
            continue
        pieces.append(written(position, start))
        old = [written(at, at + 1) for at in range(start, end)]
        if len(old) == len(new):
            pieces += (o if decoded(o) == n else n for o, n in zip(old, new, strict=True))
        else:
            spelling = {decoded(one): one for one in old}
            pieces += (n if n.isalnum() else spelling.get(n, n) for n in new)
        position = end
    return "".join(pieces) + written(position, len(text))


def _character(escape: re.Match[str]) -> str:
    text = escape[0]
    if text[-1] == "m":
        return " "
    if text[0] == "\\":
        code = text.lstrip("\\")
        text = chr(int(code[1:], 16)) if code[1:] else _CONTROLS.get(code, code)
    elif text[0] == "&":
        text = html.unescape(text)
    elif text[0] == "%":
        with suppress(ValueError):
            text = bytes.fromhex(text[1:3] + text[4:] if text[3:4] == "%" else text[-2:]).decode()
    is_one = len(text) == 1 and not "\ud800" <= text <= "\udfff"
    return _TYPOGRAPHIC.get(text, text) if is_one else "\ufffd"
