"""Says quickly which words of a text may announce a credential.

Only the words that are new to this process are examined, so a clean text costs little more than
splitting it. pyarrow's RE2 is faster by the byte, but it compiles its pattern for every call.
"""

import re
from collections.abc import Collection
from functools import cache
from itertools import filterfalse

from perturb.pipeline.redaction.decoding import decoded
from perturb.pipeline.redaction.names import kinds_by_name, names_in
from perturb.pipeline.redaction.unnamed import rules, tokens

TOKEN = "a token's shape"
# Ids that differ only in their digits are one word.
_SHAPE = bytes.maketrans(b"\"',{}[]\t\n\r\v\f123456789", b" " * 12 + b"0" * 9)
_ESCAPE = re.compile(rb"%|\\[ux]|&#")
_ESCAPED = re.compile(rb"%[C-Dc-d]|\\u")
_SHORTEST_TOKEN = 20
_MOST_REMEMBERED, _LONGEST_REMEMBERED = 40_000, 64

_unmarked: set[bytes] = set()
_marked: dict[bytes, set[str]] = {}


def marked_words(text: str) -> dict[str, set[str]]:
    """The names, rules' marks and `TOKEN` in a text, by a piece of the word that has them."""
    written = text.encode(errors="surrogatepass")
    shapes = b" %b " % written.translate(_SHAPE)
    if len(_unmarked) + len(_marked) > _MOST_REMEMBERED:
        _unmarked.clear()
        _marked.clear()
    words = dict.fromkeys(filterfalse(_unmarked.__contains__, shapes.split()))
    found = {word: marks for word in words if (marks := _marked.get(word))}
    new, at = {}, 0
    for word in filterfalse(found.__contains__, words):
        at = shapes.find(b" %b " % word, at)
        new[word] = written[at : at + len(word)]
    together = b" ".join(new.values())
    is_ascii = together.isascii() and not _ESCAPED.search(together)
    present = _marks(together, _all_marks(is_ascii)) if new else set()
    for word, example in new.items():
        if marks := present and _marks(example, present):
            found[word] = marks
        # A digit tells `7z` from other short words, and one escape from another.
        is_typical = b"0" not in word or (len(word) > 3 and not _ESCAPE.search(word))
        if is_typical and len(word) < _LONGEST_REMEMBERED:
            if marks:
                _marked[word] = marks
            else:
                _unmarked.add(word)
    pieces: dict[str, set[str]] = {}
    for word, marks in found.items():
        piece = max(word.split(b"0"), key=len).decode(errors="surrogatepass")
        pieces.setdefault(piece, set()).update(marks)
    return pieces


def _marks(words: bytes, wanted: Collection[str]) -> set[str]:
    parts = decoded(words.decode(errors="surrogatepass")).split()
    text = f" {' '.join(parts)} "
    lower = text.lower()
    marks = {mark for mark in wanted if mark in lower}
    if names := marks & kinds_by_name().keys():
        marks = (marks - names) | {name.word for name in names_in(text, names)}
    if TOKEN in wanted:
        long_words = " ".join([word for word in parts if len(word) >= _SHORTEST_TOKEN])
        marks.update([TOKEN] * any(tokens(long_words)))
    return marks


@cache
def _all_marks(is_ascii: bool) -> frozenset[str]:
    marks = {TOKEN, "base", *kinds_by_name(), *(mark for rule in rules() for mark in rule.marks)}
    return frozenset(mark for mark in marks if mark.isascii() or not is_ascii)
