"""Says quickly which words of a text may announce a credential.

Only the words that are new to this process are examined, so a clean text costs little more than
splitting it. (RE2 is faster by the byte, but pyarrow compiles its pattern again for every call.)
"""

import re
from collections.abc import Collection
from functools import cache
from itertools import filterfalse

from perturb.pipeline.redaction.decoding import decoded
from perturb.pipeline.redaction.forms import rules, tokens
from perturb.pipeline.redaction.named import kinds_by_name, names_in

TOKEN = "a token's shape"
_BETWEEN_WORDS = bytes.maketrans(b"\"',{}[]", b" " * 7)
_ESCAPED = re.compile(rb"%[C-Dc-d]|\\u")
_SHORTEST_TOKEN = 20
_MOST_REMEMBERED, _LONGEST_REMEMBERED = 40_000, 64

_unmarked: set[bytes] = set()
_marked: dict[bytes, set[str]] = {}


def marked_words(text: str) -> dict[str, set[str]]:
    """Each word as it is written, with the names, the rules' marks and the `TOKEN` in it."""
    every = text.encode(errors="surrogatepass").translate(_BETWEEN_WORDS).split()
    if not (words := set(filterfalse(_unmarked.__contains__, every))):
        return {}
    if len(_unmarked) + len(_marked) > _MOST_REMEMBERED:
        _unmarked.clear()
        _marked.clear()
    found = {word: marks for word in _marked.keys() & words if (marks := _marked.get(word))}
    if new := words.difference(found):
        together = b" ".join(new)
        present = _marks(together, _all_marks(together.isascii() and not _ESCAPED.search(together)))
        for word in new if present else ():
            if marks := _marks(word, present):
                found[word] = marks
                if len(word) < _LONGEST_REMEMBERED:
                    _marked[word] = marks
        _unmarked.update([w for w in new if len(w) < _LONGEST_REMEMBERED and w not in found])
    return {word.decode(errors="surrogatepass"): marks for word, marks in found.items()}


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
    marks = {TOKEN, *kinds_by_name(), *(mark for rule in rules() for mark in rule.marks)}
    return frozenset(mark for mark in marks if mark.isascii() or not is_ascii)
