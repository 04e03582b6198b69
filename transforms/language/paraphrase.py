"""Says a tool's documentation in other words, by the patterns in data/paraphrases.toml."""

import re
from functools import cache, lru_cache
from random import Random

from perturb.data import read_toml
from perturb.schemas.analysis.habits import language_of
from perturb.schemas.analysis.names import plural
from perturb.schemas.analysis.purpose import description_verb, purpose
from perturb.schemas.model import Tool
from perturb.transforms.language.phrases import opens_with_verb
from perturb.transforms.language.wording import LANGUAGES, Wording, join_sentences

_SENTENCE_END = re.compile(r"((?<=[a-z)'\"][.!?])(?<!e\.g\.)(?<!i\.e\.)\s+|\s*\n\s*|(?<=[。！？]))")
_QUOTED = re.compile(r"""`[^`]*`|"[^"]*"|(?<!\w)'[^']*'|“[^”]*”""")
# "Get or create", "Lists and sorts": a second verb would have to change with the first.
_MAY_HOLD_TWO_VERBS = re.compile(r"[,;/]| (?:and|or|then|but) ")
# "Order status", "List of users": the first word is a noun.
_SURELY_A_VERB = re.compile(
    r"(?:Get|Retrieve|Fetch|Find|Calculate|Compute|Create|Generate|Convert|Modify|Send|Add"
    r"|Enable)s? "
    r"|\w+ (?:an?|the|all|some|one|for|up) "
)
_PARTICLE = re.compile(r"\b(?:together|apart|away|back)\b")
_TRIES = 6


def paraphrased(text: str, rng: Random) -> str:
    """`text` with most of the rewordings that fit it. Quoted words stay."""
    pieces = _SENTENCE_END.split(text)
    for index in range(0, len(pieces), 2):
        # In "get it back" and "add them together", the verb is more than its first word.
        tried = len(_patterns()) if _PARTICLE.search(pieces[index]) else 0
        while found := _next_fit(old := pieces[index], tried):
            tried, match, options = found
            if rng.random() < 0.85:
                new = old[: match.start()] + match.expand(rng.choice(options)) + old[match.end() :]
                if _QUOTED.findall(new) == _QUOTED.findall(old):
                    pieces[index] = _recased(new, old)
    return "".join(pieces)


def reworded_description(
    tool: Tool, wording: Wording, rng: Random, may_reframe: bool = True
) -> str:
    """Another description, or the tool's own if none is safe."""
    language, own = language_of(tool.description), tool.description.strip()
    about = purpose(Tool(tool.source_name, tool.description))
    for _ in range(_TRIES if language in LANGUAGES and own else 0):
        text = paraphrased(own, rng)
        if may_reframe and (text == own or rng.random() < 0.4):
            text = _reframed(text, language, wording, rng)
        # What a tool does is read from its description too, and must read the same.
        if text != own and purpose(Tool(tool.source_name, text)) == about:
            return text
    return tool.description


def with_route(description: str, bank: str, route: str, wording: Wording, rng: Random) -> str:
    """A twin's description, whose first paragraph ends by saying how it differs."""
    language, (first, gap, rest) = language_of(description), description.strip().partition("\n\n")
    if language not in LANGUAGES or not first:
        return description
    note = wording.line(bank, language, rng, route=route)
    if "\n" in first or (rest and closed(first, language) != first):  # a list, or a broken line
        return f"{description.rstrip()}\n\n{note}"
    return join_sentences([closed(first, language), note], language) + gap + rest


def closed(text: str, language: str) -> str:
    text = text.rstrip()
    return text if text[-1:] in ".!?。！？" else text + ("。" if language == "zh" else ".")


def _reframed(text: str, language: str, wording: Wording, rng: Random) -> str:
    """A description that opens with a verb, in the other mood or after "Use this to"."""
    if language == "zh":
        if not opens_with_verb(text):
            return text
        return wording.line("doc.frame", language, rng, text=closed(text, language))
    verb = description_verb(Tool("", text))
    if not verb or not _SURELY_A_VERB.match(text):
        return text
    first, _, rest = text.partition(" ")
    is_imperative = first.lower() == verb
    if not _MAY_HOLD_TWO_VERBS.search(_SENTENCE_END.split(text)[0]):
        if rng.random() < 0.6:
            return f"{(plural(verb) if is_imperative else verb).capitalize()} {rest}"
    elif not is_imperative:
        return text
    return wording.line("doc.frame", language, rng, text=closed(f"{verb} {rest}", language))


def _recased(new: str, old: str) -> str:
    """After a clause has moved, the capital goes to the sentence's new first word."""
    first = old.partition(" ")[0]
    if not first.istitle():
        return new
    new = new.replace(f", {first} ", f", {first.lower()} ", f", {first} " not in old)
    return new[0].upper() + new[1:]


@lru_cache(maxsize=4096)  # rows share their tools
def _next_fit(sentence: str, tried: int) -> tuple[int, re.Match[str], list[str]] | None:
    for number, (pattern, options) in enumerate(_patterns()[tried:], tried + 1):
        if match := pattern.search(sentence):
            return number, match, options
    return None


@cache
def _patterns() -> list[tuple[re.Pattern[str], list[str]]]:
    tables = read_toml("paraphrases.toml").values()
    return [(re.compile(key), options) for table in tables for key, options in table.items()]
