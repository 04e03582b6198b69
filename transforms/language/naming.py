"""New names for tools and parameters: those that an API team would choose, or the paper's."""

import re
import string
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from itertools import filterfalse, islice
from random import Random
from typing import Literal

from perturb.schemas.analysis.names import VALID_NAME, is_plain_word, name_words, styled
from perturb.schemas.analysis.purpose import purpose
from perturb.schemas.analysis.references import is_referred_to
from perturb.schemas.caching import cached_on_object
from perturb.schemas.model import Tool, Trajectory
from perturb.transforms.context import Situation
from perturb.transforms.editing.parameters import properties_of
from perturb.transforms.language.lexicon import PartOfSpeech
from perturb.transforms.language.slips import slip

Words = tuple[str, ...]
NameStyle = Literal["natural", "paper"]
Scheme = Literal[
    "usual",  # the synonyms of data/usual_names.toml, each word always the same way
    "verb",  # the same for the verb alone
    "convention",  # one affix or word order for all tools, or one casing for all parameters
    "both",
    "synonym",  # any synonym of the lexicon
    "filler",
    "noisy",  # a filler or a typo
    "opaque",
    "successor",
    "peer",
    "fallback",
    "replica",
    "version",
]

_TRIES = 5
_NAME = "\0"
_NAMESPACE = re.compile(r"(?s)\A(.+(?:__|\.)(?=[A-Za-z]))?(.*)")
_PARTICLES = [(word,) for word in ("up", "in", "out", "on", "off", "down", "back", "for")]
_LINKS = ("by", "from", "via", "with", "for", "in", "on", "at", "to")


