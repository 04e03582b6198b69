"""Synonyms for the words of API names, from the files in data/ and a recipe's own lexicon."""

import re
from collections.abc import Iterable
from functools import cache, cached_property, lru_cache
from typing import Literal

from msgspec import Struct, convert

from perturb.data import read_toml
from perturb.schemas.analysis.names import plural, singular
from perturb.schemas.errors import UsageError, require_extra
from perturb.schemas.model import Split

PartOfSpeech = Literal["verbs", "nouns", "parameters"]
MOST_READ = 4000  # characters of a text
_WORD = re.compile(r"[a-z]+")


class Synonyms(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    train: tuple[str, ...] = ()
    test: tuple[str, ...] = ()
    wordnet: str | None = None


Entries = dict[PartOfSpeech, dict[str, Synonyms]]


@lru_cache(maxsize=16384)
def stem(word: str) -> str:
    from snowballstemmer.english_stemmer import EnglishStemmer

    return str(EnglishStemmer().stemWord(word))


def words_said(texts: Iterable[str]) -> set[str]:
    """The stems of the words in `texts`, so that "cancelled" meets the verb of `cancel_order`."""
    words = _WORD.findall(" ".join([text[:MOST_READ] for text in texts]).lower())
    return set(map(stem, set(words)))


@lru_cache(maxsize=4096)  # rows share their tools
def _not_within(name: tuple[str, ...], word: str, *synonyms: str) -> tuple[str, ...]:
    others = words_said(set(name) - {word})
    return tuple(synonym for synonym in synonyms if others.isdisjoint(words_said([synonym])))


class Lexicon:
    """The synonyms of one split. An entry in `own` replaces the built-in one for its word."""

    def __init__(self, split: Split, own: Entries | None = None, wordnet: bool = False) -> None:
        self._split = split
        self._own = own or {}
        self._wordnet = wordnet

    def synonyms(self, word: str, part: PartOfSpeech, usual: bool = False) -> list[str]:
        """Replacements for `word`, in the plural if it is.

        With `usual`, only those that an API team would choose, unless the recipe asks for WordNet.
        """
        is_narrow = usual and not (self._wordnet and part != "parameters")
        entries = (self._usual if is_narrow else self._entries).get(part, {})
        if word in entries:
            return self._replacements(word, entries[word])
        if part == "nouns" and (headword := singular(word)) in entries:
            return [plural(synonym) for synonym in self._replacements(headword, entries[headword])]
        return []

    def synonyms_within(
        self, name: tuple[str, ...], word: str, part: PartOfSpeech, usual: bool
    ) -> tuple[str, ...]:
        """The synonyms of a word of `name`, less those that the name already holds."""
        found = self.synonyms(word, part, usual)
        return _not_within(name, word, *found) if found else ()

    def check_senses(self) -> None:
        """Raise `UsageError` unless WordNet is there and knows every pinned sense."""
        for words in self._entries.values():
            for entry in words.values():
                if entry.wordnet:
                    lemmas_of(entry.wordnet)

    def is_verb(self, word: str) -> bool:
        return word in self._entries["verbs"]

    def _replacements(self, headword: str, entry: Synonyms) -> list[str]:
        if self._split == "test":
            return list(entry.test)
        extra = lemmas_of(entry.wordnet) if self._wordnet and entry.wordnet else ()
        unseen = [word for word in extra if word != headword and word not in entry.test]
        return list(dict.fromkeys([*entry.train, *unseen]))

    @cached_property
    def _entries(self) -> Entries:
        return self._read("lexicon.toml")

    @cached_property
    def _usual(self) -> Entries:
        return self._read("usual_names.toml")

    def _read(self, file: str) -> Entries:
        built_in = convert(read_toml(file), Entries)
        return {part: words | self._own.get(part, {}) for part, words in built_in.items()}


@cache
def lemmas_of(sense: str) -> tuple[str, ...]:
    """Only the senses that the lexicon pins: WordNet's other senses make absurd renames."""
    require_extra("nltk", "a recipe that asks for WordNet", "wordnet")
    from nltk.corpus import wordnet
    from nltk.corpus.reader.wordnet import WordNetError

    try:
        names = wordnet.synset(sense).lemma_names()
    except LookupError:
        raise UsageError(
            "the recipe asks for WordNet, which NLTK cannot find; "
            "run `python -m nltk.downloader wordnet` or set NLTK_DATA"
        ) from None
    except (WordNetError, ValueError):
        raise UsageError(f"the lexicon pins {sense!r}, which is no WordNet sense") from None
    spaced = (name.replace("_", " ").replace("-", "") for name in names)
    return tuple(name for name in spaced if re.fullmatch(r"[a-z]+( [a-z]+)?", name))
