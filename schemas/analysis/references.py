"""Finds where text refers to a tool or parameter by name, and leaves ordinary words alone.

A name like `get_user` is a reference wherever it stands whole. A name like `search` is one only
where the words round it say so: in backticks, as "the search tool", after "use", or in a list.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from perturb.schemas import jsontext
from perturb.schemas.analysis.names import is_plain_word
from perturb.schemas.analysis.vocabulary import pattern
from perturb.schemas.caching import cached_on_object
from perturb.schemas.model import Tool, Trajectory

# The last character of a JSON escape is no part of a word.
_CONTINUES_BEFORE = re.compile(r"(?:(?<!\\)(?<!\\u[0-9a-fA-F]{3})[A-Za-z0-9_]|[A-Za-z0-9]-)\Z")
_CONTINUES_AFTER = re.compile(r"-?[A-Za-z0-9_]")
_ENTRY_BEFORE = re.compile(r"(?:\A|\n)[ \t]*(?:[-*•]|\d+[.)])?[ \t]*(?:\*\*)?\Z")
_ENTRY_AFTER = re.compile(r"(?:\*\*)?(?::| \(\w+[^)\n]{0,30}\):| [-–] )")
_IN_URL = re.compile(r"""(?:://|www\.)[^\s"'<>)]*\Z""")
_SENTENCE_END = re.compile(r"[.!?]\s|[。！？\n]")
_ON_ARGUMENTS = re.compile(r"(?i)\b(?:param(?:eter)?|arg(?:ument)?)s?\b|参数")
_QUOTES = frozenset("'\"‘’“”*")
_CONTEXT = 40
_LONGEST_URL = 300
SCANS_WORTH_AN_INDEX = 200  # making one costs about as much as these
_WORD = re.compile(r"\w+", re.ASCII)
# A name also stands whole after a JSON escape.
_WORDS = [_WORD, *(re.compile(rf"\\{e}(\w+)", re.ASCII) for e in (r"\w", r"u[0-9a-fA-F]{3}\w"))]


def occurrences(text: str, name: str) -> Iterator[int]:
    """Where `name` stands whole in `text`."""
    start = text.find(name) if name else -1
    while start >= 0:
        end = start + len(name)
        if not _CONTINUES_AFTER.match(text, end) and not _CONTINUES_BEFORE.search(
            text, max(0, start - 2), start
        ):
            yield start
        start = text.find(name, end)


def occurs(text: str, name: str) -> bool:
    return next(occurrences(text, name), None) is not None


def references(text: str, name: str) -> Iterator[int]:
    """Where `text` refers to `name`."""
    is_plain = is_plain_word(name)
    for at in occurrences(text, name):
        if not _IN_URL.search(text, max(0, at - _LONGEST_URL), at) and (
            not is_plain or _is_marked(text, at, at + len(name))
        ):
            yield at


def refers_to(text: str, name: str) -> bool:
    return name in text and next(references(text, name), None) is not None


def has_unmarked_mention(text: str, name: str) -> bool:
    """Whether `name` stands in quotes, or in a sentence on arguments, and is no sure reference."""
    for at in set(occurrences(text, name)) - set(references(text, name)):
        before, after = text[max(0, at - 120) : at], text[at + len(name) :][:120]
        sentence = _SENTENCE_END.split(before)[-1] + _SENTENCE_END.split(after)[0]
        if (before[-1:] in _QUOTES and after[:1] in _QUOTES) or _ON_ARGUMENTS.search(sentence):
            return True
    return False


def replace_references(text: str, names: Mapping[str, str]) -> str:
    """Replace all names at once, so that one new name is never renamed again."""
    found = [(at, old) for old in names if old in text for at in references(text, old)]
    if not found:
        return text
    pieces, done = [], 0
    for at, old in sorted(found, key=lambda hit: (hit[0], -len(hit[1]))):
        if at >= done:
            pieces += [text[done:at], names[old]]
            done = at + len(old)
    return "".join([*pieces, text[done:]])


@cached_on_object
def documentation(tool: Tool) -> str:
    """The tool's description and those inside its schema, one to a line."""
    inner = (v for path, v in jsontext.leaves(tool.parameters) if path[-1:] == ("description",))
    return "\n".join([tool.description, *(text for text in inner if isinstance(text, str))])


def _is_marked(text: str, start: int, end: int) -> bool:
    window = max(0, start - _CONTEXT)
    before, after = text[start - 1 : start], text[end : end + 1]
    if before == "`" and after in ("`", "(", "="):
        return True
    if after in ("(", "=") and before != "." and not text.startswith(("(s)", "=="), end):
        return True
    if pattern("after_name").match(text, end):
        return True
    ends_there = after in ("'", '"') or pattern("after_used_name").match(text, end)
    if ends_there and pattern("before_name").search(text, window, start):
        return True
    if before == after and before in ("'", '"'):
        start, end = start - 1, end + 1
    if pattern("before_used_name").search(text, window, start):
        return bool(pattern("after_used_name").match(text, end))
    return bool(_ENTRY_AFTER.match(text, end) and _ENTRY_BEFORE.search(text, window, start))


class TextIndex:
    """Finds names in many texts. With thousands of tools, a scan for each would be quadratic."""

    def __init__(self, texts: Iterable[str]) -> None:
        self.texts = list(texts)
        self._joined, self._scans = "\0".join(self.texts), 0

    def places(self, name: str) -> Sequence[int]:
        """The indexes of the texts in which `name` stands whole, and perhaps of others."""
        self._scans += 1
        if self._scans > SCANS_WORTH_AN_INDEX and (words := _WORD.findall(name)):
            return min((self._by_word.get(word, []) for word in words), key=len)
        if name not in self._joined:
            return []
        return [at for at, text in enumerate(self.texts) if name in text]

    def holding(self, name: str) -> list[str]:
        return [self.texts[at] for at in self.places(name)]

    def refers_to(self, name: str) -> bool:
        return any(refers_to(self.texts[at], name) for at in self.places(name))

    def renames(self, names: Mapping[str, str]) -> dict[int, dict[str, str]]:
        """By the index of each text that may need any, its part of `names`."""
        found: dict[int, dict[str, str]] = defaultdict(dict)
        for old, new in names.items():
            for at in self.places(old):
                found[at][old] = new
        return found

    @cached_property
    def _by_word(self) -> dict[str, list[int]]:
        index = defaultdict(list)
        for at, text in enumerate(self.texts):
            for word in {word for kind in _WORDS for word in kind.findall(text)}:
                index[word].append(at)
        return index


@cached_on_object
def documentation_index(trajectory: Trajectory) -> TextIndex:
    return TextIndex(map(documentation, trajectory.tools))


@cached_on_object
def message_index(trajectory: Trajectory) -> TextIndex:
    return TextIndex(message.text for message in trajectory.messages)


def is_referred_to(row: Trajectory, name: str) -> bool:
    """Whether a message or a tool's documentation refers to `name`."""
    return message_index(row).refers_to(name) or documentation_index(row).refers_to(name)