class Namer:
    """Hands out names that collide with nothing in one row, nor with each other."""

    def __init__(self, trajectory: Trajectory, situation: Situation) -> None:
        self._rng, self._context, self._row = situation.rng, situation.context, trajectory
        tools = [tool.name for tool in trajectory.tools]
        parameters = [name for tool in trajectory.tools for name in tool.properties]
        self._tool_model, self._parameter_model = _with_casing(tools), _with_casing(parameters)
        self._has_snake_case = any("_" in name for name in parameters)
        earlier = [
            old
            for label in trajectory.perturbations
            for old in label.claims.renamed | label.claims.renamed_parameters
        ]
        self._taken: dict[Words, set[str]] = {}
        self.reserve({*tools, *parameters, *earlier})
        # One API names all of its tools in the same way.
        self._series = self._rng.getrandbits(64)
        self._for_each_name: dict[tuple[str, ...], str] = {}

    def for_tool(self, tool: Tool, *schemes: Scheme) -> str | None:
        """A name by the first of `schemes` that yields a free one."""
        # A namespace, as in `mcp__github__create_issue`, stays as its siblings have it.
        namespace, own = _NAMESPACE.findall(tool.name)[0]
        words = name_words(own)
        verb = purpose(tool).verb
        if verb not in words:  # a twin has a verb of its own
            verb = next(filter(self._context.lexicon.is_verb, words[:1]), verb)
        verb_at = words.index(verb) if verb in words else None
        makers: dict[Scheme, Callable[[], Words]] = {
            "usual": lambda: self._reworded(self._usual(words, verb_at)),
            "verb": lambda: self._reworded(self._usual(words, verb_at, nouns=False)),
            "convention": lambda: self._by_convention(words, verb_at),
            "both": lambda: self._by_convention(self._usual(words, verb_at), verb_at),
            "synonym": lambda: self._reworded(self._synonym(words, verb_at)),
            "filler": lambda: tuple(self._filler.replace(_NAME, " ".join(words)).split()),
            "noisy": lambda: self._noisy(words, "name.filler"),
            "opaque": lambda: self._opaque("name.opaque"),
        }
        # With no known verb, a word may not be what it seems: `browser_type` types.
        known = (scheme for scheme in schemes if verb or scheme != "synonym")
        usable = [makers.get(scheme) or partial(self._routed, scheme, words) for scheme in known]
        return self._first_free(own, usable, self._tool_model, namespace.replace(".", "_"))

    def route(self, role: str, name: str = "") -> str:
        """`name` with what sets all of the row's twins apart, such as "v2" or "backup"."""
        rng = self._for_all(role)
        return self._context.wording.line(f"name.{role}", "en", rng, name=name).strip()

    def _routed(self, role: str, words: Words) -> Words:
        usual = tuple(self.route(role, " ".join(words)).lower().split())
        is_free = usual not in self._taken and _repeats(usual) == _repeats(words)
        return usual if is_free else self._from_bank(f"name.{role}", words)

    def as_migrated(self, tool: Tool) -> str | None:
        """The name that the user's faults file gives the tool, if the row does not have it yet."""
        name = self._context.faults.new_name(tool.name)
        if name is None or name in self._taken.get(name_words(name), ()):
            return None
        self.reserve([name])
        return name

    def for_parameter(self, name: str, *schemes: Scheme) -> str | None:
        words = name_words(name)
        makers: dict[Scheme, Callable[[], Words]] = {
            "usual": lambda: self._usual_parameter(name),
            "convention": lambda: words,
            "both": lambda: self._usual_parameter(name),
            "synonym": lambda: self._synonym(words, None),
            "noisy": lambda: self._noisy(words, "name.filler_parameter"),
            "opaque": lambda: self._opaque("name.opaque_parameter"),
        }
        is_snake = self._has_snake_case or name.islower()
        other_case = "camelCase" if is_snake else "snake_case"
        for scheme in schemes:
            casing = other_case if scheme in ("convention", "both") else None
            tried = [makers[scheme], *([makers["convention"]] if scheme == "both" else [])]
            if new := self._first_free(name, tried, self._parameter_model, "", casing):
                return new
        return None

    def for_words(self, words: Words, like: str) -> str | None:
        return self._first_free(like, [lambda: words], self._tool_model)

    def reserve(self, names: Iterable[str]) -> None:
        for name in names:
            self._taken.setdefault(name_words(name), set()).add(name)

    def _first_free(
        self,
        old: str,
        makers: list[Callable[[], Words]],
        neighbours: list[str],
        prefix: str = "",
        casing: str | None = None,
    ) -> str | None:
        """Only with a new `casing` may the name have the words of the old one."""
        if not old.isascii() or not name_words(old):
            return None
        for make in makers:
            for _ in range(_TRIES):
                words = make()
                name = prefix + styled(words, casing or old, neighbours)
                if _repeats(words) <= _repeats(name_words(old)) and (
                    self._taken.get(name_words(name), set())
                    <= ({old} - {name} if casing else set())
                    and (name != old if casing else name_words(name) != name_words(prefix + old))
                    and VALID_NAME.fullmatch(name)
                    # An unmarked reference to `get_user` would be lost in a plain word.
                    and (is_plain_word(prefix + old) or not is_plain_word(name))
                    and not is_referred_to(self._row, name)
                ):
                    self.reserve([name])
                    return name
        return None

    def _options(self, words: Words, verb_at: int | None, usual: bool) -> dict[int, Words]:
        """The synonyms of each word that has some."""
        options = {}
        for index, word in enumerate(words):
            part: PartOfSpeech = "verbs" if index == verb_at else "nouns"
            if fresh := self._context.lexicon.synonyms_within(words, word, part, usual):
                options[index] = fresh
        # `look_up` and `check_in` are one verb in two words.
        if verb_at is not None and words[verb_at + 1 : verb_at + 2] in _PARTICLES:
            options.pop(verb_at, None)
        return options

    def _usual(self, words: Words, verb_at: int | None, nouns: bool = True) -> Words:
        found = self._options(words, verb_at, usual=True)
        options = {at: own for at, own in found.items() if nouns or at == verb_at}
        parts = (self._always(w, options[i]) if i in options else w for i, w in enumerate(words))
        return tuple(" ".join(parts).split())

    def _usual_parameter(self, name: str) -> Words:
        words = name_words(name)
        whole = self._context.lexicon.synonyms(" ".join(words), "parameters", usual=True)
        things = self._things.get(name, ()) if any("{thing}" in s for s in whole) else ()
        thing = min(things) if len(things) == 1 else ""
        if fitting := [s for s in whole if "{thing}" not in s or thing not in ("", *words)]:
            return tuple(self._rng.choice(fitting).replace("{thing}", thing).split())
        return self._usual(words, None)

    @cached_property
    def _things(self) -> dict[str, set[str]]:
        """The `name` in `book_train` may be a passenger's, so a description must name the thing."""
        things: dict[str, set[str]] = {}
        for tool in self._row.tools:
            for name, schema, _ in properties_of(tool.parameters):
                named = (w for w in purpose(tool).subject[-1:] if w in str(schema).lower())
                things.setdefault(name, set()).add(next(named, ""))
        return things

    def _by_convention(self, words: Words, verb_at: int | None) -> Words:
        """`orders_get` where the list is long enough to show that order, or else an affix."""
        if self._affix and self._affix.startswith(_NAME) and any(t.origin for t in self._row.tools):
            return words  # it would stack on a twin's suffix
        if self._affix:
            return tuple(self._affix.replace(_NAME, " ".join(words)).split())
        if verb_at != 0 or "and" in words or words[1:2] in _PARTICLES:
            return words
        end = next((i for i, word in enumerate(words) if word in _LINKS), len(words))
        start = 2 if words[1:2] == ("all",) else 1
        return (*words[start:end], *words[:start], *words[end:])

    @cached_property
    def _affix(self) -> str | None:
        """The line round `_NAME`, or None where the convention is an order of words."""
        tools = self._row.tools
        # In a long name, the verb would be lost: `user_id_find_by_name_zip`.
        is_short = (len(name_words(t.name)) <= 3 for t in tools if purpose(t).does_task)
        shows_order = len(tools) >= 4 and all(is_short) and not any(t.origin for t in tools)
        return None if shows_order and self._for_all("order").random() >= 0.5 else self._filler

    @cached_property
    def _filler(self) -> str:
        return self._context.wording.line("name.filler", "en", self._for_all("affix"), name=_NAME)

    def _always(self, word: str, options: Words) -> str:
        if (key := (word, *options)) not in self._for_each_name:
            self._for_each_name[key] = self._for_all(word).choice(options)
        return self._for_each_name[key]

    def _for_all(self, choice: str) -> Random:
        """Chance that falls the same way for every name in the row."""
        return Random(f"{self._series} {choice}")

    def _synonym(self, words: Words, verb_at: int | None) -> Words:
        options, rng = self._options(words, verb_at, usual=False), self._rng
        # Two changes keep a name recognisable; more make it a riddle.
        order = rng.sample(sorted(options), len(options))
        if rng.random() < 0.7:
            order.sort(key=lambda index: index != verb_at)
        changed = order[: rng.choice((1, 2))]
        parts = (rng.choice(options[i]) if i in changed else word for i, word in enumerate(words))
        return tuple(" ".join(parts).split())

    def _reworded(self, words: Words) -> Words:
        if self._context.rewriter is None:
            return words
        return name_words(self._context.reword("name", "_".join(words))) or words

    def _noisy(self, words: Words, bank: str) -> Words:
        long = [index for index, word in enumerate(words) if len(word) > 4 and word.isalpha()]
        if not long or self._rng.random() < 0.5:
            return self._from_bank(bank, words)
        at = self._rng.choice(long)
        return (*words[:at], slip(words[at], self._rng), *words[at + 1 :])

    def _opaque(self, bank: str) -> Words:
        letters = "".join(self._rng.choices(string.ascii_lowercase, k=2))
        slots = {
            "number": str(self._rng.randint(1, 99)),
            "code": f"{letters}{self._rng.randint(0, 99)}",
        }
        return tuple(self._context.wording.line(bank, "en", self._for_all(bank), **slots).split())

    def _from_bank(self, bank: str, words: Words) -> Words:
        line = self._context.wording.line(bank, "en", self._rng, name=" ".join(words))
        return tuple(line.lower().split())


