"""Finds names in many texts. With thousands of tools, a scan for each name would be quadratic."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from perturb.schemas.analysis.references import documentation, refers_to
from perturb.schemas.caching import cached_on_object
from perturb.schemas.model import Trajectory

SCANS_WORTH_AN_INDEX = 200  # making one costs about as much as these
_WORD = re.compile(r"\w+", re.ASCII)
# A name also stands whole after a JSON escape.
_WORDS = [_WORD, *(re.compile(rf"\\{e}(\w+)", re.ASCII) for e in (r"\w", r"u[0-9a-fA-F]{3}\w"))]


class TextIndex:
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
            for word in {word for pattern in _WORDS for word in pattern.findall(text)}:
                index[word].append(at)
        return index


@cached_on_object
def documentation_index(trajectory: Trajectory) -> TextIndex:
    return TextIndex(map(documentation, trajectory.tools))


@cached_on_object
def message_index(trajectory: Trajectory) -> TextIndex:
    return TextIndex(message.text for message in trajectory.messages)