def _with_casing(names: list[str]) -> list[str]:
    """The first name that shows a casing, if any does."""
    return [*islice(filterfalse(is_plain_word, names), 1)]


def _repeats(words: Words) -> int:
    return len(words) - len(set(words))


def mixes_casings(tool: Tool, names: Mapping[str, str]) -> bool:
    """Whether `names` would put snake case beside camel case, where the tool had only one."""

    def casings(found: Iterable[str]) -> set[bool]:
        return {"_" in name for name in found if len(name_words(name)) > 1 and name.isidentifier()}

    olds = [name for name, _, _ in properties_of(tool.parameters) if not name[-1:].isdigit()]
    return len(casings(olds)) < 2 == len(casings(names.get(old, old) for old in olds))


def new_parameter_name(
    trajectory: Trajectory, names: Sequence[str], situation: Situation
) -> tuple[str, str] | None:
    """One of `names` with a synonym for it. No team would change the casing of just one name."""
    namer, order = Namer(trajectory, situation), situation.rng.sample(names, len(names))
    pairs = ((old, namer.for_parameter(old, "usual")) for old in order)
    return next(((old, new) for old, new in pairs if new), None)


def describes_itself(tool: Tool, trajectory: Trajectory) -> bool:
    """Whether the description alone tells the tool from the others, should its name say nothing."""
    text = tool.description.casefold().replace(tool.name.casefold(), "", "_" in tool.name)
    is_telling = len(text.split()) >= 3 or (not text.isascii() and len(text) >= 4)
    return is_telling and _described_as(trajectory)[tool.description] == {tool.source_name}


@cached_on_object
def _described_as(trajectory: Trajectory) -> dict[str, set[str]]:
    names: dict[str, set[str]] = {}
    for tool in trajectory.tools:
        names.setdefault(tool.description, set()).add(tool.source_name)
    return names
